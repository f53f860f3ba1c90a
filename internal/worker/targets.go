package worker

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
	"waldex/sink"
)

// FencedFormat is the first in which write aliases have epochs. Before it, a member of
// the first release may lead again, and knows only the one alias.
const FencedFormat model.Format = 2

// Targets are the member's targets, with what a term keeps about each generation in them.
type Targets struct {
	LeftOut LeftOut

	term   *Term
	byName map[string]sink.Target

	mutex   sync.Mutex
	writers map[model.GenerationID]*writer
}

// writer is what all who write to one generation share.
type writer struct {
	fence   *sink.Fence
	deletes atomic.Int64
}

// NewTargets makes no request.
func NewTargets(term *Term, byName map[string]sink.Target) *Targets {
	return &Targets{term: term, byName: byName, writers: map[model.GenerationID]*writer{}}
}

// Names lists the targets.
func (t *Targets) Names() []string { return slices.Sorted(maps.Keys(t.byName)) }

// Require gives a target, or the problem that the file lacks it.
func (t *Targets) Require(name string) (sink.Target, error) {
	if target := t.byName[name]; target != nil {
		return target, nil
	}
	return nil, &model.Problem{
		Code:    "target_unconfigured",
		Message: fmt.Sprintf("the leader's file has no target %s", name),
		Fix:     "Put it under targets: in every member's file, and have each read it with `systemctl reload waldex` or SIGHUP.",
	}
}

// Of is nil if the file lacks the generation's target, or has one under that name
// that cannot have made it. The reconciler deals with both.
func (t *Targets) Of(g *raftstate.Generation) sink.Target {
	if target := t.byName[g.Target]; target != nil && target.Issued(g.Identity) {
		return target
	}
	return nil
}

// Fit is a target's. Where the file lacks the target, no field may change its kind.
func (t *Targets) Fit(name string) plan.Fit {
	target, err := t.Require(name)
	if err == nil {
		return target.Fit
	}
	return func(_, next *plan.Index) error {
		if next.Types.Changed() {
			return err
		}
		return nil
	}
}

// Differ reports whether a target's index would have to change from one plan to another.
func (t *Targets) Differ(ctx context.Context, name string, was, is *plan.Index) bool {
	target := t.byName[name]
	if target == nil {
		return len(plan.Compare(was, is)) > 0
	}
	changes, err := target.Compare(ctx, sink.Generation{Plan: was}, is)
	return err != nil || len(changes) > 0
}

// Searchable is nil if the file lacks the target, or it cannot be read back.
func (t *Targets) Searchable(name string) sink.Searchable {
	if target := t.byName[name]; target != nil {
		return target.Searchable()
	}
	return nil
}

// WriteOnly reports whether a target is known to have neither searches nor aliases.
func (t *Targets) WriteOnly(name string) bool {
	return t.byName[name] != nil && t.Searchable(name) == nil
}

// RequireSearchable is Searchable with the reason for a nil.
func (t *Targets) RequireSearchable(name string) (sink.Searchable, error) {
	if t.WriteOnly(name) {
		return nil, model.Problemf("target_is_webhook", "Name an OpenSearch or Elasticsearch target.", "target %s is a webhook, which cannot be read back", name)
	}
	_, err := t.Require(name)
	return t.Searchable(name), err
}

// Lines gives those of an index, or of each for "", with or without the write-only ones.
func (t *Targets) Lines(state *raftstate.State, index string, searchOnly bool) []raftstate.Line {
	return slices.DeleteFunc(state.Lines(index), func(line raftstate.Line) bool { return searchOnly && t.WriteOnly(line.Main.Target) })
}

// Task is one that a generation cannot go on without, and that needs its target.
func (t *Targets) Task(subject string, g *raftstate.Generation) Task {
	task := SearchTask(subject, model.Stalled).Of(g)
	if target := t.byName[g.Target]; target != nil {
		task.Code, task.Fix = target.Unreachable()
	}
	return task
}

// Generation describes a generation to its target.
func (t *Targets) Generation(state *raftstate.State, g *raftstate.Generation) sink.Generation {
	stamp := sink.Stamp{Cluster: t.term.Cluster, Nonce: g.Nonce}
	for _, name := range g.Sources {
		source := state.Sources[name]
		if source == nil {
			continue // The state is newer than g, which was dropped, and its source with it.
		}
		origin := source.Origin
		stamp.Sources = append(stamp.Sources, sink.Source{SystemID: origin.SystemID, Database: origin.Database, Slot: origin.Slot})
	}
	described := sink.Generation{
		Alias: g.Alias(), Number: g.Number, Stamp: stamp, Identity: g.Identity, Plan: g.Plan, NoTombstones: withoutTombstones(state, g),
	}
	if state.Format() >= FencedFormat {
		described.Fence = t.writer(g.ID).fence
	}
	return described
}

// withoutTombstones reports whether a generation's aliases need hide none. They must do so
// again before the first is written.
func withoutTombstones(state *raftstate.State, g *raftstate.Generation) bool {
	next := state.Line(g.Alias(), g.Target).Amendment
	return g.NoTombstones && (next == nil || next.Plan.HardDeletes || g.Phase.Role() != lifecycle.Main)
}

// DeletesSent counts a generation's deletes, so that those of others can be told from them.
func (t *Targets) DeletesSent(id model.GenerationID) *atomic.Int64 { return &t.writer(id).deletes }

func (t *Targets) writer(id model.GenerationID) *writer {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.writers[id] == nil {
		t.writers[id] = &writer{fence: sink.NewFence(epochLog{t.term, id})}
	}
	return t.writers[id]
}

// Forget frees what is kept about a generation that the log no longer has.
func (t *Targets) Forget(id model.GenerationID) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	delete(t.writers, id)
}

// epochLog is the raft log, as the fence of one generation uses it.
type epochLog struct {
	term *Term
	id   model.GenerationID
}

func (l epochLog) Begin(above uint64) (epoch uint64, err error) {
	work := l.term.State().Work[l.id]
	if work == nil {
		return 0, raftstate.ErrStale
	}
	epoch = max(above, work.WriteEpoch) + 1
	return epoch, l.term.Propose(&raftstate.BeginWriteEpoch{Generation: l.id, Epoch: epoch})
}

func (l epochLog) Confirm() error { return l.term.ConfirmLeadership() }
