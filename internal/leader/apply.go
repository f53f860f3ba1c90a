package leader

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
)

// IndexChange is what it takes to bring one index on one target to the file's definition.
type IndexChange struct {
	Name   string           `json:"name"`
	Target string           `json:"target"`
	Action raftstate.Action `json:"action"`
	// Changes are the differences, each with its own cheapest way.
	Changes []plan.Change `json:"changes"`
	// Loads names the tables that must be read from Postgres first.
	Loads []string `json:"loads"`
	// Documents estimates how many are written.
	Documents int64 `json:"documents"`
	// Before is how many the index has, and After how many it will have. That is
	// nil if they could not be counted, and Uncounted then says why.
	Before    int64  `json:"documents_before"`
	After     *int64 `json:"documents_after"`
	Uncounted string `json:"uncounted,omitempty"`
	// Digest stands for the change and for the generations that it was made against.
	Digest string `json:"digest"`

	change raftstate.LineChange
}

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

// Plan compares definitions with those that the cluster runs, and changes no index.
func (l *Leader) Plan(ctx context.Context, definitions []*plan.Definition, noSwap bool) (changes []IndexChange, err error) {
	err = l.leading(ctx, func(ctx context.Context, t *tenure) error {
		state, err := t.await(ctx, func(s *raftstate.State) bool { return s.Started() })
		if err != nil {
			return err
		}
		var tables []*plan.Table
		if changes, tables, err = t.compare(ctx, state, definitions, noSwap); err != nil {
			return err
		}
		return t.count(ctx, state, changes, tables)
	})
	return changes, err
}

// Apply starts the changes that Plan gives, and returns a ticket to Await.
func (l *Leader) Apply(ctx context.Context, definitions []*plan.Definition, options ApplyOptions) (Ticket, error) {
	var names []string
	for _, definition := range definitions {
		names = append(names, definition.Name)
	}
	return l.operate(ctx, options.Request, names, func(ctx context.Context, t *tenure, state *raftstate.State, order raftstate.Order) (raftstate.Command, []string, error) {
		changes, tables, err := t.compare(ctx, state, definitions, options.NoSwap)
		if err != nil {
			return nil, nil, err
		}
		changes = slices.DeleteFunc(changes, func(c IndexChange) bool { return options.Skips(c.Action) })
		if options.Shown != nil {
			err = matchShown(changes, options.Shown)
		} else if !options.Force {
			err = t.count(ctx, state, changes, tables)
		}
		if err != nil {
			return nil, nil, err
		}
		apply, touched := &raftstate.Apply{Order: order, Tables: tables, Swap: !options.NoSwap, Shrinks: options.Force}, []string{}
		for _, c := range changes {
			refused := admitChange(state.Line(c.Name, c.Target), c.change)
			if refused == nil && !options.Force {
				refused = c.refuseLoss()
			}
			err = errors.Join(err, refused)
			apply.Changes, touched = append(apply.Changes, c.change), append(touched, c.Name)
		}
		if apply.Changes == nil {
			return nil, touched, err
		}
		return apply, slices.Compact(touched), err
	})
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
	return refusal("plan_changed", "Run the command again, to see what it would do now.", "the indexes have changed since the question was asked, so nothing was done")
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
	if g := line.Busy(); g != nil && g.Halt == nil && (g.Role != raftstate.Main || g.Identity != "" && sameJSON(g.Definition, change.Definition)) {
		return busy(g)
	}
	if next := line.Candidate; next != nil && next.Tenants != nil && next.ID != change.Generation {
		return refusal("tenants_moved", "Finish with `waldex swap`, or take them back with `waldex rollback`.",
			"%d tenants of index %s are on %s already", len(next.Tenants), next.Alias(), nameOf(next))
	}
	return nil
}

