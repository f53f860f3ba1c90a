package audit

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/tick"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/sink"
)

// watchEvery is how soon a shard that has lost writes is noticed.
const watchEvery = 6 * time.Second

type targetWatch struct {
	rounds *worker.Coalescer
	// last is guarded by rounds.
	last map[model.GenerationID]reading

	mutex sync.Mutex
	// asked has the generations that the next round is for.
	asked map[model.GenerationID]bool
}

func newTargetWatch() *targetWatch {
	return &targetWatch{rounds: worker.NewCoalescer(), last: map[model.GenerationID]reading{}, asked: map[model.GenerationID]bool{}}
}

func (w *targetWatch) ask(generations []*raftstate.Generation) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, g := range generations {
		w.asked[g.ID] = true
	}
}

func (w *targetWatch) take() []model.GenerationID {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	defer clear(w.asked)
	return slices.Sorted(maps.Keys(w.asked))
}

type reading struct {
	raftstate.ShardStats
	// underWay counts deletes of waldex's that the shards had not shown yet.
	underWay int64
	// former has, by shard, the Copy that was its primary before the present one.
	former map[int]string
}

// stale reports whether shards were described by a node that is cut off, and still takes its copy for the
// primary. A copy that was replaced never leads again: after its next recovery it has another name.
func (r reading) stale(now model.Shards) bool {
	for number, is := range now {
		if is.Copy == r.former[number] && is.Last < r.Shards[number].Safe {
			return true
		}
	}
	return false
}

// writtenSince reports whether the index may have acknowledged a write after the reading, which the log need not show yet.
func (r reading) writtenSince(state *raftstate.State, g *raftstate.Generation) bool {
	pending, _ := state.Pending(g)
	return state.Work[g.ID].Drained != r.Drained || pending > 0 && g.Fed()
}

// next gives the reading that follows this one.
func (r reading) next(stats raftstate.ShardStats) reading {
	former := map[int]string{}
	maps.Copy(former, r.former)
	for number, was := range r.Shards {
		if stats.Shards[number].Copy != was.Copy {
			former[number] = was.Copy
		}
	}
	return reading{ShardStats: stats, former: former}
}

// watchTarget checks all of a target's shards from time to time, and those of an index that changes at once.
func (a *Auditor) watchTarget(ctx context.Context, target string) {
	refused := worker.Task{
		Subject: "watching target " + target + " for lost shards", Code: "opensearch_forbidden", Health: model.Degraded,
		Fix: "Let GET /INDEX/_stats and GET /INDEX/_recovery through to the search cluster.",
	}
	defer a.term.Problems.Clear(refused)
	check := func(ctx context.Context, generations []*raftstate.Generation) {
		began := time.Now()
		// The reconciler reports all that keeps any request from the target.
		if err := a.checkShards(ctx, target, generations...); sink.Forbidden(err) {
			a.term.Problems.Fail(refused, began, err)
		} else {
			a.term.Problems.Clear(refused)
		}
	}
	defer worker.Start(ctx, func(ctx context.Context) {
		worker.FollowIndexes(ctx, a.term, func(state *raftstate.State, aliases []string) {
			var changed []*raftstate.Generation
			for _, alias := range aliases {
				changed = append(changed, state.GenerationsOf(alias)...)
			}
			check(ctx, changed)
		})
	})()
	for worker.Sleep(ctx, tick.Next(watchEvery)) {
		check(ctx, a.term.State().Generations)
	}
}

// checkShards looks at the shards of those of some generations that are in a target, and has
// the log act on any loss. Calls that come together share their requests.
func (a *Auditor) checkShards(ctx context.Context, target string, generations ...*raftstate.Generation) error {
	w := a.watches[target]
	w.ask(generations)
	return w.rounds.Do(ctx, func() error {
		asked := w.take()
		state := a.term.State()
		var watched []*raftstate.Generation
		for _, id := range asked {
			g := state.Generation(id)
			if g != nil && g.Target == target && g.Identity != "" && !g.Phase.Retired() && g.Phase.Role() != lifecycle.Amendment {
				watched = append(watched, g)
			}
		}
		if watched == nil || state.Format() < 2 {
			return nil
		}
		err := a.readShards(ctx, target, state, watched)
		if err != nil {
			w.ask(watched) // so that each who asked for them learns of the failure, in a round of their own
		}
		return err
	})
}

