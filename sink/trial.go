package sink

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
)

const (
	// trialInfix gives a trial's index the templates and the privileges of a generation.
	trialInfix = "_v0_trial_"
	// trialStamp is its _meta.waldex. With no cluster in it, it is no generation's.
	trialStamp = `{"trial":true}`
	// trialAttempts allows for other trials, each of which clears away all that it finds.
	trialAttempts = 10
	trialBytes    = 512 << 10
)

// Misfit is a document that an index would not hold. Its Cause quotes no value.
type Misfit struct {
	ID    model.DocumentID
	Cause string
}

// Try writes documents to an index that it makes for the purpose, that no search
// sees, and that it deletes again, along with any that an interrupted trial left.
// If the plan is to amend a generation, the fields that this has mapped count too.
func (c *Cluster) Try(ctx context.Context, index *plan.Index, amends *Generation, documents []model.Document) (misfits []Misfit, err error) {
	defer public(&err, "try documents of index "+index.Name)
	if err := c.clearTrials(ctx, index.Name); err != nil || len(documents) == 0 {
		return nil, err
	}
	mappings := []json.RawMessage{index.Mappings}
	if amends != nil {
		var live map[string]struct{ Mappings json.RawMessage }
		if err := c.ask(ctx, http.MethodGet, pathOf(amends.Name())+"/_mapping", nil, &live); err != nil {
			return nil, err
		}
		mappings = []json.RawMessage{live[amends.Name()].Mappings, index.Mappings}
	}
	for range trialAttempts {
		t := trial{c, index.Name + trialInfix + strings.ToLower(rand.Text()[:8])}
		misfits, err = t.run(ctx, index.Settings, mappings, documents)
		if !errors.Is(err, ErrIndexMissing) && !refused(err, "index_not_found_exception", "aliases_not_found_exception") {
			break
		}
	}
	return misfits, err
}

func (c *Cluster) clearTrials(ctx context.Context, alias string) error {
	indexes, err := c.describe(ctx, alias+trialInfix+"*")
	for name, index := range indexes {
		if string(index.Mappings.Meta.Waldex) == trialStamp {
			err = cmp.Or(err, trial{c, name}.drop(ctx))
		}
	}
	return err
}

// trial is the index of one attempt.
type trial struct {
	*Cluster
	name string
}

// alias keeps a write from making the index again once it is gone.
func (t trial) alias() string { return t.name + "_write" }

func (t trial) run(ctx context.Context, given json.RawMessage, mappings []json.RawMessage, documents []model.Document) (misfits []Misfit, err error) {
	// An interrupt must not come between the making of the index and its deletion.
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(5*time.Second, cancel) })()
	defer func() { err = cmp.Or(err, t.drop(lasting)) }()
	if err := t.create(lasting, given, mappings); err != nil {
		return nil, err
	}

	var body []byte
	var sent []model.DocumentID
	indexedAt := time.Now().UTC().AppendFormat(nil, time.RFC3339)
	for i, doc := range documents {
		switch unaddressable := t.unaddressable(doc); {
		case doc.Reject != "":
			misfits = append(misfits, Misfit{doc.ID, "it cannot be built"})
		case unaddressable != "":
			misfits = append(misfits, Misfit{doc.ID, unaddressable})
		default:
			members := bytes.TrimSpace(doc.Body[1 : len(doc.Body)-1])
			body = appendAction(body, "index", "", Address{doc.ID, doc.Routing}, 1, "external_gte")
			body, sent = appendSource(body, members, 1, indexedAt, false), append(sent, doc.ID)
		}
		if sent != nil && (len(body) >= trialBytes || i == len(documents)-1) {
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
func (t trial) create(ctx context.Context, given json.RawMessage, mappings []json.RawMessage) error {
	user, err := flatSettings(given)
	if err != nil {
		return err
	}
	var stamped []map[string]json.RawMessage
	for _, mapping := range mappings {
		var members map[string]json.RawMessage
		if json.Unmarshal(mapping, &members) != nil || members == nil {
			return notAnObject("mappings")
		}
		members["_meta"] = json.RawMessage(`{"waldex":` + trialStamp + `}`)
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
		return cmp.Or(err, ErrIndexMissing)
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

// fieldNamed is the part of a reason that has nothing of the value.
var fieldNamed = regexp.MustCompile(`^failed to parse field \[[^\]]*\] of type \[\w+\]`)

func (t trial) write(ctx context.Context, body []byte, ids []model.DocumentID) (misfits []Misfit, err error) {
	path := pathOf(t.alias()) + "/_bulk?require_alias=true&timeout=10s"
	reply, err := t.send(ctx, call{method: http.MethodPost, path: path, body: body, ndjson: true})
	if err != nil {
		return nil, err
	}
	results, err := parseResults(reply, len(ids))
	for i, result := range results {
		if result.Error == nil {
			if result.Index != t.name {
				misfits = append(misfits, Misfit{ids[i], "an ingest pipeline drops it"})
			}
			continue
		}
		r := &refusal{status: result.Status, exception: *result.Error}
		if !r.blamesDocument() {
			return nil, t.unlessGone(ctx, r)
		}
		misfits = append(misfits, Misfit{ids[i], printable(cmp.Or(fieldNamed.FindString(r.Reason), r.Type))})
	}
	return misfits, err
}

// unlessGone tells a failure from the many ways in which a write meets the deletion of its index.
func (t trial) unlessGone(ctx context.Context, failure error) error {
	if indexes, err := t.describe(ctx, t.name); err == nil && indexes[t.name] == nil {
		return ErrIndexMissing
	}
	return failure
}

func (t trial) drop(ctx context.Context) error {
	return t.change(ctx, http.MethodDelete, pathOf(t.name)+"?ignore_unavailable=true", nil)
}
