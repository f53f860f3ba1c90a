package sink

import (
	"time"
)

// The bounds of a pace. Slow answers alone never take it below the usual values,
// since a distant cluster is slow at any pace.
const (
	minSize, usualSize, maxSize    = 16 << 10, 512 << 10, 2 << 20
	minSlots, usualSlots, maxSlots = 1, 3, 12
	// maxItems bounds a request of very small documents, and so its reply.
	maxItems = 5000
	// leastSpread is the fewest documents that are worth a request, and its fsyncs, of their own.
	leastSpread = 50

	// Between these, enough is in flight to keep the cluster busy, and so little
	// that a live request spends no long time in the cluster's own queue.
	fastAnswer = 400 * time.Millisecond
	slowAnswer = time.Second
)

// pace is how large requests are and how many run at once.
type pace struct {
	size  int
	slots float64
	// ceiling is the most that size may be, which a 413 lowers.
	ceiling int
	// cutAt is when it last slowed down. Requests that began before say nothing new.
	cutAt time.Time
}

func usualPace(ceiling int) pace { return pace{size: usualSize, slots: usualSlots, ceiling: ceiling} }

// outcome is how an attempt went. Its cause is nil if nothing is to be sent again.
type outcome struct {
	start time.Time
	size  int
	cause *Failure
}

func (p *pace) learn(o outcome, now time.Time) {
	took := now.Sub(o.start)
	switch {
	case o.start.Before(p.cutAt):
	case o.cause != nil && o.cause.Remedy == SlowDown:
		p.size, p.slots, p.cutAt = max(p.size/2, minSize), max(p.slots/2, minSlots), now
	case o.cause != nil:
	case took > slowAnswer && (p.size > usualSize || p.slots > usualSlots):
		p.size = max(p.size*3/4, min(p.size, usualSize))
		p.slots = max(p.slots*3/4, min(p.slots, usualSlots))
		p.cutAt = now
	case took < fastAnswer && o.size >= p.size/2:
		p.grow(maxSize, maxSlots)
	default:
		// A small or slow request shows only that the strain is over.
		p.grow(usualSize, usualSlots)
	}
}

func (p *pace) grow(size int, slots float64) {
	p.size = min(max(p.size, min(p.size+p.size/8, size)), p.ceiling)
	p.slots = max(p.slots, min(p.slots+0.5/p.slots, slots))
}

// keepBelow heeds the refusal of a request as too large.
func (p *pace) keepBelow(size int) {
	p.ceiling = min(p.ceiling, max(size/2, minSize))
	p.size = min(p.size, p.ceiling)
}
