package assembler

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"

	"waldex/internal/model"
)

// holders is what the root rows that hold one id come to.
type holders struct {
	// chosen is the first in primary key order that passes the filter; else one
	// on which the filter failed; else any; else nil.
	chosen  model.Row
	passes  bool
	failure error
	// entered is set when the root's scope is still that of chosen.
	entered  bool
	shared   bool
	routings []string
	// claimants are the first rows in primary key order, if a query is to choose among them.
	claimants []claimant
}

type claimant struct {
	rank model.Key
	row  model.Row
}

// keep puts a row among the claimants, after those of the same rank.
func (h *holders) keep(rank model.Key, row model.Row) {
	at := len(h.claimants)
	for at > 0 && bytes.Compare(rank, h.claimants[at-1].rank) < 0 {
		at--
	}
	h.claimants = slices.Insert(h.claimants, at, claimant{slices.Clone(rank), row})
	h.claimants = h.claimants[:min(len(h.claimants), model.MostClaims+1)]
}

func (b *builder) holders(id model.DocumentID) (holders, error) {
	var found holders
	var best, rank model.Key
	var incomplete bool
	routings := map[string]bool{}
	err := b.rows.Each(&b.index.ByID, idProbe(id), nil, func(_ model.Key, stored model.Row) (bool, error) {
		row := slices.Clone(stored)
		passes, failure := b.passes(row)
		if failure != nil && !isFlaw(failure) {
			return false, failure
		}
		var err error
		rank, err = appendRank(rank[:0], b.index.RootOrder, row)
		incomplete = incomplete || errors.Is(failure, errIncomplete) || errors.Is(err, errIncomplete)
		if b.index.Routing != nil {
			routing, _ := b.index.Routing.Text(row)
			routings[routing] = true
		}
		found.shared = found.shared || passes && found.passes
		found.entered = found.chosen == nil || passes && (!found.passes || bytes.Compare(rank, best) < 0) ||
			failure != nil && !found.passes && found.failure == nil
		if found.entered {
			found.chosen, found.passes, found.failure = row, passes, failure
			best = append(best[:0], rank...)
		}
		enough := found.shared
		if b.index.Query != nil {
			found.keep(rank, row)
			enough = len(found.claimants) > model.MostClaims
		}
		return !enough || b.index.Routing != nil || len(b.index.RootOrder) > 0, nil
	})
	if incomplete {
		found.failure = errIncomplete
	}
	found.routings = slices.Collect(maps.Keys(routings))
	return found, err
}

func (b *builder) passes(root model.Row) (bool, error) {
	if b.root == nil {
		return true, nil
	}
	return b.enter(b.root, root).matches()
}

// document is the outcome for an id under the routing of its chosen row. That is
// all there is to it when the error is errIncomplete.
func (b *builder) document(id model.DocumentID, h holders) (model.Document, error) {
	document := model.Document{Action: model.Remove, ID: id, Shared: h.shared}
	if h.chosen == nil {
		return document, nil
	}
	var unroutable error
	if document.Routing, unroutable = b.routing(h.chosen); errors.Is(unroutable, errIncomplete) {
		return document, errIncomplete
	}
	err := h.failure
	if err == nil && h.passes {
		err = b.fill(&document, h)
	}
	if reject, is := errors.AsType[*rejection](err); is {
		if document.Reject, err = reject.reason, nil; !reject.inFilter {
			document.Action = model.Skip
		}
	}
	return document, err
}

// routing gives a root row's, with the flaw of a column that it is made of.
func (b *builder) routing(root model.Row) (routing string, flaw error) {
	if b.index.Routing == nil {
		return b.index.TenantName(), nil
	}
	for _, column := range b.routedBy {
		flaw = cmp.Or(flaw, usable(root.Get(column.Num), "the routing"))
	}
	routing, _ = b.index.Routing.Text(root)
	return routing, flaw
}

func (b *builder) fill(document *model.Document, h holders) error {
	if key, unnamed := document.ID.Unnamed(); unnamed {
		for _, column := range b.index.ByID.ID.Columns {
			if err := usable(h.chosen.Get(column.Num), "the id"); err != nil {
				return err
			}
		}
		return reject("the row with key %s has no id, since %s; give it one, or leave the row out with where",
			cmp.Or(key, `""`), b.index.ByID.ID.Lack(h.chosen))
	}
	if _, err := b.routing(h.chosen); err != nil {
		return err
	}
	if b.index.Query != nil {
		return b.claim(document, h)
	}
	if !h.entered {
		b.enter(b.root, h.chosen)
	}
	body, err := b.scopes[b.root.number].appendRow(b.body[:0])
	if err == nil {
		b.body, document.Action, document.Body = body, model.Write, model.ShowStandIns(body)
	}
	return err
}

// claim leaves it to the index's query which of the holders has the document.
func (b *builder) claim(document *model.Document, h holders) error {
	if h.claimants == nil {
		h.claimants = []claimant{{row: h.chosen}}
	}
	for i, c := range h.claimants {
		claim, err := b.claimOf(c.row)
		if i == model.MostClaims {
			err = reject("more than %d rows hold its id, and the query returns none of the first; make the id unique", i)
		}
		if flaw, is := errors.AsType[*rejection](err); is && i > 0 {
			document.Reject = flaw.reason
			break
		} else if err != nil {
			document.Claims = nil
			return err
		}
		document.Claims = append(document.Claims, claim)
	}
	document.Action = model.Query
	return nil
}

func (b *builder) claimOf(row model.Row) (claim model.Claim, err error) {
	if claim.Routing, err = b.routing(row); err != nil {
		return claim, err
	}
	for _, key := range b.index.Query.Keys() {
		if err := usable(row.Get(key.Column.Num), "the key"); err != nil {
			return claim, err
		}
	}
	claim.Key = b.index.Query.KeyOf(row)
	return claim, nil
}
