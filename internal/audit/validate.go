package audit

import (
	"context"
	"errors"
	"fmt"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/verify"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/sink"
)

const (
	// sampleSize is how many documents a validation compares.
	sampleSize = 200
	// mostRefills is how often a build that is short is written again before it fails.
	mostRefills = 2
)

func invalid(format string, args ...any) *model.Problem {
	return &model.Problem{
		Code: "validation_failed", Message: fmt.Sprintf(format, args...),
		Fix: "Correct the definition and run `waldex apply`; or the data, and run `waldex swap`, which validates again. " +
			"`waldex swap --force` moves the alias as it is, and `waldex reindex --cancel` drops the build.",
	}
}

// validate decides whether a generation that has caught up may take aliases. None
// may be short. It is compared with the store only where there is another to fall back on.
func (a *Auditor) validate(ctx context.Context, g *raftstate.Generation) (*model.Problem, error) {
	c, err := a.fill(ctx, g)
	if err != nil || g.Job.Unchecked {
		return nil, err
	}
	if problem := lackingTenant(a.term.State(), g); problem != nil {
		return problem, nil
	}
	if c.missing > 0 {
		return c.miscounted(), nil
	}
	index, tenant := a.targets.Generation(a.term.State(), g), g.Job.Tenant
	if g.Phase.Role() != lifecycle.Main {
		if problem, err := c.compare(ctx, index); problem != nil || err != nil {
			return problem, err
		}
	}
	// The searches are written for the whole index.
	for i := 0; i < len(c.g.Plan.Validate) && tenant == ""; i++ {
		search := c.g.Plan.Validate[i]
		hits, err := c.target.Count(ctx, index, "", search.Query)
		if refused, is := errors.AsType[*model.Problem](err); is && refused.Code == sink.QueryRefused {
			return invalid("search %d under validate: %s", i+1, refused.Message), nil
		} else if err != nil {
			return nil, err
		} else if hits < search.MinHits {
			return invalid("search %d under validate has %d hits, and needs %d", i+1, hits, search.MinHits), nil
		}
	}
	return a.loss(ctx, g)
}

// fill writes a build again while it is short, and gives its last count.
func (a *Auditor) fill(ctx context.Context, g *raftstate.Generation) (*count, error) {
	for refills := 0; ; refills++ {
		// A count does not show lost updates. Where the role may not look, status says so.
		unseen := a.checkShards(ctx, g.Target, g)
		if unseen != nil && !sink.Forbidden(unseen) {
			return nil, unseen
		}
		state := a.term.State()
		record, recorded := state.Shards[g.ID]
		request := record.CountRequest
		// Counting under a filter builds every document again, which a first build is spared if its shards show no loss.
		if g.Phase.Role() == lifecycle.Main && filters(g.Plan) && recorded && unseen == nil && request == 0 {
			if err := a.term.AwaitWritten(ctx, g.ID); err != nil {
				return nil, err
			}
			c := &count{Auditor: a, g: g, target: a.targets.Searchable(g.Target)}
			return c, c.target.Refresh(ctx, a.targets.Generation(state, g))
		}
		c, err := a.countDocuments(ctx, g, g.Job.Tenant)
		switch {
		case err != nil:
			return nil, err
		case c.missing == 0 && request > 0 && g.Job.Tenant == "":
			return c, a.term.Propose(&raftstate.Counted{Generation: g.ID, CountRequest: request})
		case c.missing == 0 || refills == mostRefills:
			return c, nil
		}
		a.term.Logger.Warn("the build is short, so its documents are written again", "index", g.Name(), "target", g.Target, "missing", c.missing)
		if err := a.term.Propose(&raftstate.Rewrite{Generation: g.ID, All: g.Job.Tenant == "", Tenant: g.Job.Tenant}); err != nil {
			return nil, err
		}
	}
}

func (c *count) miscounted() *model.Problem {
	return invalid("it has %d documents, and the stored rows give %d", c.found, c.expected)
}

func (c *count) compare(ctx context.Context, index sink.Generation) (*model.Problem, error) {
	var stored []sink.Copy
	var altered bool
	for _, step := range []func() error{
		func() (err error) { stored, err = c.fetchSample(ctx, index); return err },
		func() (err error) { altered, err = c.target.AltersDocuments(ctx, index); return err },
		func() error { return c.term.AwaitWritten(ctx, c.g.ID) },
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	view, err := c.term.View()
	if err != nil {
		return nil, err
	}
	defer view.Close()
	work, main := view.Work[c.g.ID], view.Line(c.g.Alias(), c.g.Target).Main
	if work == nil {
		return nil, raftstate.ErrStale
	}

	rejected, before := work.Unindexed(), view.Work[main.ID].Unindexed()
	if rejected > before {
		return invalid("it has %d rejects where %s has %d; `waldex rejects list` gives the reasons", rejected, main.Name(), before), nil
	}
	if worker.LosesMost(c.found-view.Work[main.ID].Refused, c.found-work.Refused) && work.Refused > view.Work[main.ID].Refused {
		return invalid("the embedder refuses the texts of %d of its %d documents; `waldex rejects list` gives the reasons", work.Refused, c.found), nil
	}
	if c.found > c.expected+c.slack {
		return c.miscounted(), nil
	}
	differing := 0
	for i, document := range c.sample {
		reject, err := view.Note(c.g.ID, raftstate.Rejected, document.ID)
		if err != nil {
			return nil, err
		}
		switch found := stored[i]; {
		case reject != nil && !reject.Indexed || found.Body != nil && (altered || verify.SameButForVectors(c.g.Plan, document.Body, found.Body)):
		case work.Drained > c.drained && (found.Version > c.version || found.Body == nil): // changed, deleted or moved since
		case c.targets.LeftOut.Since(c.g.ID, document.ID, c.began): // changed back since
		default:
			differing++
		}
	}
	if differing > 0 {
		return invalid("%d of %d sampled documents differ from the stored rows", differing, len(c.sample)), nil
	}
	return nil, nil
}

func (c *count) fetchSample(ctx context.Context, index sink.Generation) ([]sink.Copy, error) {
	var addresses []sink.Address
	for _, document := range c.sample {
		addresses = append(addresses, sink.Address{ID: document.ID, Routing: document.Routing})
	}
	copies := make([]sink.Copy, len(addresses))
	return copies, c.target.Get(ctx, index, addresses, func(i int, found sink.Copy) { copies[i] = found })
}
