package verifier

import (
	"context"
	"fmt"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/vector"
	"waldex/internal/verify"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/sink"
)

func (c *check) positions(state *raftstate.State) verify.Positions {
	at := verify.Positions{}
	for _, name := range c.sourceNames() {
		if source := state.Sources[name]; source != nil {
			at[name] = source.Commit.End
		}
	}
	return at
}

func (c *check) Version() (version model.Version) {
	state := c.term.State()
	for _, name := range c.g.Sources {
		if source := state.Sources[name]; source != nil { // It goes with the last generation that needs it.
			version += model.Version(source.Commit.End)
		}
	}
	return version
}

func (c *check) LeftOut(id model.DocumentID, since time.Time) bool {
	return c.targets.LeftOut.Since(c.g.ID, id, since)
}

func (c *check) now() model.Moment { return c.term.State().Now(c.g.Plan.Key.Table.Source) }

func (c *check) Position(ctx context.Context) (model.Version, verify.Positions, error) {
	defer c.term.Problems.Clear(c.held())
	state := c.term.State()
	g := state.Generation(c.g.ID)
	if g == nil {
		return 0, nil, raftstate.ErrStale
	}
	err := c.eachSource(ctx, func(name string) error { return c.sources.AwaitVisible(ctx, name, c.waiting) })
	return state.Version(g), c.positions(state), err
}

func (c *check) CatchUp(ctx context.Context) error {
	if g := c.term.State().Generation(c.g.ID); g != nil && g.Paused {
		return worker.Paused(g)
	}
	err := c.eachSource(ctx, func(name string) error {
		if err := c.sources.Review(ctx, name); err != nil {
			return err
		}
		return c.sources.Fence(ctx, name)
	})
	if err != nil {
		return err
	}
	return c.term.AwaitTenantWritten(ctx, c.g.ID, c.g.Tenant)
}

// eachSource outlasts a reconnect.
func (c *check) eachSource(ctx context.Context, do func(source string) error) error {
	for _, name := range c.sourceNames() {
		err := do(name)
		for began := time.Now(); err != nil && !model.IsProblem(err) && time.Since(began) < fenceTimeout && worker.Sleep(ctx, 2*worker.FirstBackoff); {
			err = do(name)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", plan.SourceSubject(name), err)
		}
	}
	return nil
}

// announceRepair leaves a trace of drift that the report of a run which is cut short would not.
func (c *check) announceRepair() {
	c.announced.Do(func() { c.term.Logger.Warn("repairing documents", "index", c.g.Name(), "target", c.g.Target) })
}

func (c *check) Rewrite(addresses []sink.Address) error {
	c.announceRepair()
	return c.term.Rewrite(c.g.ID, addresses)
}

func (c *check) Reload(tables []model.TableID) (bool, error) {
	c.mutex.Lock()
	useless := c.uselessReloads[c.g.ID]
	c.mutex.Unlock()
	// The default schedule leaves that to the sweep that follows its sample.
	if c.healingSample() || c.scheduled && time.Since(useless) < reloadAgainAfter {
		return false, nil
	}
	return true, c.term.Propose(&raftstate.Reload{Tables: tables, Reason: "verify found that its stored rows are wrong"})
}

func (c *check) Inspect(look func(verify.Store) error) error {
	view, err := c.term.View()
	if err != nil {
		return err
	}
	defer view.Close()
	return look(generationView{view, c.g.ID, c.g.Tenant})
}

// generationView is a verify.Store.
type generationView struct {
	*raftstate.View
	id model.GenerationID
	// tenant is set if the marks are one schema's or database's.
	tenant string
}

func (v generationView) Reject(id model.DocumentID) (*model.Reject, error) {
	return v.Note(v.id, raftstate.Rejected, id)
}

func (v generationView) Due(id model.DocumentID) (model.Moment, error) { return v.View.Due(v.id, id) }

func (v generationView) Vectors() vector.Lookup {
	if g := v.Generation(v.id); g != nil {
		return v.View.Vectors(g)
	}
	return vector.None
}

func (v generationView) Waits(field int, id model.DocumentID) (bool, error) {
	_, waits, err := v.Usage(v.id, field, id)
	return waits, err
}

func (v generationView) Lanes(marks []model.Mark) (lanes []model.Lane, err error) {
	if own := marks; v.tenant != "" {
		marks = nil
		for _, mark := range own {
			marks = append(marks, mark.ForTenant(v.tenant), mark.ForTenant(""))
		}
	}
	for lane := range model.Lane(model.Lanes) {
		for _, mark := range marks {
			if marked, err := v.Marked(v.id, lane, mark); err != nil {
				return nil, err
			} else if marked {
				lanes = append(lanes, lane)
				break
			}
		}
	}
	return lanes, nil
}
