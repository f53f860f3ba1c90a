package worker

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAWaitForAMutexCanBeGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Mutex
		m.Lock()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := m.LockUnless(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a held lock gives %v", err)
		}
		outcome := background(func() error { return m.LockUnless(t.Context()) })
		m.Unlock()
		if returned, err := outcome(); !returned || err != nil {
			t.Errorf("a freed lock: returned is %t, with %v", returned, err)
		}
	})
}

func TestCallersShareOnlyASuccessThatBeganAfterThem(t *testing.T) {
	down := errors.New("down")
	for name, c := range map[string]struct {
		result error
		runs   int
	}{"successes": {nil, 2}, "failures": {down, 4}} {
		synctest.Test(t, func(t *testing.T) {
			coalescer, runs := NewCoalescer(), 0
			var outcomes []func() (bool, error)
			// The last three come while the first one's run is under way.
			for range 4 {
				outcomes = append(outcomes, background(func() error {
					return coalescer.Do(t.Context(), func() error {
						runs++
						time.Sleep(time.Second)
						return c.result
					})
				}))
				time.Sleep(time.Millisecond)
			}
			time.Sleep(time.Minute)
			for i, outcome := range outcomes {
				if returned, err := outcome(); !returned || !errors.Is(err, c.result) {
					t.Errorf("%s: caller %d: returned is %t, with %v", name, i, returned, err)
				}
			}
			if runs != c.runs {
				t.Errorf("%s: %d runs, want %d", name, runs, c.runs)
			}
		})
	}
}
