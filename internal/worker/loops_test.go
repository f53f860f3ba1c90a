package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// The clock in this test is synctest's.
func TestAnOutageIsRetriedNoMoreOftenForManyTasks(t *testing.T) {
	attemptsInOutage := func(tasks int) (n int64) {
		synctest.Test(t, func(t *testing.T) {
			term := &Term{Problems: NewProblems(slog.New(slog.DiscardHandler))}
			var attempts atomic.Int64
			var up atomic.Bool
			var loops sync.WaitGroup
			for i := range tasks {
				loops.Go(func() {
					term.Retry(t.Context(), Task{Subject: fmt.Sprint(i)}, func(context.Context) error {
						attempts.Add(1)
						if up.Load() {
							return nil
						}
						return errors.New("down")
					})
				})
			}
			time.Sleep(5 * time.Minute)
			attempts.Store(0)
			time.Sleep(5 * time.Minute)
			n = attempts.Load()
			up.Store(true)
			time.Sleep(2 * LastBackoff)
			if left := len(term.Problems.List()); left > 0 {
				t.Errorf("%d of %d tasks are still held up after the outage", left, tasks)
			}
			loops.Wait()
		})
		return n
	}
	if few, many := attemptsInOutage(crowd), attemptsInOutage(500); many > few*3/2 {
		t.Errorf("500 tasks made %d attempts, and %d tasks %d", many, crowd, few)
	}
}