// compare also gives the descriptions of the tables that the definitions use.
func (t *tenure) compare(ctx context.Context, state *raftstate.State, definitions []*plan.Definition, noSwap bool) ([]IndexChange, []*plan.Table, error) {
	if state.Format() < raftstate.Format {
		return nil, nil, upgradePending("definitions cannot be compared or changed")
	}
	compared := t.comparable(state, definitions)
	plans, tables, err := t.resolve(ctx, state, compared)
	if err != nil {
		return nil, nil, err
	}
	changes := []IndexChange{}
	for i, definition := range compared {
		for _, target := range definition.Targets() {
			c, err := t.compareLine(ctx, state, raftstate.LineChange{Alias: definition.Name, Target: target, Definition: definition, Plan: plans[i]}, noSwap)
			if err != nil {
				return nil, nil, err
			}
			if c.Action != "" {
				c.Loads = loadsFor(state, tables, plans[i])
				changes = append(changes, c)
			}
		}
	}
	for _, line := range state.Lines("") {
		c := raftstate.LineChange{Alias: line.Main.Alias(), Target: line.Main.Target, Action: raftstate.Prune}
		if i := slices.IndexFunc(definitions, func(d *plan.Definition) bool { return d.Name == c.Alias }); i >= 0 {
			if c.Action = raftstate.Abandon; slices.Contains(definitions[i].Targets(), c.Target) {
				continue
			}
		}
		changes = append(changes, IndexChange{Name: c.Alias, Target: c.Target, Action: c.Action, Changes: []plan.Change{}, Loads: []string{}, change: c})
	}
	for i, c := range changes {
		changes[i].Digest = digest(c, state.Line(c.Name, c.Target))
	}
	return changes, tables, nil
}

// comparable leaves out the unchanged definitions whose sources are down, so that
// they do not hold up a change to another.
func (t *tenure) comparable(state *raftstate.State, definitions []*plan.Definition) []*plan.Definition {
	changed := func(definition *plan.Definition) bool {
		return slices.ContainsFunc(definition.Targets(), func(target string) bool {
			line := state.Line(definition.Name, target)
			return line.Main == nil || line.Main.Halt != nil || line.Busy() != nil || !sameJSON(line.Main.Definition, definition)
		})
	}
	if !slices.ContainsFunc(definitions, changed) {
		return definitions
	}
	return slices.DeleteFunc(slices.Clone(definitions), func(definition *plan.Definition) bool {
		sources := slices.Collect(maps.Keys(plan.Requests([]*plan.Definition{definition})))
		return !changed(definition) && slices.ContainsFunc(sources, t.troubles.down)
	})
}

// reconnects gives a stream time to open again, as it does after the schema change
// that an apply often follows, and reports whether it is open.
func (s *source) reconnects(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for !s.trusted.Load() {
		if !sleep(ctx, 20*time.Millisecond) {
			return false
		}
	}
	return true
}

// resolve plans the definitions against the catalogs as they are now.
func (t *tenure) resolve(ctx context.Context, state *raftstate.State, definitions []*plan.Definition) (plans []*plan.Index, tables []*plan.Table, err error) {
	catalogs, requests := plan.Catalogs{}, plan.Requests(definitions)
	names := slices.Sorted(maps.Keys(requests))
	for _, name := range names {
		s := t.sources[name]
		switch {
		case s == nil:
			return nil, nil, refusal("source_unconfigured", "Put it in every member's file, and restart them one at a time. Addresses are read only at the start.",
				"the leader was started without source %s", name)
		case state.Sources[name] == nil:
			err = s.check(ctx)
		case !s.reconnects(ctx):
			err = fmt.Errorf("%s: %w; `waldex status` says why", sourceSubject(name), errNotConnected)
		}
		if err == nil {
			catalogs[name], err = s.db.Catalog(ctx, requests[name])
		}
		if err != nil {
			return nil, nil, err
		}
	}
	for _, definition := range definitions {
		p, mistake := plan.Build(definition, catalogs)
		if running := planDespiteObjections(state, definition); mistake != nil && running != nil {
			p, mistake = running, nil
		}
		plans, err = append(plans, p), errors.Join(err, mistake)
	}
	for i := 0; i < len(names) && err == nil; i++ {
		uses := usesOf(names[i], catalogs[names[i]], plans)
		for _, use := range uses {
			tables = append(tables, use.Table)
		}
		err = t.sources[names[i]].canPublish(ctx, uses)
	}
	return plans, tables, err
}

