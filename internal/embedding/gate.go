package embedding

import (
	"context"
	"sync"
	"time"
)

const (
	// BulkCalls is how many calls of builds run side by side. Live calls have liveCalls more.
	BulkCalls = 8
	liveCalls = 2
	// liveInARow keeps a steady flow of changes from taking every call that a rate allows.
	liveInARow = 4
)

// gate lets calls start: live ones first, evenly under a rate, and none during a pause.
type gate struct {
	interval time.Duration

	mutex   sync.Mutex
	next    time.Time
	running int
	// live and bulk count the calls that wait, and overtaken the live ones that have passed a bulk one.
	live, bulk, overtaken int
	// changed is closed, and replaced, when a waiting call may have got its turn.
	changed chan struct{}
}

func (g *gate) enter(ctx context.Context, live bool) error {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	waiting := &g.bulk
	if live {
		waiting = &g.live
	}
	*waiting++
	defer func() {
		*waiting--
		g.wake()
	}()
	for ctx.Err() == nil {
		var due <-chan time.Time
		if wait := time.Until(g.next); wait > 0 {
			due = time.After(wait)
		} else if g.admits(live) {
			g.running, g.next = g.running+1, time.Now().Add(g.interval)
			if g.overtaken++; !live || g.bulk == 0 {
				g.overtaken = 0
			}
			return nil
		}
		changed := g.changed
		g.mutex.Unlock()
		select {
		case <-due:
		case <-changed:
		case <-ctx.Done():
		}
		g.mutex.Lock()
	}
	return ctx.Err()
}

func (g *gate) admits(live bool) bool {
	bulkGoes := g.bulk > 0 && g.running < BulkCalls && (g.live == 0 || g.overtaken >= liveInARow)
	if live {
		return !bulkGoes && g.running < BulkCalls+liveCalls
	}
	return bulkGoes
}

// leave ends a call, after which the server may have asked for a pause.
func (g *gate) leave(pause time.Duration) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.running--
	if until := time.Now().Add(pause); until.After(g.next) {
		g.next = until
	}
	g.wake()
}

func (g *gate) wake() {
	close(g.changed)
	g.changed = make(chan struct{})
}
