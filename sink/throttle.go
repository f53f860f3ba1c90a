package sink

import (
	"sync"
	"time"
)

const (
	// queueAllowance is how long an urgent request may wait behind others in the cluster.
	queueAllowance = 50 * time.Millisecond
	// throttleLapse is how long after the last urgent request the bulk lanes still hold back.
	throttleLapse = 10 * time.Second
	// The bulk lanes keep at least this much, so that they never starve.
	leastShare, leastThrottledSize, leastThrottledSlots = 1.0 / 16, 64 << 10, 2
)

// throttle shrinks the bulk lanes of all generations on a cluster while urgent requests
// are slow. A slot of its own does not help an urgent request that then queues behind
// large ones for the cluster's write threads.
type throttle struct {
	mu    sync.Mutex
	share float64
	// quickest stands for the time of a request that does not queue.
	quickest time.Duration
	last     time.Time
}

// learn takes in how long an urgent request took.
func (t *throttle) learn(took time.Duration, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.Sub(t.last) > throttleLapse {
		t.share, t.quickest = 1, took
	}
	if t.last, t.quickest = now, min(t.quickest, took); took > 2*t.quickest+queueAllowance {
		t.share = max(t.share*0.6, leastShare)
	} else {
		t.share = min(t.share+0.01, 1)
	}
}

// reduce gives what a bulk lane may use of a pace.
func (t *throttle) reduce(p pace, now time.Time) pace {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.Sub(t.last) <= throttleLapse {
		p.size = max(int(float64(p.size)*t.share), min(p.size, leastThrottledSize))
		p.slots = max(p.slots*t.share, min(p.slots, leastThrottledSlots))
	}
	return p
}
