package verify

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"waldex/internal/model"
	"waldex/sink"
)

// explainPatience is how long a document that differs has to catch up.
const explainPatience = 5 * time.Second

// Explanation is all that is known of one id in one generation.
type Explanation struct {
	Name       string           `json:"name"`
	Generation string           `json:"generation"`
	Target     string           `json:"target"`
	ID         model.DocumentID `json:"id"`
	Routing    string           `json:"routing,omitempty"`

	Verdict     Verdict      `json:"verdict"`
	Reason      string       `json:"reason,omitempty"`
	Differences []Difference `json:"differences"`
	// Document is what Postgres says it should be. Without one, Absence says why.
	Document json.RawMessage `json:"document"`
	Absence  string          `json:"absence,omitempty"`
	Filter   *Filter         `json:"filter,omitempty"`

	// Version is the generation's present one, and Copies what the index has under the id.
	Version model.Version `json:"version"`
	Copies  []Copy        `json:"copies"`
	// Pending names the lanes in which a write of it waits.
	Pending []string      `json:"pending"`
	Reject  *model.Reject `json:"reject,omitempty"`
	// Due is when a comparison with now() has it written again.
	Due    time.Time   `json:"due,omitzero"`
	Tables []TableRows `json:"tables"`
}

// Filter is the where that leaves a row out, and the values that it read.
type Filter struct {
	Where string `json:"where"`
	// Condition is the first of those joined by && that is not true.
	Condition string                     `json:"condition"`
	Values    map[string]json.RawMessage `json:"values"`
}

// Copy is a document or a tombstone in the index.
type Copy struct {
	Routing   string        `json:"routing,omitempty"`
	Version   model.Version `json:"version"`
	IndexedAt time.Time     `json:"indexed_at,omitzero"`
	Tombstone bool          `json:"tombstone"`
}

// Explain looks at one id. It waits for the pipeline only briefly, so that it
// also serves when that is paused or held up.
func Explain(ctx context.Context, subject Subject, id model.DocumentID) (Explanation, error) {
	e := Explanation{Name: subject.Index.Alias, Generation: subject.Index.Name(), ID: id, Verdict: Equal}
	// Neither a sweep nor a replica that lags is to hold it up.
	subject.Turns, subject.Began = NewTurns(), nil
	r, err := newRun(ctx, subject, Options{})
	if err != nil {
		return e, err
	}
	suspects, want, err := r.describe(ctx, &e)
	if err != nil {
		return e, err
	} else if !e.Verdict.drift() {
		return e, r.trace(ctx, &e, want.holders)
	}

	waiting, cancel := context.WithTimeout(ctx, explainPatience)
	defer cancel()
	var seen []observation
	undecided := confirm(waiting, suspects, r.look, func(o *observation) { seen = append(seen, *o) })
	// In this order, a write is either still marked or in the index.
	if err = r.trace(ctx, &e, want.holders); err == nil {
		_, _, err = r.describe(ctx, &e)
	}
	behind := func(t TableRows) bool {
		return slices.ContainsFunc(t.Rows, func(row Row) bool { return row.Store != SameInStore })
	}
	if undecided == nil {
		e.conclude(seen)
	} else if e.Verdict.drift() && (len(e.Pending) > 0 || slices.ContainsFunc(e.Tables, behind)) {
		e.Verdict = Pending
	}
	return e, err
}

// describe fills in what Postgres and the index have at this moment, and gives the addresses of the id.
func (r *run) describe(ctx context.Context, e *Explanation) ([]*suspect, *expectation, error) {
	expected, err := r.join.expect(ctx, []model.DocumentID{e.ID}, r.Began)
	if err != nil {
		return nil, nil, err
	}
	want := expected[e.ID]
	e.Routing, e.Document, e.Absence, e.Filter = want.Routing, want.body, "", nil
	switch {
	case want.holders == nil:
		e.Absence = fmt.Sprintf("no row of %s has this id", r.join.byKey.table())
	case want.flaw != nil:
		e.Absence = "it cannot be built: " + want.flaw.Error()
	case !want.passes && r.join.index.Query != nil:
		e.Absence = "the query returns no row for it"
	case !want.passes:
		e.Absence, e.Filter = "the index's where leaves it out", &Filter{Where: r.join.root.Where, Condition: want.unmet, Values: want.inputs}
	}

	addresses := []sink.Address{{ID: e.ID, Routing: want.Routing}}
	err = r.Target.Find(ctx, r.Index.Name(), []model.DocumentID{e.ID}, false, func(found sink.Copy) {
		if !slices.Contains(addresses, found.Address) {
			addresses = append(addresses, found.Address)
		}
	})
	if err != nil {
		return nil, nil, err
	}
	var suspects []*suspect
	for _, address := range addresses {
		suspects = append(suspects, &suspect{Address: address})
	}
	seen, err := r.observe(ctx, suspects, slices.Repeat([]document{want.document}, len(suspects)))
	e.Version, e.Copies = r.Version(), []Copy{}
	for _, o := range seen {
		if o.found.Version > 0 && o.found.Routing == o.Routing {
			e.Copies = append(e.Copies, Copy{Routing: o.Routing, Version: o.found.Version, IndexedAt: o.found.IndexedAt, Tombstone: o.tombstone})
		}
	}
	e.conclude(seen)
	return suspects, want, err
}

// conclude takes the verdict of the first address that is not as it should be.
func (e *Explanation) conclude(seen []observation) {
	e.Verdict, e.Reason, e.Differences = Equal, "", []Difference{}
	if i := slices.IndexFunc(seen, func(o observation) bool { return o.Kind != Equal }); i >= 0 {
		e.Verdict, e.Reason, e.Differences = seen[i].Kind, seen[i].Reason, append(e.Differences, seen[i].Differences...)
	}
}
