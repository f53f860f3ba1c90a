package audit

import (
	"bytes"
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"waldex/assembler"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/vector"
	"waldex/internal/verify"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/sink"
)

const (
	// fewMissing documents, unless they are half of an index, are left to a sweep, which writes no others.
	fewMissing = 10
	// countedAtOnce is how many documents are built at a time, to see which pass a filter.
	countedAtOnce = 10_000
	// recountRest is the pause after a count that found nothing, in times what reading the store took.
	recountRest = 50
)

// count compares the number of a generation's documents, or of one tenant's, with
// the stored rows. Changes go on meanwhile, so it allows for as many as were written.
type count struct {
	*Auditor
	g      *raftstate.Generation
	target sink.Searchable
	tenant string

	// Of one view of the store:
	began    time.Time
	version  model.Version
	drained  int64
	pending  int64
	expected int64
	sample   []model.Document
	// held are the schemas or databases whose documents need not match their rows.
	held []string
	// reading is how long that was read for.
	reading time.Duration

	// found may differ from expected by slack. missing is the least number that the index lacks.
	found, slack, missing int64
}

func (a *Auditor) countDocuments(ctx context.Context, g *raftstate.Generation, tenant string) (*count, error) {
	c := &count{Auditor: a, g: g, target: a.targets.Searchable(g.Target), tenant: tenant}
	// What is written after the store is read widens the slack, so a refill must end first.
	if err := a.term.AwaitWritten(ctx, g.ID); err != nil {
		return nil, err
	}
	index, leftOut := a.targets.Generation(a.term.State(), g), a.targets.LeftOut.Count(g.ID)
	c.began = time.Now()
	if err := c.readStore(ctx); err != nil {
		return nil, err
	}
	c.reading = time.Since(c.began)
	// A document whose version is being repaired is away until its debt has become a mark.
	var evicted int64
	for _, step := range []func() error{
		func() error { return a.term.AwaitWritten(ctx, g.ID) },
		func() error { return c.target.Refresh(ctx, index) },
		func() (err error) { c.found, err = c.target.Count(ctx, index, tenant, nil); return err },
		func() error {
			held, err := c.heldDocuments(ctx, index)
			c.found -= held
			return err
		},
		func() error {
			if work := a.term.State().Work[g.ID]; work != nil {
				evicted = work.Debts[raftstate.Eviction]
			}
			return a.term.AwaitWritten(ctx, g.ID)
		},
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	state := a.term.State()
	work := state.Work[g.ID]
	if work == nil {
		return nil, raftstate.ErrStale
	}
	// A change that was pending in the view may have been undone before it was written.
	undone := min(c.pending, a.targets.LeftOut.Count(g.ID)-leftOut)
	c.slack = work.Drained - c.drained + undone + evicted + work.Unindexed()
	c.missing = max(0, c.expected-c.slack-c.found)
	if g.Plan.Query == nil || c.missing == 0 {
		return c, nil
	}
	// A query decides for itself which rows have a document, so Postgres is asked, and only for cause.
	c.missing = 0
	if state.CountRequest(g.ID) == 0 || g.Phase.Partial() || !verify.Comparable(g.Plan) {
		return c, nil
	}
	var err error
	c.missing, err = a.postgres.EstimateMissing(ctx, state, g)
	return c, err
}

func filters(p *plan.Index) bool { return p.Root != nil && p.Root.Where != "" }

// readStore counts the documents that the rows give, and builds a sample of them.
func (c *count) readStore(ctx context.Context) error {
	view, err := c.term.View()
	if err != nil {
		return err
	}
	defer view.Close()
	if worker.RevisionOf(c.g).In(view.State) == nil {
		return raftstate.ErrStale
	}
	c.version, c.drained = view.Version(c.g), view.Work[c.g.ID].Drained
	c.pending, _ = view.Pending(view.Generation(c.g.ID))
	if !c.g.HasParts() {
		return c.readRows(ctx, view, c.g.Plan, c.tenant, sampleSize)
	}
	parts := slices.DeleteFunc(view.Parts(c.g), func(part *raftstate.Generation) bool { return c.tenant != "" && part.Tenant != c.tenant })
	for _, part := range parts {
		if part.Held() {
			c.held = append(c.held, part.Tenant)
			continue
		}
		// A view keeps its cursors until it is closed, and each tenant has its own.
		if err := c.readRows(ctx, view, part.Plan, "", sampleSize/len(parts)+1); err != nil {
			return err
		}
		view.CloseCursors()
	}
	return nil
}

// readRows is readStore for one plan, and there for the rows of one tenant or for all.
func (c *count) readRows(ctx context.Context, view *raftstate.View, p *plan.Index, tenant string, sampleSize int) error {
	build, err := assembler.New(p)
	if err != nil {
		return err
	}
	filler, err := vector.NewFiller(p)
	if err != nil {
		return err
	}
	// Only building the documents shows which rows a filter leaves out.
	filtered := filters(p)
	page := build.NewPage(view)
	countPage := func() error {
		defer func() { page = build.NewPage(view) }()
		return page.Documents(func(document model.Document) error {
			if document.Action == model.Write && (tenant == "" || document.Routing == tenant) {
				c.expected++
			}
			return ctx.Err()
		})
	}
	var chosen []model.Key
	roots := 0
	err = eachAddress(view, p, tenant, func(key model.Key) (err error) {
		roots++
		if len(chosen) < sampleSize {
			chosen = append(chosen, bytes.Clone(key))
		} else if i := rand.N(roots); i < sampleSize {
			chosen[i] = bytes.Clone(key)
		}
		if !filtered {
			c.expected++
		} else if _, _, err = page.Add(model.Mark{Value: key}, nil, 1); err == nil && page.Len() == countedAtOnce {
			err = countPage()
		}
		return cmp.Or(err, ctx.Err())
	})
	if err = cmp.Or(err, countPage()); err != nil {
		return err
	}
	for _, key := range chosen {
		if _, _, err := page.Add(model.Mark{Value: key}, nil, 1); err != nil {
			return err
		}
	}
	return page.Documents(func(document model.Document) error {
		if document.Action == model.Write {
			filled, _ := filler.Fill(document.Body, vector.None) // None gives no error.
			document.Body = bytes.Clone(filled.Body)
			c.sample = append(c.sample, document)
		}
		return nil
	})
}

// eachAddress visits one root row for each id, of a tenant or of all.
func eachAddress(view *raftstate.View, p *plan.Index, tenant string, visit func(model.Key) error) error {
	by, probe := &plan.Lookup{Table: p.Key.Table}, model.Probe{}
	if tenant != "" {
		by, probe.Key = &p.Tenant.By, probe.Key.AppendText(tenant)
	}
	return view.Each(by, probe, nil, func(key model.Key, row model.Row) (more bool, err error) {
		first := true
		if id, _ := p.Address(row); !p.UniqueID {
			err = view.Each(&p.ByID, model.Probe{Key: model.Key(nil).AppendText(string(id))}, nil, func(holder model.Key, row model.Row) (bool, error) {
				_, routing := p.Address(row)
				first = bytes.Equal(holder, key)
				return tenant != "" && routing != tenant, nil
			})
		}
		if first && err == nil {
			err = visit(key)
		}
		return true, err
	})
}
