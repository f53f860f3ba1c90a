package worker

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"waldex/internal/model"
	"waldex/raftstate"
)

// Start runs a loop in the background. stop ends it and waits for it.
func Start(parent context.Context, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(parent)
	var done sync.WaitGroup
	done.Go(func() { run(ctx) })
	return func() {
		cancel()
		done.Wait()
	}
}

// Sleep reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

const (
	FirstBackoff = 50 * time.Millisecond
	// LastBackoff is short since `wait` is told of a problem, or of its end, by
	// the next attempt.
	LastBackoff = 2 * time.Second
)

// Retry makes attempts until one succeeds or ctx ends. Meanwhile status shows the last failure.
func (t *Term) Retry(ctx context.Context, task Task, attempt func(context.Context) error) {
	defer t.Problems.Clear(task)
	for backoff := FirstBackoff; ; backoff = min(2*backoff, LastBackoff) {
		began := time.Now()
		err := attempt(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		if time.Since(began) > 2*LastBackoff {
			backoff = FirstBackoff
		}
		if !errors.Is(err, raftstate.ErrStale) && !errors.Is(err, model.ErrNotLeader) {
			t.Problems.Fail(task, began, err)
		}
		if !t.backOff(ctx, backoff/2+rand.N(backoff/2)) {
			return
		}
	}
}

// crowd is how many tasks may be failing before their pauses grow with their number.
const crowd = 20

// backOff pauses between two attempts. In an outage every index fails, and together they must ask
// no more of the server than a few would. The first to get through ends the others' longer pause.
func (t *Term) backOff(ctx context.Context, pause time.Duration) bool {
	failing, ended := t.Problems.count()
	if !Sleep(ctx, pause) {
		return false
	}
	if failing > crowd {
		select {
		case <-time.After(pause * time.Duration(failing-crowd) / crowd):
		case <-ended:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// Coalescer runs a check that many ask for. Each caller gets the result of a run that
// began after its call, and those that waited together share one.
type Coalescer struct {
	turn  chan struct{}
	began time.Time
}

// NewCoalescer has had no run yet.
func NewCoalescer() *Coalescer { return &Coalescer{turn: make(chan struct{}, 1)} }

// Do returns after its own run, or after one that succeeded meanwhile.
func (c *Coalescer) Do(ctx context.Context, run func() error) error {
	asked := time.Now()
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if c.began.After(asked) {
		return nil
	}
	began := time.Now()
	err := run()
	if err == nil {
		c.began = began
	}
	return err
}
