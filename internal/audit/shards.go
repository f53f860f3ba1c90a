package audit

import (
	"context"
	"errors"
	"maps"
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
	last map[model.GenerationID]sighting
}

type sighting struct {
	raftstate.Sighting
	// underWay counts deletes of waldex's that the shards had not shown yet.
	underWay int64
}

func (a *Auditor) watchTarget(ctx context.Context, target string) {
	refused := worker.Task{
		Subject: "watching target " + target + " for lost shards", Code: "opensearch_forbidden", Health: model.Degraded,
		Fix: "Let GET /INDEX/_stats and GET /INDEX/_recovery through to OpenSearch.",
	}
	defer a.term.Problems.Clear(refused)
	for ctx.Err() == nil {
		began, operations := time.Now(), a.term.State().Operations
		// The reconciler report all that keeps any request from the target.
		if err := a.sight(ctx, target); sink.Forbidden(err) {
			a.term.Problems.Fail(refused, began, err)
		} else {
			a.term.Problems.Clear(refused)
		}
		changed, stop := a.term.Until(ctx, raftstate.Structure, func(s *raftstate.State) bool { return s.Operations != operations })
		worker.Sleep(changed, tick.Next(watchEvery))
		stop()
	}
}

// sight looks at the shards of all of a target's generations, and has the log act on any loss.
func (a *Auditor) sight(ctx context.Context, target string) error {
	w := a.watches[target]
	return w.rounds.Do(ctx, func() error {
		state := a.term.State()
		if state.Format() < 2 {
			return nil
		}
		var watched []*raftstate.Generation
		var names []string
		for _, g := range state.Current() {
			if g.Target == target && g.Identity != "" && g.Phase.Role() != lifecycle.Amendment {
				watched, names = append(watched, g), append(names, g.Name())
			}
		}
		indexes, err := a.targets.Searchable(target).Shards(ctx, names)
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
			now := sighting{Sighting: raftstate.Sighting{Shards: indexes[g.Name()], Drained: state.Work[g.ID].Drained}}
			if !covers(now.Shards, before.Shards) {
				next[g.ID] = before
				continue
			}
			finding, err := a.judge(ctx, g, before, &now)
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
			if err := a.term.Propose(news); err != nil {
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

// judge says what has happened to a generation's shards between two sightings.
func (a *Auditor) judge(ctx context.Context, g *raftstate.Generation, before sighting, now *sighting) (raftstate.Finding, error) {
	state := a.term.State()
	if state.Work[g.ID] == nil {
		return raftstate.Intact, raftstate.ErrStale
	}
	pending, _ := state.Pending(g)
	written := state.Work[g.ID].Drained != before.Drained || pending > 0 && g.Writable()
	change := compareShards(before.Shards, now.Shards, written)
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
