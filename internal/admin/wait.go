package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/replication"
	"waldex/sink"
)

// ErrAmbiguous says that a position could be of more than one database.
var ErrAmbiguous = errors.New("the position is ambiguous")

// Wait returns once all that was committed before the call, or up to a position
// of the unnamed or only source, is searchable or rejected. It fails with a *model.Problem
// where that needs an operator.
func (a *Admin) Wait(ctx context.Context, lsn model.LSN, in Scope) error {
	awaited := func(state *raftstate.State) []*raftstate.Generation {
		return in.alone(state, a.awaited(state, lsn, in))
	}
	upTo := &position{lsn: lsn}
	return a.persist(ctx, awaited, func(ctx context.Context) error { return a.catchUp(ctx, upTo, in) })
}

func (a *Admin) awaited(state *raftstate.State, lsn model.LSN, in Scope) (generations []*raftstate.Generation) {
	// A position is how an application waits to read its own writes, and no receiver may hold that up.
	for _, line := range a.targets.Lines(state, in.Index, lsn != 0) {
		// Nor may the embedder of an index that no search finds yet, unless that is the one asked for.
		unborn := lsn != 0 && in.Index == "" && line.Main.AwaitsVectors() && !line.Main.Phase.HasAliases()
		if in.has(line.Main) && !unborn {
			generations = append(generations, searched(line)...)
		}
	}
	return generations
}

// position is a place in one source's WAL. An lsn of 0 stands for the present of every source.
type position struct {
	lsn    model.LSN
	source string
}

// locate finds the position's source, and keeps to it if the sources change later.
func (p *position) locate(state *raftstate.State) error {
	if p.lsn == 0 || p.source != "" {
		return nil
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(state.Sources)), func(name string) bool { return !state.Needs(name) })
	for i, name := range names {
		names[i] = model.FileSource(name) // A server's databases share its WAL.
	}
	switch names = slices.Compact(slices.Sorted(slices.Values(names))); {
	case len(names) == 0 || slices.Contains(names, model.DefaultSource):
		p.source = model.DefaultSource
	case len(names) == 1:
		p.source = names[0]
	default:
		return fmt.Errorf("%w: it could be of any of the sources %s; wait without one, or put its database under source: in the file",
			ErrAmbiguous, strings.Join(names, ", "))
	}
	return nil
}

func (a *Admin) catchUp(ctx context.Context, upTo *position, in Scope) error {
	state, err := a.term.AwaitStarted(ctx)
	if err != nil {
		return err
	}
	if err := upTo.locate(state); err != nil {
		return err
	}
	// Which databases there are decides which streams to wait for.
	for _, server := range in.servers(state) {
		if err := a.workers.Sources.Review(ctx, server); err != nil {
			return err
		}
		state = a.term.State()
	}
	lsn := upTo.lsn
	sources, streaming := errgroup.WithContext(ctx)
	for _, name := range in.sources(state) {
		if !a.workers.Sources.Has(name) {
			return worker.UnknownSource(model.FileSource(name))
		} else if model.IsServer(name) {
			continue
		} else if lsn == 0 {
			sources.Go(func() error { return a.reachPresent(streaming, name, in) })
		} else if model.FileSource(name) == upTo.source {
			sources.Go(func() error { return a.reach(streaming, name, lsn) })
		}
	}
	if err := sources.Wait(); err != nil {
		return err
	}

	var changed, unchanged []*raftstate.Generation
	state = a.term.State()
	if err := in.check(state); err != nil {
		return err
	}
	for _, g := range a.awaited(state, lsn, in) {
		if a.refreshed.holds(state, g) {
			unchanged = append(unchanged, g)
		} else {
			changed = append(changed, g)
		}
	}
	indexes, ctx := errgroup.WithContext(ctx)
	await := func(generations []*raftstate.Generation) {
		for _, g := range generations {
			indexes.Go(func() error {
				if lsn == 0 { // Nor may an embedder.
					if err := a.term.AwaitVectors(ctx, g.ID, in.Tenant); err != nil {
						return err
					}
				}
				return a.searchableOnReplicas(ctx, g.ID, in.Tenant)
			})
		}
	}
	await(changed)
	await(a.unsound(ctx, state, unchanged))
	if err := indexes.Wait(); err != nil {
		return err
	}
	return in.check(a.term.State()) // A tenant that has halted meanwhile was passed over.
}

