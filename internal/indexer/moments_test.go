package indexer

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// clockwork is a log with one generation's moments, and a database whose clock is off by skew.
type clockwork struct {
	worker.Log
	Sources
	skew, streamLag time.Duration

	mutex sync.Mutex
	state raftstate.State
	// changed is for the index's topic, of which now() is no part.
	changed chan struct{}
	moments []time.Time
	// late is the most by which a moment was missed.
	late   time.Duration
	fences int
}

func (c *clockwork) State() *raftstate.State {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	state, work := c.state, &raftstate.Work{}
	if len(c.moments) > 0 {
		work.Due = model.MomentOf(c.moments[0])
	}
	state.Work = map[model.GenerationID]*raftstate.Work{1: work}
	return &state
}

func (c *clockwork) Changed(raftstate.Topic) <-chan struct{} {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.changed
}

// Append takes every entry for a Lapse.
func (c *clockwork) Append([]byte) func() error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for len(c.moments) > 0 && model.MomentOf(c.moments[0]).Reached(c.state.Now(model.DefaultSource)) {
		c.late, c.moments = max(c.late, time.Since(c.moments[0])+c.skew), c.moments[1:]
	}
	return func() error { return nil }
}

func (c *clockwork) Clock(string) model.Moment {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return model.MomentOf(time.Now().Add(c.skew))
}

func (c *clockwork) Fence(_ context.Context, source string) error {
	commit := model.Commit{XID: 1, Time: c.Clock(source).Time()}
	time.Sleep(c.streamLag)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.fences++
	c.state.Sources = map[string]*raftstate.Source{model.DefaultSource: {Commit: commit}}
	return nil
}

// schedule puts moments, counted from the database's present, before the others.
func (c *clockwork) schedule(count int, apart time.Duration) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	var moments []time.Time
	for i := range count {
		moments = append(moments, time.Now().Add(c.skew+time.Duration(i+1)*apart))
	}
	c.moments = append(moments, c.moments...)
	close(c.changed)
	c.changed = make(chan struct{})
}

func (c *clockwork) require(t *testing.T, after time.Duration, left, mostFences int) {
	t.Helper()
	time.Sleep(after)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if len(c.moments) != left || c.fences > mostFences || c.late > time.Second+2*c.streamLag {
		t.Errorf("with a skew of %v, %d moments are left after %d fences, and one was %v late", c.skew, len(c.moments), c.fences, c.late)
	}
	c.fences = 0
}

// servingState has one generation, which may be written.
func servingState(t *testing.T) raftstate.State {
	table := &plan.Table{ID: model.TableID{Source: model.DefaultSource, OID: 1}}
	index := &plan.Index{Name: "posts", Edges: []plan.Edge{{Table: table.ID}}, Key: table.Key(), ByID: table.Key(), Root: &plan.Node{}, Timed: true}
	define := &raftstate.Define{First: []raftstate.Planned{{Definition: &plan.Definition{}, Plan: index}}, Tables: []*plan.Table{table}}
	store := raftstate.New(slog.New(slog.DiscardHandler))
	if err := store.Open(t.TempDir()); err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	if refusal, failure := store.Apply(1, raftstate.EncodeIn(raftstate.Format, define, time.Now())); refusal != nil || failure != nil {
		t.Fatal(refusal, failure)
	}
	g := store.State().Generation(1)
	g.Phase, g.Identity = lifecycle.Serving, "made"
	return *store.State()
}

func TestMomentsAreMetOnTheDatabasesClockWithFewFences(t *testing.T) {
	state := servingState(t)
	for _, off := range [][2]time.Duration{{0, 0}, {time.Hour, time.Millisecond}, {-time.Hour, time.Millisecond}, {0, time.Second}} {
		synctest.Test(t, func(t *testing.T) {
			c := &clockwork{skew: off[0], streamLag: off[1], state: state, changed: make(chan struct{})}
			x := &Indexer{term: &worker.Term{Log: c, Problems: worker.NewProblems(slog.New(slog.DiscardHandler))}, sources: c}
			g := state.Generation(1)
			defer worker.Start(t.Context(), func(ctx context.Context) { x.keepTime(ctx, worker.RevisionOf(g), g) })()

			c.require(t, time.Hour, 0, 0)
			c.schedule(1, 24*time.Hour)
			c.require(t, 61*time.Minute, 1, 0)
			c.schedule(3, 7*time.Second)
			c.require(t, 25*time.Second, 1, 3)
			c.schedule(10_000, time.Millisecond)
			c.require(t, 14*time.Second, 1, 42)
			c.require(t, 23*time.Hour, 0, 1)

			// The database's clock is set forward to a moment, and nothing commits.
			c.schedule(1, 5*time.Minute)
			c.require(t, 5*time.Second, 1, 0)
			c.mutex.Lock()
			c.skew += 5*time.Minute - 5*time.Second
			c.mutex.Unlock()
			c.require(t, 3*time.Second, 0, 1)
		})
	}
}
