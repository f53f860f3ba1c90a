package search

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"waldex/internal/model"
	"waldex/sink"
)

const (
	// maxIDBytes is the limit of both engines. A longer id fails the whole request.
	maxIDBytes = 512
	// largestRequest is the most bytes that a request is filled to.
	largestRequest = 2 << 20
	// askFirstAbove is the size above which a repeated request waits for leave to
	// send its body.
	askFirstAbove = 256 << 10
)

// RefuseID refuses one that is too long.
func (c *Cluster) RefuseID(id model.DocumentID) (reason string) {
	if len(id) > maxIDBytes {
		return fmt.Sprintf("the id has %d bytes, and %s takes %d at most", len(id), c.engine.Title(), maxIDBytes)
	}
	return ""
}

// Encoder writes the lines of a bulk request. Without a fence, deletes go through the write alias too.
func (*Cluster) Encoder(gen sink.Generation) sink.Encoder {
	var deletesTo string
	if gen.Fence != nil {
		deletesTo = deleteAlias(gen)
	}
	indexedAt := timestamp()
	return func(body []byte, it sink.Item, members []byte) []byte {
		if it.Deletes {
			return appendAction(body, "delete", deletesTo, it.Address, it.Version, "external")
		}
		body = appendAction(body, "index", "", it.Address, it.Version, "external")
		return appendSource(body, members, it.Version, indexedAt, it.Action != model.Write)
	}
}

// timestamp gives the present as a value of _waldex.indexed_at.
func timestamp() []byte { return time.Now().UTC().AppendFormat(nil, "2006-01-02T15:04:05.000Z") }

// Send makes one attempt. A conflict shows only that the primary has a version. If that came from a write
// that was never acknowledged, a replica may lack it and be promoted, which no statistic would show.
// Such items are therefore written over themselves, which the engine acknowledges once each copy has them.
func (c *Cluster) Send(ctx context.Context, r sink.Request) sink.Reply {
	reply := c.sendAs(ctx, r, sink.Request.Body)
	if reply.Failure != nil || reply.Conflicts == nil || !r.InDoubt && !reply.Unknown {
		return reply
	}
	conflicts := map[model.DocumentID]bool{}
	for _, id := range reply.Conflicts {
		conflicts[id] = true
	}
	part, places := partOf(r, func(i int) bool { return reply.Items[i] == nil && conflicts[r.Items[i].ID] })
	again := c.sendAs(ctx, part, overwriting)
	again.Conflicts = nil // they are listed already
	merge(&reply, again, places)
	return reply
}

// overwriting gives a body whose items also replace a copy of their own version. Only an action's line can end so.
func overwriting(r sink.Request) []byte {
	return bytes.ReplaceAll(r.Body(), []byte(`"external"}}`+"\n"), []byte(`"external_gte"}}`+"\n"))
}

// partOf gives a request of some items, and their places in the whole.
func partOf(r sink.Request, takes func(i int) bool) (part sink.Request, places []int) {
	part = r
	part.Items = nil
	for i, it := range r.Items {
		if takes(i) {
			part.Items, places = append(part.Items, it), append(places, i)
		}
	}
	return part, places
}

// merge adds the reply to a part.
func merge(all *sink.Reply, reply sink.Reply, places []int) {
	all.Failure, all.Conflicts, all.Unknown = reply.Failure, append(all.Conflicts, reply.Conflicts...), all.Unknown || reply.Unknown
	for i, failure := range reply.Items {
		all.Items[places[i]] = failure
	}
}

// sendAs makes one bulk request, or two where deletes cannot share one with writes.
func (c *Cluster) sendAs(ctx context.Context, r sink.Request, body func(sink.Request) []byte) sink.Reply {
	if !c.oneIndexPerRequest.Load() || r.Generation.Fence == nil {
		return c.sendItems(ctx, r, bulkCall(epochAlias(r.Generation, r.Epoch), body(r)))
	}
	all := sink.Reply{Items: make([]*sink.Failure, len(r.Items))}
	for _, deletes := range []bool{false, true} {
		part, places := partOf(r, func(i int) bool { return r.Items[i].Deletes == deletes })
		if places == nil {
			continue
		}
		request := bulkCall(epochAlias(r.Generation, r.Epoch), body(part))
		if alias := deleteAlias(r.Generation); deletes {
			request = bulkCall(alias, bytes.ReplaceAll(request.body, appendIndex(nil, alias), nil))
		}
		if merge(&all, c.sendItems(ctx, part, request), places); all.Failure != nil {
			break
		}
	}
	return all
}

