package worker

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"waldex/raftstate"
)

func TestAwaitWakesOnlyForItsTopic(t *testing.T) {
	withFixture(t, func(f fixture) {
		looks := 0
		outcome := background(func() error {
			_, err := f.Await(f.Context(), raftstate.Structure, func(s *raftstate.State) bool {
				looks++
				return s.Generation(f.id).Paused
			})
			return err
		})
		f.drain()
		if returned, _ := outcome(); returned || looks != 1 {
			f.Errorf("after the progress of a lane: returned is %t, after %d looks", returned, looks)
		}
		f.operate(raftstate.Pause)
		if returned, err := outcome(); !returned || err != nil {
			f.Errorf("after the pause: returned is %t, with %v", returned, err)
		}
	})
}

func TestUntilSaysWhyItEnded(t *testing.T) {
	withFixture(t, func(f fixture) {
		paused := func(s *raftstate.State) bool { return s.Generation(f.id).Paused }
		stopped, stop := f.Until(f.Context(), raftstate.Structure, paused)
		stop()
		ended, stop := f.Until(f.Context(), raftstate.Structure, paused)
		defer stop()
		f.operate(raftstate.Pause)
		if !errors.Is(context.Cause(stopped), context.Canceled) || !errors.Is(context.Cause(ended), raftstate.ErrStale) {
			f.Errorf("the causes are %v and %v", context.Cause(stopped), context.Cause(ended))
		}
	})
}

func TestSuperviseEndsARunBeforeItStartsTheNext(t *testing.T) {
	withFixture(t, func(f fixture) {
		events := make(chan string, 10)
		wanted := func(s *raftstate.State) []string {
			if s.Generation(f.id).Paused {
				return []string{"paused"}
			}
			return []string{"running"}
		}
		stop := Start(f.Context(), func(ctx context.Context) {
			Supervise(ctx, f.Term, wanted, func(ctx context.Context, key string) {
				events <- "start " + key
				<-ctx.Done()
				time.Sleep(time.Second)
				events <- "end " + key
			})
		})
		synctest.Wait()
		f.operate(raftstate.Resume) // which changes no key
		f.operate(raftstate.Pause)
		time.Sleep(time.Minute)
		stop()
		close(events)
		var got []string
		for event := range events {
			got = append(got, event)
		}
		if want := []string{"start running", "end running", "start paused", "end paused"}; !slices.Equal(got, want) {
			f.Errorf("got %q, want %q", got, want)
		}
	})
}
