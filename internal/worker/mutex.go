package worker

import (
	"context"
	"sync"
)

// Mutex is a lock that may be held across a request or a proposal. Unlike with a sync.Mutex,
// a wait for it can be given up, and lets the simulation's clock run. Its zero value is unlocked.
type Mutex struct {
	once sync.Once
	held chan struct{}
}

// LockUnless takes the lock, unless ctx ends first.
func (m *Mutex) LockUnless(ctx context.Context) error {
	m.once.Do(func() { m.held = make(chan struct{}, 1) })
	select {
	case m.held <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Lock waits for as long as it takes.
func (m *Mutex) Lock() { _ = m.LockUnless(context.Background()) }

// Unlock frees a lock that is held.
func (m *Mutex) Unlock() { <-m.held }
