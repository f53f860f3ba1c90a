package sink

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"waldex/internal/model"
)

const (
	// maxIDBytes is OpenSearch's limit. A longer id fails the whole request.
	maxIDBytes = 512
	// askFirstAbove is the size above which a repeated request waits for leave to
	// send its body.
	askFirstAbove = 256 << 10
	// pipelinePatience is how long a pipeline's own fault is waited out, before its
	// documents become rejects and stop holding up the others.
	pipelinePatience = 10 * time.Second
)

func (*Cluster) unaddressable(doc model.Document) (reason string) {
	if len(doc.ID) > maxIDBytes {
		return fmt.Sprintf("the id has %d bytes, and OpenSearch takes %d at most", len(doc.ID), maxIDBytes)
	}
	return ""
}

func (*Cluster) appendItem(body []byte, b *Batch, it item, members []byte) []byte {
	version := b.versionOf(it)
	if !it.deletes {
		body = appendAction(body, "index", "", it.Address, version, "external")
		return appendSource(body, members, version, b.indexedAt, it.action != model.Write)
	}
	return appendAction(body, "delete", b.deleteAlias, it.Address, version, "external")
}

// verdict is what became of the items of one request.
type verdict struct {
	// again are to be sent once more, for the cause. whole is set if that is the answer
	// to the request, and not to an item.
	again []item
	cause error
	whole bool
	// removed are the removals that were acknowledged.
	removed []item
	// unknown is set if some may yet be carried out.
	unknown bool
	// err ends the batch.
	err error
}

func (c *Cluster) attempt(d *delivery, items []item) (again []item, cause, err error) {
	b := d.batch
	var later []item
	if c.oneIndexPerRequest.Load() {
		items, later = splitOffDeletes(items)
	}
	var v verdict
	var sent *flight
	size := sizeOf(items)
	if ended := d.onWire(size, func() error {
		sent, v = c.fly(d, items)
		return v.cause
	}); ended != nil {
		return nil, nil, ended
	}

	r, refused := errors.AsType[*refusal](v.cause)
	switch {
	case errors.Is(v.err, ErrIndexMissing) && sent != nil && b.gen.Fence.missed(sent):
		// The write alias was replaced while the request was under way.
		v = verdict{again: items}
	case v.err != nil || !refused || !v.whole:
	case r.Reason == "explicit index in bulk is not allowed" && b.deleteAlias != "":
		c.oneIndexPerRequest.Store(true)
		v.cause = nil
	case r.problem() == nil && (r.status == http.StatusBadRequest || r.status == http.StatusRequestEntityTooLarge):
		v.again, v.cause, v.err = c.blame(d, sent.items, size, r)
	}
	return slices.Concat(v.again, later), v.cause, v.err
}

// splitOffDeletes gives items that all go to one alias, and the others.
func splitOffDeletes(items []item) (now, later []item) {
	for _, it := range items {
		if it.deletes == items[0].deletes {
			now = append(now, it)
		} else {
			later = append(later, it)
		}
	}
	return now, later
}

// fly sends items past the generation's fence. The flight is nil if they did not get there.
func (c *Cluster) fly(d *delivery, items []item) (*flight, verdict) {
	b := d.batch
	f, err := c.takeOff(b, items)
	if final(err) {
		return nil, verdict{err: err}
	} else if err != nil {
		return nil, verdict{again: items, cause: err}
	}
	var v verdict
	if len(f.items) > 0 {
		v = c.sendItems(d, f)
	}
	b.gen.Fence.land(f, v.removed, v.unknown)
	if f.provisional {
		b.doubt(v.removed)
	}
	return f, v
}

func (c *Cluster) sendItems(d *delivery, f *flight) (v verdict) {
	b := d.batch
	call := bulkCall(f.alias, d.request.bodyOf(f.items))
	if c.oneIndexPerRequest.Load() && b.deleteAlias != "" && !slices.ContainsFunc(f.items, func(it item) bool { return !it.deletes }) {
		call = bulkCall(b.deleteAlias, bytes.ReplaceAll(call.body, appendIndex(nil, b.deleteAlias), nil))
	}
	call.askFirst = d.failed && len(call.body) > askFirstAbove
	reply, twice, cause := c.sendBulk(b.ctx, call)
	defer func() { v.unknown = v.unknown || twice }()
	if cause == nil && allDone(reply, b.gen, len(f.items)) {
		if f.removals == nil {
			return verdict{}
		}
		return verdict{removed: slices.DeleteFunc(slices.Clone(f.items), func(it item) bool { return it.action == model.Write })}
	}
	var results []result
	if cause == nil {
		results, cause = parseResults(reply, len(f.items))
	}
	if cause == nil {
		return judge(d, f.items, results)
	}
	d.failed = true
	if refused(cause, "index_not_found_exception") {
		return verdict{err: ErrIndexMissing}
	}
	return verdict{again: f.items, cause: cause, whole: true, unknown: outcomeUnknown(cause)}
}

// outcomeUnknown reports whether a request or an item that failed may be carried out all the same.
func outcomeUnknown(err error) bool {
	if s, ok := errors.AsType[*silence](err); ok {
		return s.connected()
	}
	r, refused := errors.AsType[*refusal](err)
	return !refused || r.status >= http.StatusInternalServerError || r.status == http.StatusRequestTimeout
}

// outOfPatience is never true of a build of which nothing passes: that had better wait.
func (d *delivery) outOfPatience(items []item) bool {
	return time.Since(d.began) > pipelinePatience && (d.batch.lane != model.Bulk || len(items) < len(d.request.items))
}

func judge(d *delivery, items []item, results []result) (v verdict) {
	b := d.batch
	for i, result := range results {
		failure := result.failure(b.gen)
		r, isRefusal := errors.AsType[*refusal](failure)
		// Pipelines run before the alias is looked up.
		byPipeline := !result.deletes && b.gen.owns(result.Index)
		switch {
		case failure == nil:
			if result.Error != nil {
				d.conflicts++
			}
			if items[i].action != model.Write {
				v.removed = append(v.removed, items[i])
			}
		case !isRefusal:
			v.err = failure
		case r.blamesDocument() || byPipeline && r.isBug() && d.outOfPatience(items):
			b.reject(items[i], printable(r.Type)+": "+r.reasons(), byPipeline)
		default:
			v.again = append(v.again, items[i])
			v.unknown = v.unknown || !byPipeline && r.status >= http.StatusInternalServerError
			if v.cause == nil || r.overloaded() {
				v.cause = r
			}
		}
	}
	return v
}

// probe is a request that no index can take, as its document is no object. If
// that is answered item by item, requests as such get through.
const probe = `{"index":{"_id":"waldex-probe","version":0,"version_type":"external"}}` + "\n[]\n"

// blame looks for the document for which a request was refused as a whole. A
// proxy that refuses everything must not turn all of them into rejects.
func (c *Cluster) blame(d *delivery, items []item, size int, r *refusal) (again []item, cause, err error) {
	b := d.batch
	if _, err := c.send(b.ctx, bulkCall(b.gen.lastingAlias(), []byte(probe))); err != nil {
		return items, err, nil
	}
	reason := r.Error()
	if r.status == http.StatusRequestEntityTooLarge {
		reason = fmt.Sprintf("the document's %d bytes are more than OpenSearch (http.max_content_length) or a proxy takes", size)
		if len(items) > 1 {
			b.flow.keepBelow(size)
		}
	} else if r.Reason != "" {
		reason += ": " + r.reasons()
	}
	return nil, nil, d.isolate(items, reason)
}
