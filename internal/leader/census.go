package leader

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"waldex/assembler"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/verify"
	"waldex/raftstate"
	"waldex/sink"
)

const (
	// fewMissing documents, unless they are half of an index, are left to a sweep, which writes no others.
	fewMissing = 10
	// querySample is how many rows show whether an index that SQL defines is short.
	querySample = 1000
	// recountRest is the pause after a count that found nothing, in times what reading the store took.
	recountRest = 50
)

// census compares the number of a generation's documents, or of one tenant's, with
// the stored rows. Changes go on meanwhile, so it allows for as many as were written.
type census struct {
	*tenure
	g      *raftstate.Generation
	target *sink.Cluster
	tenant string

	// Of one view of the store:
	version  model.Version
	drained  int64
	expected int64
	sample   []model.Document
	// reading is how long that was read for.
	reading time.Duration

	// found may differ from expected by slack. missing is the least number that the index lacks.
	found, slack, missing int64
}

func (t *tenure) takeCensus(ctx context.Context, g *raftstate.Generation, tenant string) (*census, error) {
	c := &census{tenure: t, g: g, target: t.Targets[g.Target], tenant: tenant}
	// What is written after the store is read widens the slack, so a refill must end first.
	if err := t.settle(ctx, g.ID); err != nil {
		return nil, err
	}
	index, began := t.sinkIndex(t.Store.State(), g), time.Now()
	if err := c.readStore(ctx); err != nil {
		return nil, err
	}
	c.reading = time.Since(began)
	for _, step := range []func() error{
		func() error { return t.settle(ctx, g.ID) },
		func() error { return c.target.Refresh(ctx, index) },
		func() (err error) { c.found, err = c.target.Count(ctx, index, tenant, nil); return err },
		func() error { return t.settle(ctx, g.ID) },
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	state := t.Store.State()
	work := state.Work[g.ID]
	if work == nil {
		return nil, raftstate.ErrStale
	}
	c.slack = work.Drained - c.drained + work.Notes[raftstate.Rejected]
	c.missing = max(0, c.expected-c.slack-c.found)
	if g.Plan.Query == nil || c.missing == 0 {
		return c, nil
	}
	// A query decides for itself which rows have a document, so Postgres is asked, and only for cause.
	if c.missing = 0; state.Doubt(g.ID) == 0 || g.Partial || !verify.Comparable(g.Plan) {
		return c, nil
	}
	return c, c.estimateMissing(ctx, state)
}

func (c *census) estimateMissing(ctx context.Context, state *raftstate.State) error {
	sampler := &check{tenure: c.tenure, g: c.g}
	defer c.troubles.clear(sampler.held())
	subject, err := sampler.subject(state)
	if err != nil {
		return err
	}
	subject.Progress = func(verify.Pass, int) {}
	result, err := verify.Run(ctx, subject, verify.Options{Sample: querySample})
	c.missing = result.Missing * max(subject.Rows, querySample) / querySample
	return err
}

// doubtedGenerations leaves out those with a job, which ends in a census of its own.
func doubtedGenerations(state *raftstate.State) (doubted []feeding) {
	for _, g := range state.Generations {
		if state.Doubt(g.ID) > 0 && g.Writable() && g.Job == nil {
			doubted = append(doubted, feeding{g.ID, g.Revision})
		}
	}
	return doubted
}

// recount answers the doubts about a generation, until there are none.
func (t *tenure) recount(ctx context.Context, f feeding) {
	g := f.in(t.Store.State())
	if g == nil || t.Targets[g.Target] == nil {
		return
	}
	for {
		if rest, has := t.shards.rests.Load(g.ID); has {
			sleep(ctx, time.Until(rest.(time.Time)))
		}
		if _, err := t.await(ctx, func(s *raftstate.State) bool { return s.Doubt(g.ID) > 0 }); err != nil {
			return
		}
		t.retry(ctx, searchTrouble("counting the documents of "+subjectOf(g), model.Degraded).of(g), func(ctx context.Context) error {
			err := t.answerDoubt(ctx, f)
			if errors.As(err, new(halt)) || errors.Is(err, sink.ErrIndexMissing) {
				return raftstate.ErrStale // the halt shows in status, and the keeper sees to the index
			}
			return err
		})
	}
}

func (t *tenure) answerDoubt(ctx context.Context, f feeding) error {
	// The store is not read again and again for a target that is down.
	if err := t.tendNow(ctx, f.generation); err != nil {
		return err
	}
	state := t.Store.State()
	g := f.in(state)
	if g == nil {
		return raftstate.ErrStale
	}
	answer, tenants := &raftstate.Counted{Generation: g.ID, Doubt: state.Doubt(g.ID)}, []string{""}
	if g.Partial {
		tenants = g.Tenants
	}
	var missing, found int64
	var reading time.Duration
	for _, tenant := range tenants {
		c, err := t.takeCensus(ctx, g, tenant)
		if err != nil {
			return err
		}
		missing, found, reading = missing+c.missing, found+c.found, reading+c.reading
	}
	// A refreshed query has all its documents written again anyway.
	heals := missing > 0 && g.Plan.Verify == nil && g.Plan.Refresh == 0
	if answer.Short = missing >= fewMissing || missing >= max(found, 1) || heals && !verify.Comparable(g.Plan); answer.Short {
		t.Logger.Warn("documents were deleted from the index, so all are written again", "index", nameOf(g), "target", g.Target, "missing", missing)
	} else {
		// A sweep that ended during the count may have mended them already.
		answer.Lacking = heals && lastSweep(state, g).Equal(lastSweep(t.Store.State(), g))
		t.shards.rests.Store(g.ID, time.Now().Add(recountRest*reading))
	}
	return t.propose(answer)
}

func lastSweep(state *raftstate.State, g *raftstate.Generation) time.Time {
	return cmp.Or(state.Verification(g.Alias()), &model.Verification{}).LastSweep
}

func filters(p *plan.Index) bool { return p.Root != nil && p.Root.Where != "" }

// readStore counts the documents that the rows give, and builds a sample of them.
func (c *census) readStore(ctx context.Context) error {
	build, err := assembler.New(c.g.Plan)
	if err != nil {
		return err
	}
	view, err := c.Store.View()
	if err != nil {
		return err
	}
	defer view.Close()
	if (feeding{c.g.ID, c.g.Revision}).in(view.State) == nil {
		return raftstate.ErrStale
	}
	c.version, c.drained = view.Version(c.g), view.Work[c.g.ID].Drained

	p, tenant := c.g.Plan, c.tenant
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
		if roots++; len(chosen) < sampleSize {
			chosen = append(chosen, bytes.Clone(key))
		} else if i := rand.N(roots); i < sampleSize {
			chosen[i] = bytes.Clone(key)
		}
		if !filtered {
			c.expected++
		} else if _, _, err = page.Add(model.Mark{Value: key}, nil, 1); err == nil && page.Len() == largestPage {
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
			document.Body = bytes.Clone(document.Body)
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