// unsound checks generations together that have not changed since the last wait. It gives
// those whose index or aliases have drifted, and all of a target on which a shard does not answer.
func (a *Admin) unsound(ctx context.Context, state *raftstate.State, generations []*raftstate.Generation) []*raftstate.Generation {
	indexes, failed := map[string][]sink.Generation{}, map[string]bool{}
	for _, g := range generations {
		indexes[g.Target] = append(indexes[g.Target], a.targets.Generation(state, g))
	}
	for name := range indexes {
		target := a.targets.Searchable(name)
		failed[name] = target != nil && target.RefreshAll(ctx, indexes[name]) != nil
	}
	drifted := a.workers.Reconciler.Drifted(ctx, generations)
	return slices.DeleteFunc(generations, func(g *raftstate.Generation) bool { return !failed[g.Target] && !slices.Contains(drifted, g) })
}

// searchableOnReplicas is searchable for a search that any copy of a shard may answer.
func (a *Admin) searchableOnReplicas(ctx context.Context, id model.GenerationID, tenant string) error {
	state, err := a.refresh(ctx, id, tenant)
	if err != nil {
		return err
	}
	g := state.Generation(id)
	if cluster := a.targets.Searchable(g.Target); cluster != nil {
		err = cluster.AwaitSegments(ctx, a.targets.Generation(state, g))
	}
	if problem, ok := errors.AsType[*model.Problem](err); ok && sink.Forbidden(err) {
		return worker.Blocked{Problem: problem}
	} else if err == nil {
		a.refreshed.record(state, g)
	}
	return err
}

// searched lists the generations of a line that searches use, or may at any
// moment. One that is still being built beside the main one holds up no wait.
func searched(line raftstate.Line) []*raftstate.Generation {
	generations := []*raftstate.Generation{line.Main}
	for _, g := range []*raftstate.Generation{line.Candidate, line.Previous} {
		if g != nil && g.Halt == nil && (g.Job == nil || g.Tenants != nil) {
			generations = append(generations, g)
		}
	}
	return generations
}

// reachPresent takes in a source's commits so far, and its schema changes, which the WAL
// does not show.
func (a *Admin) reachPresent(ctx context.Context, source string, in Scope) error {
	if err := a.workers.Sources.Review(ctx, source); err != nil {
		return err
	}
	if err := halted(a.term.State(), source, in); err != nil {
		return err
	}
	return a.workers.Sources.Fence(ctx, source)
}

// halted gives the halt of an index that uses no source but this one. Another's
// may yet be lifted by its own source's review.
func halted(state *raftstate.State, source string, in Scope) error {
	for _, g := range state.Current() {
		if g.Halt != nil && in.has(g) && g.Phase.Role() == lifecycle.Main && slices.Equal(g.Sources, []string{source}) {
			return worker.Blocked{Problem: worker.Halted(g)}
		}
	}
	return nil
}

// reach takes in the commits up to a position, which may have changed the schema too.
func (a *Admin) reach(ctx context.Context, source string, lsn model.LSN) error {
	// A lock keeps only the publication from being fixed, which an application need not wait for.
	if err := a.workers.Sources.Review(ctx, source); err != nil && !errors.Is(err, replication.ErrLocked) {
		return err
	}
	reached := func(state *raftstate.State) bool {
		stored := state.Sources[source]
		return stored == nil || stored.Position >= lsn // No index waits for a source that is gone.
	}
	if !reached(a.term.State()) {
		// The position may be in WAL that nothing of ours has moved the stream past.
		if err := a.workers.Sources.Fence(ctx, source); err != nil {
			return err
		}
	}
	_, err := a.term.Await(ctx, raftstate.Anything, reached)
	return err
}

// searchable returns once what the store holds is found through a generation's alias.
func (a *Admin) searchable(ctx context.Context, id model.GenerationID) error {
	_, err := a.refresh(ctx, id, "")
	return err
}

// refresh is searchable, and gives the state from just before the index was refreshed.
func (a *Admin) refresh(ctx context.Context, id model.GenerationID, tenant string) (*raftstate.State, error) {
	if err := a.term.AwaitTenantWritten(ctx, id, tenant); err != nil {
		return nil, err
	}
	_, err := a.term.AwaitGeneration(ctx, id, func(_ *raftstate.State, g *raftstate.Generation) bool {
		return !g.Writable() || g.Job == nil || g.Phase.Role() != lifecycle.Main
	})
	if err == nil {
		err = a.workers.Reconciler.Sync(ctx, id)
	}
	if err != nil {
		return nil, err
	}
	state := a.term.State()
	switch g := state.Generation(id); {
	case g == nil || !g.Writable() || a.targets.Of(g) == nil:
		return nil, raftstate.ErrStale
	case g.Phase.Role() == lifecycle.Main && !g.Phase.HasAliases() && g.Invalid != nil:
		return nil, worker.Blocked{Problem: worker.Invalid(g)}
	default:
		return state, a.targets.Of(g).Refresh(ctx, a.targets.Generation(state, g))
	}
}
