package sink

import (
	"context"
	"slices"
	"sync"
	"time"

	"waldex/internal/model"
)

// lanes are the fixed shares.
var lanes = [model.Lanes]struct {
	// slots is the part of a generation's slots that the lane can always have.
	slots float64
	// memory is the bytes of unfinished requests, split among busy generations.
	memory      int
	requestSize int
}{
	model.Urgent: {slots: 0.25, memory: 2 << 20, requestSize: 64 << 10},
	model.Live:   {slots: 0.5, memory: 8 << 20, requestSize: 1 << 20},
	model.Bulk:   {slots: 0.25, memory: 16 << 20, requestSize: maxSize},
}

// flow admits the requests of one generation. A request holds memory from when
// it is full until it is done, and a slot only while it is on the wire. Slots and
// pace are the generation's own, so one that is stuck holds up no other.
type flow struct {
	writer *Writer

	mu       sync.Mutex
	pace     pace
	lanes    [model.Lanes]laneUse
	setbacks map[*delivery]setback
}

type laneUse struct {
	requests, bytes, slots int
	waiting                []*waiter
}

type waiter struct {
	// take runs under the flow's mutex, and reports whether it got what it waits for.
	take  func() bool
	taken chan struct{}
}

// await returns nil if and only if take has succeeded.
func (f *flow) await(ctx context.Context, lane model.Lane, take func() bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w, use := &waiter{take: take, taken: make(chan struct{})}, &f.lanes[lane]
	f.update(func() { use.waiting = append(use.waiting, w) })
	select {
	case <-w.taken:
		return nil
	case <-ctx.Done():
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	at := slices.Index(use.waiting, w)
	if at < 0 {
		return nil
	}
	use.waiting = slices.Delete(use.waiting, at, at+1)
	return ctx.Err()
}

// update makes a change and then serves those who wait, the urgent lane first.
func (f *flow) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	for lane := range f.lanes {
		f.lanes[lane].waiting = slices.DeleteFunc(f.lanes[lane].waiting, func(w *waiter) bool {
			if !w.take() {
				return false
			}
			close(w.taken)
			return true
		})
	}
}

func (f *flow) memory(lane model.Lane) int {
	return lanes[lane].memory / int(max(f.writer.busy[lane].Load(), 1))
}

func (f *flow) paceOf(lane model.Lane) pace {
	if lane == model.Bulk {
		return f.writer.throttle.reduce(f.pace, time.Now())
	}
	return f.pace
}

func (f *flow) requestSize(lane model.Lane) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return min(f.paceOf(lane).size, lanes[lane].requestSize, max(f.memory(lane)/2, 4*minSize))
}

// spread is the most requests that a small batch is cut into. An overloaded
// cluster gets fewer, and urgent work is sure of only one slot.
func (f *flow) spread(lane model.Lane) int {
	if lane == model.Urgent {
		return 1
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return min(int(f.paceOf(lane).slots), usualSlots)
}

// hold waits for room for a request. A lane always has room for one, and keeps
// one more ready than can be on the wire.
func (f *flow) hold(ctx context.Context, lane model.Lane, size int) error {
	use := &f.lanes[lane]
	return f.await(ctx, lane, func() bool {
		if use.requests > int(f.pace.slots) || use.bytes >= f.memory(lane) {
			return false
		}
		if use.requests++; use.requests == 1 {
			f.writer.busy[lane].Add(1)
		}
		use.bytes += size
		return true
	})
}

func (f *flow) release(lane model.Lane, size int, d *delivery) {
	use := &f.lanes[lane]
	f.update(func() {
		if use.requests--; use.requests == 0 {
			f.writer.busy[lane].Add(-1)
		}
		use.bytes -= size
		delete(f.setbacks, d)
	})
}

// enter waits for a slot. A lane gets its share at once, even while others have
// borrowed it; the excess goes as their requests end.
func (f *flow) enter(ctx context.Context, lane model.Lane, d *delivery) error {
	use := &f.lanes[lane]
	return f.await(ctx, lane, func() bool {
		inUse := f.lanes[model.Urgent].slots + f.lanes[model.Live].slots + f.lanes[model.Bulk].slots
		slots := f.paceOf(lane).slots
		if use.slots >= max(int(slots*lanes[lane].slots), 1) && inUse >= int(slots) {
			return false
		}
		use.slots++
		if _, has := f.setbacks[d]; !has {
			f.setbacks[d] = setback{cause: f.writer.slow, since: time.Now()}
		}
		return true
	})
}

func (f *flow) leave(lane model.Lane, o outcome) {
	if lane == model.Urgent && o.cause == nil {
		f.writer.throttle.learn(time.Since(o.start), time.Now())
	}
	f.update(func() {
		f.lanes[lane].slots--
		f.pace.learn(o, time.Now())
	})
}

func (f *flow) keepBelow(size int) { f.update(func() { f.pace.keepBelow(size) }) }

// setback is why a delivery is not done, and since when it has been under way.
type setback struct {
	cause *Failure
	since time.Time
}

// report notes why a delivery must try again, or with nil that it got on.
func (f *flow) report(d *delivery, cause *Failure) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if cause == nil {
		delete(f.setbacks, d)
	} else {
		f.setbacks[d] = setback{cause: cause, since: f.setbacks[d].since}
	}
}

// worst gives, of the failures that have outlasted their grace, the one with the least.
func (f *flow) worst() (worst *Failure) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.setbacks {
		if s.cause.Problem != nil && time.Since(s.since) >= s.cause.Grace && (worst == nil || s.cause.Grace < worst.Grace) {
			worst = s.cause
		}
	}
	return worst
}