// readShards is one round of a target's watch.
func (a *Auditor) readShards(ctx context.Context, target string, state *raftstate.State, watched []*raftstate.Generation) error {
	var names []string
	for _, g := range watched {
		names = append(names, g.Name())
	}
	indexes, err := a.targets.Searchable(target).Shards(ctx, names)
	if err != nil {
		return err
	}
	last := a.watches[target].last
	next, news := map[model.GenerationID]reading{}, &raftstate.ShardsChecked{}
	for _, g := range watched {
		logged := state.Shards[g.ID].ShardStats
		before, seen := last[g.ID]
		if !seen {
			before.ShardStats = logged
		}
		next[g.ID] = before
		now := before.next(raftstate.ShardStats{Shards: indexes[g.Name()], Drained: state.Work[g.ID].Drained})
		if !covers(now.Shards, before.Shards) || before.stale(now.Shards) {
			continue
		}
		finding, err := a.judge(ctx, g, before, &now)
		if err != nil {
			continue
		}
		next[g.ID] = now
		// An older reading only makes the next leader more careful, so writes in full flow need no entries.
		quiet := now.Drained == before.Drained && maps.Equal(now.Shards, before.Shards)
		if finding != raftstate.Intact || logged.Shards == nil || quiet && !maps.Equal(now.Shards, logged.Shards) {
			news.Stats = append(news.Stats, raftstate.GenerationStats{Generation: g.ID, ShardStats: now.ShardStats, Finding: finding})
		}
	}
	if news.Stats != nil {
		if err := a.term.Propose(news); err != nil {
			return err
		}
	}
	maps.Copy(last, next)
	if len(last) > len(state.Generations) {
		maps.DeleteFunc(last, func(id model.GenerationID, _ reading) bool { return state.Work[id] == nil })
	}
	return nil
}

// covers is false while a shard has no active primary, which is judged when it has one again.
func covers(now, before model.Shards) bool {
	for number := range before {
		if _, has := now[number]; !has {
			return false
		}
	}
	return len(now) > 0
}

// judge says what has happened to a generation's shards between two readings.
func (a *Auditor) judge(ctx context.Context, g *raftstate.Generation, before reading, now *reading) (raftstate.Finding, error) {
	state := a.term.State()
	if state.Work[g.ID] == nil {
		return raftstate.Intact, raftstate.ErrStale
	}
	change := compareShards(before.Shards, now.Shards, before.writtenSince(state, g))
	if change.unsynced && !change.lost {
		later, err := a.targets.Searchable(g.Target).SyncsLater(ctx, a.targets.Generation(state, g))
		if err != nil {
			return raftstate.Intact, err
		}
		change.lost = later
	}
	sent := a.targets.DeletesSent(g.ID).Swap(0)
	foreign := change.deletes - before.underWay - sent
	now.underWay = min(sent, max(0, -foreign))
	switch {
	case change.lost:
		// An index that was restored or made anew is given up instead.
		if err := a.reconciler.Sync(ctx, g.ID); a.term.State().Work[g.ID] == nil {
			return raftstate.Intact, errors.Join(raftstate.ErrStale, err)
		}
		a.term.Logger.Warn("a shard has lost writes, so all documents are written again", "index", g.Name(), "target", g.Target)
		return raftstate.Damaged, nil
	case foreign > 0 || change.uncounted && now.Drained > 0:
		return raftstate.Suspect, nil
	}
	return raftstate.Intact, nil
}

// shardChange is the difference between two readings of an index.
type shardChange struct {
	// lost is set if acknowledged writes are gone.
	lost bool
	// unsynced is set if they may be, unless the index syncs each write.
	unsynced bool
	// deletes counts those in between, and uncounted is set if there may have been more.
	deletes   int64
	uncounted bool
}

// compareShards is told whether waldex has written to the index in between.
func compareShards(before, now model.Shards, written bool) (change shardChange) {
	for number, is := range now {
		switch was, known := before[number]; {
		case !known:
			change.uncounted = true
		case is.History != was.History || is.Last < was.Safe:
			change.lost = true
		case is.Copy == was.Copy:
			change.deletes += is.Deletes - was.Deletes
		default:
			change.uncounted = change.uncounted || is.Last != was.Last
			change.unsynced = change.unsynced || is.Reopened && (written || is.Last < was.Last)
		}
	}
	return change
}
