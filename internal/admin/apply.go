package admin

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
)

// ApplyOptions are those of `waldex apply`.
type ApplyOptions struct {
	// Request is a name for this call that a repeat of it has too.
	Request string `json:"request"`
	NoSwap  bool   `json:"no_swap,omitempty"`
	Prune   bool   `json:"prune,omitempty"`
	// Force allows the loss of over half of an index's documents.
	Force bool `json:"force,omitempty"`
	// Shown are the changes that the operator agreed to. If there are any, just those are made, or none.
	Shown []IndexChange `json:"shown,omitempty"`
}

// Skips reports whether an apply leaves out a change of that kind.
func (o ApplyOptions) Skips(action raftstate.Action) bool {
	return action == raftstate.Prune && !o.Prune || action == raftstate.Swap && o.NoSwap
}

// Apply starts the changes that Plan gives, and returns a ticket to Await.
func (a *Admin) Apply(ctx context.Context, definitions []*plan.Definition, options ApplyOptions) (Ticket, error) {
	var names []string
	for _, definition := range definitions {
		names = append(names, definition.Name)
	}
	a.awaitUpgradedPlans(ctx)
	return a.order(ctx, options.Request, names, applyCall{a, definitions, options})
}

type applyCall struct {
	admin       *Admin
	definitions []*plan.Definition
	ApplyOptions
}

func (c applyCall) judge(ctx context.Context, state *raftstate.State, order raftstate.Order) (raftstate.Command, []string, error) {
	changes, tables, err := c.admin.compare(ctx, state, c.definitions, c.NoSwap)
	if err != nil {
		return nil, nil, err
	}
	changes = slices.DeleteFunc(changes, func(change IndexChange) bool { return c.Skips(change.Action) })
	if err := admitCount(state.Lines(""), changes); err != nil {
		return nil, nil, err
	}
	if c.Shown != nil {
		err = matchShown(changes, c.Shown)
	} else if !c.Force {
		err = c.admin.count(ctx, state, changes, tables)
	}
	if err != nil {
		return nil, nil, err
	}
	apply, touched := &raftstate.Apply{Order: order, Tables: tables, Swap: !c.NoSwap, Shrinks: c.Force}, []string{}
	for _, change := range changes {
		refused := admitChange(state.Line(change.Name, change.Target), change.change)
		if refused == nil && !c.Force {
			refused = change.refuseLoss()
		}
		err = errors.Join(err, refused)
		apply.Changes, touched = append(apply.Changes, change.change), append(touched, change.Name)
	}
	if apply.Changes == nil {
		return nil, touched, err
	}
	return apply, slices.Compact(touched), err
}

// admitCount counts the indexes that are left from earlier files too, which the file's own limit cannot.
func admitCount(lines []raftstate.Line, changes []IndexChange) error {
	aliases := map[string]bool{}
	for _, line := range lines {
		aliases[line.Main.Alias()] = true
	}
	for _, change := range changes {
		if change.Action == raftstate.Prune {
			delete(aliases, change.Name)
		} else {
			aliases[change.Name] = true
		}
	}
	if len(aliases) <= plan.MaxIndexes {
		return nil
	}
	return model.Problemf("too_many_indexes", "Run `waldex apply --prune`, which drops those that the file no longer has.",
		"the cluster would have %d indexes, and may have %d", len(aliases), plan.MaxIndexes)
}

// matchShown fails unless the changes are those that were shown, and gives them the counts that were.
func matchShown(changes, shown []IndexChange) error {
	if !slices.EqualFunc(changes, shown, func(a, b IndexChange) bool { return a.Digest == b.Digest }) {
		return planChanged()
	}
	for i, c := range shown {
		changes[i].Before, changes[i].After, changes[i].Uncounted = c.Before, c.After, c.Uncounted
	}
	return nil
}

func planChanged() *model.Problem {
	return model.Problemf("plan_changed", "Run the command again, to see what it would do now.", "the indexes have changed since the question was asked, so nothing was done")
}

func digest(c IndexChange, line raftstate.Line) string {
	parts := []any{c.Name, c.Target, c.Action, c.Changes}
	for _, g := range []*raftstate.Generation{line.Main, line.Candidate, line.Previous, line.Amendment} {
		if g != nil {
			parts = append(parts, g.ID, g.Definition)
		}
	}
	encoded, _ := json.Marshal(parts) // They came from JSON.
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:8])
}

// admitChange lets a change replace work that is stuck, but not work that is under way.
func admitChange(line raftstate.Line, change raftstate.LineChange) error {
	if line.Main == nil || change.Action == raftstate.Prune || change.Action == raftstate.Abandon {
		return nil
	}
	if g := line.Busy(); g != nil && g.Halt == nil && (g.Phase.Role() != lifecycle.Main || g.Identity != "" && model.SameJSON(g.Definition, change.Definition)) {
		return busy(g)
	}
	if next := line.Candidate; next != nil && next.Tenants != nil && next.ID != change.Generation {
		return model.Problemf("tenants_moved", "Finish with `waldex swap`, or take them back with `waldex rollback`.",
			"%d tenants of index %s are on %s already", len(next.Tenants), next.Alias(), next.Name())
	}
	return nil
}