func (c *Cluster) sendItems(ctx context.Context, r sink.Request, request call) sink.Reply {
	request.askFirst = r.Repeat && len(request.body) > askFirstAbove
	answer, twice, err := c.sendBulk(ctx, request)
	if err == nil && allDone(answer, r.Generation, len(r.Items)) {
		return sink.Reply{Unknown: twice}
	}
	var results []result
	if err == nil {
		results, err = c.parseResults(answer, len(r.Items))
	}
	if err != nil {
		return sink.Reply{Failure: c.judgeRequest(ctx, r.Generation, len(request.body), err), Unknown: twice || outcomeUnknown(err)}
	}
	reply := sink.Reply{Items: make([]*sink.Failure, len(results)), Unknown: twice}
	for i, result := range results {
		failure, unknown := result.judge(r.Generation)
		reply.Items[i], reply.Unknown = failure, reply.Unknown || unknown
		if failure == nil && result.Error != nil {
			reply.Conflicts = append(reply.Conflicts, r.Items[i].ID)
		}
	}
	return reply
}

// outcomeUnknown reports whether a request that failed may be carried out all the same.
func outcomeUnknown(err error) bool {
	if s, ok := errors.AsType[*silence](err); ok {
		return sink.Connected(s.cause)
	}
	r, refused := errors.AsType[*refusal](err)
	return !refused || r.status >= http.StatusInternalServerError || r.status == http.StatusRequestTimeout
}

// judge gives nil for an item that is done.
func (r result) judge(gen sink.Generation) (failure *sink.Failure, unknown bool) {
	err := r.failure(gen)
	if err == nil {
		return nil, false
	}
	answer, isRefusal := errors.AsType[*refusal](err)
	if !isRefusal {
		return &sink.Failure{Err: err, Remedy: sink.Stop}, false
	}
	failure = classify(err)
	failure.Reason = sink.Printable(answer.Type) + ": " + answer.reasons()
	// Pipelines run before the alias is looked up.
	byPipeline := !r.deletes && owns(gen, r.Index)
	switch {
	case answer.blamesDocument() && byPipeline:
		failure.Remedy = sink.RejectForNow
	case answer.blamesDocument():
		failure.Remedy = sink.Reject
	case answer.isBug() && byPipeline:
		failure.Remedy = sink.RetryThenReject
	default:
		unknown = !byPipeline && answer.status >= http.StatusInternalServerError
	}
	return failure, unknown
}

// probe is an item that no index can take, as its document is no object. If
// that is answered item by item, requests as such get through.
const probe = `{"index":{"_id":"waldex-probe","version":0,"version_type":"external"}}` + "\n[]\n"

// judgeRequest says what to do about a request that failed as a whole.
func (c *Cluster) judgeRequest(ctx context.Context, gen sink.Generation, size int, err error) *sink.Failure {
	failure := classify(err)
	switch r, isRefusal := errors.AsType[*refusal](err); {
	case !isRefusal:
	case r.has("index_not_found_exception"):
		failure.Err, failure.Remedy = sink.ErrIndexMissing, sink.Stop
	case r.Reason == "explicit index in bulk is not allowed" && gen.Fence != nil:
		c.oneIndexPerRequest.Store(true)
		failure.Remedy = sink.Resend
	case r.problem() == nil && (r.status == http.StatusBadRequest || r.status == http.StatusRequestEntityTooLarge):
		// A proxy that refuses everything must not turn all documents into rejects.
		if _, err := c.send(ctx, bulkCall(lastingAlias(gen), []byte(probe))); err != nil {
			return classify(err)
		}
		failure.Remedy, failure.Reason = sink.Split, r.Error()
		if r.status == http.StatusRequestEntityTooLarge {
			failure.Remedy = sink.Shrink
			failure.Reason = fmt.Sprintf("the document's %d bytes are more than %s (http.max_content_length) or a proxy takes", size, c.engine.Title())
		} else if r.Reason != "" {
			failure.Reason += ": " + r.reasons()
		}
	}
	return failure
}
