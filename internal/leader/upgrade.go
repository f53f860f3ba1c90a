package leader

import (
	"context"
	"fmt"
	"strings"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
)

// raiseEvery is how often the members are asked, while one of them has an older release.
const raiseEvery = time.Second

func upgradePending(what string) *model.Problem {
	return refusal("upgrade_pending", "Upgrade and start every member, or remove one that is gone with `waldex member remove`. Changes flow meanwhile.",
		"%s until every member runs a waldex that reads data format %d", what, raftstate.Format)
}

// raise takes the cluster to the next format, once every member can follow.
func (t *tenure) raise(ctx context.Context) {
	pending := trouble{subject: "the upgrade", health: model.Degraded}
	defer t.troubles.clear(pending)
	for next := t.Store.State().Format() + 1; next <= raftstate.Format && ctx.Err() == nil; sleep(ctx, raiseEvery) {
		if behind := t.term.Behind(ctx, next); len(behind) > 0 {
			what := fmt.Sprintf("it waits for %s: `apply`, the new defaults and the correction of documents are held back", strings.Join(behind, ", "))
			t.troubles.fail(pending, time.Now(), upgradePending(what))
			continue
		}
		raise := &raftstate.Raise{To: next}
		for _, definition := range t.Definitions {
			if !definition.HardDeletes {
				raise.Tombstones = append(raise.Tombstones, definition.Name)
			}
		}
		if t.term.Propose(raftstate.Encode(raise, time.Now()))() == nil {
			t.Logger.Info("raised the cluster's data format", "format", next)
			return
		}
	}
}

// replanIn is plan.Replan for a cluster that may not have the newest format yet.
func replanIn(format model.Format, g *raftstate.Generation, tables map[model.TableID]*plan.Table, catalogs plan.Catalogs) (*plan.Index, error) {
	if format == raftstate.Format {
		return plan.Replan(g.Definition, g.Plan, tables, catalogs)
	}
	earlier := *g.Plan
	earlier.Inherited = true
	p, err := plan.Replan(g.Definition, &earlier, tables, catalogs)
	if err == nil && !sameJSON(p.Mappings, earlier.Mappings) {
		return plan.Replan(g.Definition, g.Plan, tables, catalogs) // which says what no longer fits
	}
	return model.InFormat(format, p), err
}

// planDespiteObjections gives the plan of a definition that runs although a new one
// would be refused, or nil. While it is unchanged, it must not hold up the others' apply.
func planDespiteObjections(state *raftstate.State, definition *plan.Definition) *plan.Index {
	for _, line := range state.Lines(definition.Name) {
		if g := line.Main; g.Halt == nil && g.Plan.Objections != nil && sameJSON(g.Definition, definition) {
			return g.Plan
		}
	}
	return nil
}

// objections reports what today's release would refuse in a definition that is applied.
func (r *reporter) objections(g *raftstate.Generation) {
	for _, objection := range g.Plan.Objections {
		problem := model.Problem{
			Code: "definition_outdated", Message: objection,
			Fix: fmt.Sprintf("Index %s keeps running as it did, and its documents may be wrong. Correct the file, and run `waldex apply`.", g.Alias()),
		}
		r.status.Report(model.Degraded, problem)
	}
}
