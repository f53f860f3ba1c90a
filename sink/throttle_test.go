package sink

import (
	"testing"
	"time"
)

func TestBulkLanesHoldBackOnlyWhileUrgentRequestsQueue(t *testing.T) {
	var c throttle
	now, usual := time.Now(), usualPace(maxSize)
	expect := func(what string, took time.Duration, size int, slots float64) {
		t.Helper()
		for range 100 {
			c.learn(took, now)
		}
		if got := c.reduce(usual, now); got.size != size || got.slots != slots {
			t.Errorf("%s: %v requests of %d bytes, want %v of %d", what, got.slots, got.size, slots, size)
		}
	}
	expect("a distant cluster", 200*time.Millisecond, usualSize, usualSlots)
	expect("a queue", time.Second, leastThrottledSize, leastThrottledSlots)
	if got := c.reduce(usual, now.Add(2*throttleLapse)); got != usual {
		t.Errorf("with no urgent work left: %+v", got)
	}
	expect("the queue is gone", 210*time.Millisecond, usualSize, usualSlots)
}
