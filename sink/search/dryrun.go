package search

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"regexp"
	"strings"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/sink"
)

const (
	// scratchInfix gives a scratch index the templates and the privileges of a generation.
	scratchInfix = "_v0_trial_"
	// scratchStamp is its _meta.waldex. With no cluster in it, it is no generation's.
	scratchStamp = `{"trial":true}`
	// scratchAttempts allows for other dry runs, each of which clears away all that it finds.
	scratchAttempts = 10
	scratchBytes    = 512 << 10
)

// Try writes documents to an index that it makes for the purpose, that no search
// sees, and that it deletes again, along with any that an interrupted dry run left.
// If the plan is for an existing generation, the fields that this has mapped count too.
func (c *Cluster) Try(ctx context.Context, index *plan.Index, existing *sink.Generation, documents []model.Document) (misfits []sink.Misfit, err error) {
	defer public(&err, "try documents of index "+index.Name)
	if err := c.clearScratch(ctx, index.Name); err != nil || len(documents) == 0 {
		return nil, err
	}
	mappings := []json.RawMessage{c.mappings(index)}
	if existing != nil {
		var live map[string]struct{ Mappings json.RawMessage }
		if err := c.ask(ctx, http.MethodGet, pathOf(existing.Name())+"/_mapping", nil, &live); err != nil {
			return nil, err
		}
		mappings = []json.RawMessage{live[existing.Name()].Mappings, c.mappings(index)}
	}
	for range scratchAttempts {
		t := scratch{c, index.Name + scratchInfix + strings.ToLower(rand.Text()[:8])}
		misfits, err = t.run(ctx, index, mappings, documents)
		// A cluster manager that is busy with indexes and aliases lets a change of mappings time out.
		if !errors.Is(err, sink.ErrIndexMissing) &&
			!refused(err, "index_not_found_exception", "aliases_not_found_exception", "process_cluster_event_timeout_exception") {
			break
		}
	}
	return misfits, err
}

func (c *Cluster) clearScratch(ctx context.Context, alias string) error {
	indexes, err := c.describe(ctx, alias+scratchInfix+"*")
	for name, index := range indexes {
		if string(index.Mappings.Meta.Waldex) == scratchStamp {
			err = cmp.Or(err, scratch{c, name}.drop(ctx))
		}
	}
	return err
}

// scratch is the index of one dry run.
type scratch struct {
	*Cluster
	name string
}

// alias keeps a write from making the index again once it is gone.
func (t scratch) alias() string { return t.name + "_write" }

func (t scratch) run(ctx context.Context, index *plan.Index, mappings []json.RawMessage, documents []model.Document) (misfits []sink.Misfit, err error) {
	// An interrupt must not come between the making of the index and its deletion.
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(5*time.Second, cancel) })()
	defer func() { err = cmp.Or(err, t.drop(lasting)) }()
	if err := t.create(lasting, index, mappings); err != nil {
		return nil, err
	}

	var body []byte
	var sent []model.DocumentID
	indexedAt := timestamp()
	for i, doc := range documents {
		switch unaddressable := t.RefuseID(doc.ID); {
		case doc.Reject != "":
			misfits = append(misfits, sink.Misfit{ID: doc.ID, Cause: "it cannot be built"})
		case unaddressable != "":
			misfits = append(misfits, sink.Misfit{ID: doc.ID, Cause: unaddressable})
		default:
			members := bytes.TrimSpace(doc.Body[1 : len(doc.Body)-1])
			body = appendAction(body, "index", "", sink.Address{ID: doc.ID, Routing: doc.Routing}, 1, "external_gte")
			body, sent = appendSource(body, members, 1, indexedAt, false), append(sent, doc.ID)
		}
		if sent != nil && (len(body) >= scratchBytes || i == len(documents)-1) {
			more, err := t.write(ctx, body, sent)
			if err != nil {
				return nil, err
			}
			misfits, body, sent = append(misfits, more...), nil, nil
		}
	}
	return misfits, nil
}

// create makes the index with the first mappings, adds the others, and takes off
// the aliases that templates gave it.
func (t scratch) create(ctx context.Context, index *plan.Index, mappings []json.RawMessage) error {
	user, err := t.newSettings(ctx, index)
	if err != nil {
		return err
	}
	var stamped []map[string]json.RawMessage
	for _, mapping := range mappings {
		var members map[string]json.RawMessage
		if json.Unmarshal(mapping, &members) != nil || members == nil {
			return notAnObject("mappings")
		}
		members["_meta"] = json.RawMessage(`{"waldex":` + scratchStamp + `}`)
		stamped = append(stamped, members)
	}
	attempts := buildSettings(user)
	small := maps.Clone(attempts[0])
	small["index.number_of_shards"] = json.RawMessage(`1`)
	for _, attempt := range append([]settings{small}, attempts...) {
		err = t.ask(ctx, http.MethodPut, pathOf(t.name), object{"settings": attempt, "mappings": stamped[0], "aliases": object{t.alias(): object{}}}, nil)
		if r, ok := errors.AsType[*refusal](err); !ok || r.status != http.StatusBadRequest {
			break
		}
	}
	for i := 1; i < len(stamped) && err == nil; i++ {
		err = t.change(ctx, http.MethodPut, pathOf(t.name)+"/_mapping", stamped[i])
	}
	if err != nil {
		return asDefinitionProblem(err)
	}

	indexes, err := t.describe(ctx, t.name)
	if err != nil || indexes[t.name] == nil {
		return cmp.Or(err, sink.ErrIndexMissing)
	}
	var actions []object
	for alias := range indexes[t.name].Aliases {
		if alias != t.alias() {
			actions = append(actions, removeAlias(t.name, alias))
		}
	}
	if actions == nil {
		return nil
	}
	return t.change(ctx, http.MethodPost, "/_aliases", object{"actions": actions})
}

// fieldNamed is the part of a reason that has nothing of the value. Elasticsearch puts a position before it.
var fieldNamed = regexp.MustCompile(`^(?:\[\d+:\d+\] )?(failed to parse field \[[^\]]*\] of type \[\w+\])`)

func (t scratch) write(ctx context.Context, body []byte, ids []model.DocumentID) (misfits []sink.Misfit, err error) {
	path := pathOf(t.alias()) + "/_bulk?require_alias=true&timeout=10s"
	reply, err := t.send(ctx, call{method: http.MethodPost, path: path, body: body, ndjson: true})
	if err != nil {
		return nil, err
	}
	results, err := t.parseResults(reply, len(ids))
	for i, result := range results {
		if result.Error == nil {
			if result.Index != t.name {
				misfits = append(misfits, sink.Misfit{ID: ids[i], Cause: "an ingest pipeline drops it"})
			}
			continue
		}
		r := &refusal{engine: t.engine, status: result.Status, exception: *result.Error}
		if !r.blamesDocument() {
			return nil, t.unlessGone(ctx, r)
		}
		cause := r.Type
		if named := fieldNamed.FindStringSubmatch(r.Reason); named != nil {
			cause = named[1]
		}
		misfits = append(misfits, sink.Misfit{ID: ids[i], Cause: sink.Printable(cause)})
	}
	return misfits, err
}

// unlessGone tells a failure from the many ways in which a write meets the deletion of its index.
func (t scratch) unlessGone(ctx context.Context, failure error) error {
	if indexes, err := t.describe(ctx, t.name); err == nil && indexes[t.name] == nil {
		return sink.ErrIndexMissing
	}
	return failure
}

func (t scratch) drop(ctx context.Context) error {
	return t.change(ctx, http.MethodDelete, pathOf(t.name)+"?ignore_unavailable=true", nil)
}
