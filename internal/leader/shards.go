package leader

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"waldex/internal/model"
	"waldex/internal/tick"
	"waldex/raftstate"
	"waldex/sink"
)

// watchEvery is how soon a shard that has lost writes is noticed.
const watchEvery = 2 * tendEvery

// shardWatch finds lost writes by the shards' own statistics, for one term.
type shardWatch struct {
	// targets has one for each OpenSearch cluster.
	targets map[string]*targetWatch
	// deletes has an *atomic.Int64 for each model.GenerationID, of those sent since its last sighting.
	deletes sync.Map
	// rests has the time.Time before which each model.GenerationID is not counted again.
	rests sync.Map
}

type targetWatch struct {
	rounds *shared
	// last is guarded by rounds.
	last map[model.GenerationID]sighting
}

type sighting struct {
	raftstate.Sighting
	// underWay counts deletes of waldex's that the shards had not shown yet.
	underWay int64
}

func newShardWatch(targets map[string]*sink.Cluster) *shardWatch {
	w := &shardWatch{targets: map[string]*targetWatch{}}
	for name := range targets {
		w.targets[name] = &targetWatch{rounds: newShared()}
	}
	return w
}

func (w *shardWatch) deletesOf(id model.GenerationID) *atomic.Int64 {
	counter, has := w.deletes.Load(id)
	if !has {
		counter, _ = w.deletes.LoadOrStore(id, new(atomic.Int64))
	}
	return counter.(*atomic.Int64)
}

// watchShards looks at each target's shards, and counts the documents where they give cause.
func (t *tenure) watchShards(ctx context.Context) {
	var loops sync.WaitGroup
	for name := range t.Targets {
		loops.Go(func() { t.watchTarget(ctx, name) })
	}
	supervise(ctx, t.Store, doubtedGenerations, t.recount)
	loops.Wait()
}

func (t *tenure) watchTarget(ctx context.Context, target string) {
	refused := trouble{
		subject: "watching target " + target + " for lost shards", code: "opensearch_forbidden", health: model.Degraded,
		fix: "Let GET /INDEX/_stats and GET /INDEX/_recovery through to OpenSearch.",
	}
	defer t.troubles.clear(refused)
	for ctx.Err() == nil {
		began, operations := time.Now(), t.Store.State().Operations
		// The keepers report all that keeps any request from the target.
		if err := t.sight(ctx, target); sink.Forbidden(err) {
			t.troubles.fail(refused, began, err)
		} else {
			t.troubles.clear(refused)
		}
		changed, stop := t.until(ctx, func(s *raftstate.State) bool { return s.Operations != operations })
		sleep(changed, tick.Next(watchEvery))
		stop()
	}
}

// sight looks at the shards of all of a target's generations, and has the log act on any loss.
func (t *tenure) sight(ctx context.Context, target string) error {
	w := t.shards.targets[target]
	return w.rounds.do(ctx, func() error {
		state := t.Store.State()
		if state.Format() < 2 {
			return nil
		}
		var watched []*raftstate.Generation
		var names []string
		for _, g := range state.Current() {
			if g.Target == target && g.Identity != "" && g.Role != raftstate.Amendment {
				watched, names = append(watched, g), append(names, nameOf(g))
			}
		}
		indexes, err := t.Targets[target].Shards(ctx, names)
		if err != nil {
			return err
		}
		next, news := map[model.GenerationID]sighting{}, &raftstate.Sighted{}
		for _, g := range watched {
			logged := state.Shards[g.ID].Sighting
			before, seen := w.last[g.ID]
			if !seen {
				before.Sighting = logged
			}
			now := sighting{Sighting: raftstate.Sighting{Shards: indexes[nameOf(g)], Drained: state.Work[g.ID].Drained}}
			if !covers(now.Shards, before.Shards) {
				next[g.ID] = before
				continue
			}
			finding, err := t.judge(ctx, g, before, &now)
			if err != nil {
				next[g.ID] = before
				continue
			}
			next[g.ID] = now
			// An older sighting only makes the next leader more careful, so writes in full flow need no entries.
			quiet := now.Drained == before.Drained && maps.Equal(now.Shards, before.Shards)
			if finding != raftstate.Intact || logged.Shards == nil || quiet && !maps.Equal(now.Shards, logged.Shards) {
				news.Sightings = append(news.Sightings, raftstate.GenerationSighting{Generation: g.ID, Sighting: now.Sighting, Finding: finding})
			}
		}
		if news.Sightings != nil {
			if err := t.propose(news); err != nil {
				return err
			}
		}
		w.last = next
		return nil
	})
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

// judge says what has befallen a generation's shards between two sightings.
func (t *tenure) judge(ctx context.Context, g *raftstate.Generation, before sighting, now *sighting) (raftstate.Finding, error) {
	state := t.Store.State()
	if state.Work[g.ID] == nil {
		return raftstate.Intact, raftstate.ErrStale
	}
	pending, _ := state.Pending(g)
	written := state.Work[g.ID].Drained != before.Drained || pending > 0 && g.Writable()
	change := compareShards(before.Shards, now.Shards, written)
	if change.unsynced && !change.lost {
		later, err := t.Targets[g.Target].SyncsLater(ctx, t.sinkIndex(state, g))
		if err != nil {
			return raftstate.Intact, err
		}
		change.lost = later
	}
	sent := t.shards.deletesOf(g.ID).Swap(0)
	foreign := change.deletes - before.underWay - sent
	now.underWay = min(sent, max(0, -foreign))
	switch {
	case change.lost:
		// An index that was restored or made anew is given up instead.
		if err := t.tendNow(ctx, g.ID); t.Store.State().Work[g.ID] == nil {
			return raftstate.Intact, errors.Join(raftstate.ErrStale, err)
		}
		t.Logger.Warn("a shard has lost writes, so all documents are written again", "index", nameOf(g), "target", g.Target)
		return raftstate.Damaged, nil
	case foreign > 0 || change.uncounted && now.Drained > 0:
		return raftstate.Doubtful, nil
	}
	return raftstate.Intact, nil
}

// shardChange is the difference between two sightings of an index.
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
