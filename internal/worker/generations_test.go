package worker

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/raftstate"
	"waldex/sink"
)

func (f fixture) awaitWritten() func() (returned bool, err error) {
	return background(func() error { return f.AwaitWritten(f.Context(), f.id) })
}

func TestAwaitWrittenWaitsForMarksThatADrainLeaves(t *testing.T) {
	withFixture(t, func(f fixture) {
		outcome := f.awaitWritten()
		f.propose(&raftstate.Rewrite{Generation: f.id, All: true})
		for marks := 2; marks > 0; marks-- {
			if returned, err := outcome(); returned {
				f.Fatalf("it returned %v with %d marks left", err, marks)
			}
			f.drain()
		}
		if returned, err := outcome(); !returned || err != nil {
			f.Errorf("with no mark left: returned is %t, with %v", returned, err)
		}
	})
}

func TestAwaitWrittenEndsUnderASteadyFlow(t *testing.T) {
	withFixture(t, func(f fixture) {
		outcome := f.awaitWritten()
		for range 20 {
			f.propose(&raftstate.Rewrite{Generation: f.id, All: true})
			f.drain()
		}
		if returned, err := outcome(); !returned || err != nil {
			f.Errorf("returned is %t, with %v", returned, err)
		}
	})
}

func TestAwaitWrittenFailsIfNothingWillBeWritten(t *testing.T) {
	withFixture(t, func(f fixture) {
		outcome := f.awaitWritten()
		f.operate(raftstate.Pause)
		if _, err := outcome(); !IsBlocked(err) || !strings.Contains(err.Error(), "paused") {
			f.Errorf("a pause gives %v", err)
		}
		f.operate(raftstate.Resume)
		outcome = f.awaitWritten()
		f.propose(&raftstate.Progress{Generation: f.id, Step: raftstate.Replace})
		if _, err := outcome(); !errors.Is(err, raftstate.ErrStale) {
			f.Errorf("the loss of the index gives %v", err)
		}
	})
}

func TestRewriteKeepsEntriesSmall(t *testing.T) {
	withFixture(t, func(f fixture) {
		addresses := make([]sink.Address, 2*MarksPerEntry+1)
		for i := range addresses {
			addresses[i].ID = model.DocumentID(fmt.Sprint(i))
		}
		before := f.State().Applied
		f.must(f.Rewrite(f.id, addresses))
		state := f.State()
		if entries, marks := state.Applied-before, state.Work[f.id].Lanes[model.Bulk].Open.Marks; entries != 3 || marks != int64(len(addresses)) {
			f.Errorf("%d addresses became %d marks in %d entries", len(addresses), marks, entries)
		}
	})
}

func TestFindLinesSuggestsAnIndex(t *testing.T) {
	withFixture(t, func(f fixture) {
		if _, err := FindLines(f.State(), "productz"); !errors.Is(err, ErrUnknown) || !strings.Contains(err.Error(), "products") {
			f.Errorf("got %v", err)
		}
	})
}

func TestAGenerationHasOneFenceWhoseEpochsRise(t *testing.T) {
	withFixture(t, func(f fixture) {
		targets := NewTargets(f.Term, nil)
		first, second := targets.Generation(f.State(), f.generation()), targets.Generation(f.State(), f.generation())
		if first.Fence == nil || first.Fence != second.Fence {
			f.Errorf("the fences are %p and %p", first.Fence, second.Fence)
		}
		// An index can be ahead of the log, as after a restore, or behind it.
		for _, c := range []struct{ inIndex, want uint64 }{{0, 1}, {7, 8}, {2, 9}} {
			if epoch, err := (epochLog{f.Term, f.id}).Begin(c.inIndex); epoch != c.want || err != nil {
				f.Errorf("with epoch %d in the index, the next is %d (%v), want %d", c.inIndex, epoch, err, c.want)
			}
		}
	})
}