// compareLine finds the cheapest safe action, which is none if the line has the definition.
func (t *tenure) compareLine(ctx context.Context, state *raftstate.State, change raftstate.LineChange, noSwap bool) (c IndexChange, err error) {
	c = IndexChange{Name: change.Alias, Target: change.Target, Changes: []plan.Change{}}
	line := state.Line(change.Alias, change.Target)
	has := func(g *raftstate.Generation) bool {
		return g != nil && g.Halt == nil && sameJSON(g.Definition, change.Definition) && len(plan.Compare(g.Plan, change.Plan)) == 0
	}
	if has(line.Main) && line.Amendment == nil {
		// A job that is left alone would move the aliases to a definition that the file no longer has.
		if g := line.Busy(); g != nil && !sameJSON(g.Definition, change.Definition) {
			change.Action = raftstate.InPlace
			c.Action, c.change = change.Action, change
			c.Changes = append(c.Changes, plan.Change{Way: plan.InPlace, What: nameOf(g) + " is about to take over with another definition"})
		}
		return c, nil
	}
	if line.Main != nil {
		if c.Changes, err = t.differences(ctx, state, line.Main, change); err != nil {
			return c, err
		}
		c.Documents = state.Contents[state.Table(line.Main.Plan.Key.Table).Space].Rows
	}
	if plan.Costliest(c.Changes) == plan.Backfill && !t.isWebhook(c.Target) {
		// A backfill shows in searches at once.
		if noSwap {
			c.Changes = append(c.Changes, plan.Change{Way: plan.Rebuild, What: "--no-swap needs a new generation, in place of a backfill"})
		} else if len(change.Plan.Validate) > 0 {
			c.Changes = append(c.Changes, plan.Change{Way: plan.Rebuild, What: "validate needs a new generation, in place of a backfill"})
		}
	}
	way := plan.Costliest(c.Changes)
	switch {
	case line.Main == nil || !line.Main.Serving && !slices.ContainsFunc(state.Generations, line.Main.Follows):
		change.Action = raftstate.Add
	case has(line.Candidate):
		change.Action, change.Generation = raftstate.Swap, line.Candidate.ID
	case way == plan.Rebuild && has(line.Previous):
		change.Action, change.Generation = raftstate.Swap, line.Previous.ID
	case way == plan.Rebuild:
		change.Action = raftstate.Rebuild
	case way == plan.Backfill:
		change.Action = raftstate.Backfill
	default:
		change.Action = raftstate.InPlace
	}
	if change.Action == raftstate.Swap || change.Action == raftstate.InPlace {
		c.Documents = 0
	}
	if c.Action, c.change = change.Action, change; c.Action == raftstate.Rebuild && t.isWebhook(c.Target) {
		c.change.Action = raftstate.Add // the next generation takes the main one's place at once
	}
	return c, t.checkTarget(ctx, change.Target, change.Plan)
}

// differences asks the target too, since only it knows what its index can take in place.
func (t *tenure) differences(ctx context.Context, state *raftstate.State, main *raftstate.Generation, change raftstate.LineChange) ([]plan.Change, error) {
	changes := t.compareOn(change.Target, main.Plan, change.Plan)
	if main.Halt != nil {
		changes = append(changes, plan.Change{Way: plan.Backfill, What: "the index has been halted"})
	}
	if !slices.Equal(main.Definition.Targets(), change.Definition.Targets()) {
		changes = append(changes, plan.Change{Way: plan.InPlace, What: "the list of targets changes"})
	} else if len(changes) == 0 {
		changes = append(changes, plan.Change{Way: plan.InPlace, What: "the definition is worded otherwise, with the same documents"})
	}
	if main.Identity == "" || t.isWebhook(change.Target) || plan.Costliest(changes) == plan.Rebuild || sameJSON(main.Plan.Mappings, change.Plan.Mappings) {
		return changes, nil
	}
	target, err := t.target(change.Target)
	if err != nil {
		return nil, err
	}
	more, err := target.Compare(ctx, t.sinkIndex(state, main), change.Plan)
	return append(changes, more...), err
}

// loadsFor names the tables of which a plan needs something that the store lacks.
func loadsFor(state *raftstate.State, tables []*plan.Table, p *plan.Index) []string {
	loads, uses := []string{}, plan.Uses(p)
	for _, table := range tables {
		stored := state.Table(table.ID)
		lacking := func(column model.ColumnNum) bool { return stored == nil || !slices.Contains(stored.Columns, column) }
		if slices.ContainsFunc(uses[table.ID], lacking) {
			loads = append(loads, table.String())
		}
	}
	return loads
}
