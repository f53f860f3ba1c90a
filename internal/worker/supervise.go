package worker

import (
	"context"
	"slices"

	"waldex/raftstate"
)

// Supervise keeps one run going for each key that the state calls for, and ends it when the
// state no longer does. The keys may depend on raftstate.Structure alone. It lists them all at
// each change, so they should be few: SuperviseIndexes is for keys that each index has.
func Supervise[K comparable](ctx context.Context, log Log, wanted func(*raftstate.State) []K, run func(context.Context, K)) {
	going := runs[K]{}
	follow(ctx, log, func(state *raftstate.State) { going.keep(ctx, wanted(state), run) })
	going.keep(ctx, nil, run)
}

// SuperviseIndexes is Supervise for keys that depend on the generations of one alias alone.
func SuperviseIndexes[K comparable](ctx context.Context, log Log, wanted func(state *raftstate.State, alias string) []K, run func(context.Context, K)) {
	going := map[string]runs[K]{}
	FollowIndexes(ctx, log, func(state *raftstate.State, aliases []string) {
		for _, alias := range aliases {
			if going[alias] == nil {
				going[alias] = runs[K]{}
			}
			going[alias].keep(ctx, wanted(state, alias), run)
			if len(going[alias]) == 0 {
				delete(going, alias)
			}
		}
	})
	for _, runs := range going {
		runs.keep(ctx, nil, run)
	}
}

// FollowIndexes visits all aliases, and then until ctx ends those whose generations have changed.
func FollowIndexes(ctx context.Context, log Log, visit func(state *raftstate.State, aliases []string)) {
	var seen []*raftstate.Generation
	follow(ctx, log, func(state *raftstate.State) {
		if aliases := changedAliases(seen, state.Generations); aliases != nil {
			visit(state, aliases)
		}
		seen = state.Generations
	})
}

// changedAliases compares two lists in the order of their ids. A generation that changes is copied.
func changedAliases(was, is []*raftstate.Generation) (aliases []string) {
	for len(was) > 0 || len(is) > 0 {
		switch {
		case len(was) > 0 && len(is) > 0 && was[0] == is[0]:
			was, is = was[1:], is[1:]
		case len(is) == 0 || len(was) > 0 && was[0].ID <= is[0].ID:
			aliases, was = append(aliases, was[0].Alias()), was[1:]
		default:
			aliases, is = append(aliases, is[0].Alias()), is[1:]
		}
	}
	slices.Sort(aliases)
	return slices.Compact(aliases)
}

// follow visits the state now, and after each change of its structure, until ctx ends.
func follow(ctx context.Context, log Log, visit func(*raftstate.State)) {
	for ctx.Err() == nil {
		changed := log.Changed(raftstate.Structure)
		visit(log.State())
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// runs has the function that stops each.
type runs[K comparable] map[K]func()

// keep makes the runs those of the keys. Those that end do so before any starts.
func (r runs[K]) keep(ctx context.Context, keys []K, run func(context.Context, K)) {
	kept := make(map[K]bool, len(keys))
	for _, key := range keys {
		kept[key] = true
	}
	for key, stop := range r {
		if !kept[key] {
			stop()
			delete(r, key)
		}
	}
	for _, key := range keys {
		if r[key] == nil {
			r[key] = Start(ctx, func(ctx context.Context) { run(ctx, key) })
		}
	}
}
