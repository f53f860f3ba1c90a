package sink

import (
	"errors"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	firstBackoff = 50 * time.Millisecond
	maxBackoff   = 5 * time.Second
)

// delivery sees one request through, in as many attempts and pieces as it takes.
type delivery struct {
	batch   *Batch
	request *request
	began   time.Time
	backoff time.Duration
	// failed is set once an attempt got no proper reply. net/http may then still
	// be reading the body, so it is not used again.
	failed bool
	// conflicts counts the version conflicts of the attempt under way.
	conflicts int
}

// Attempt is how one request went.
type Attempt struct {
	Bytes int
	Took  time.Duration
	// Conflicts counts the documents that were there at their version or a later one.
	Conflicts int
	// Failed is set if any of it must be sent again, and Throttled if that is for a 429.
	Failed, Throttled bool
}

// deliver returns when each item is done or rejected.
func (d *delivery) deliver(items []item) error {
	for n := len(items); len(items) > 0; n = fitting(items, d.batch.flow.requestSize(d.batch.lane)) {
		again, cause, err := d.batch.courier.attempt(d, items[:n])
		if err != nil {
			return err
		}
		if len(again) < n {
			d.backoff = 0
		}
		if items = items[n:]; len(again) == 0 {
			d.batch.flow.report(d, nil)
			continue
		}
		items = slices.Concat(items, again)
		d.batch.flow.report(d, cause)
		if cause == nil {
			continue
		}
		if err := d.pause(cause); err != nil {
			return err
		}
	}
	return nil
}

// fitting counts the first items that make a request of the size: one at least.
func fitting(items []item, size int) int {
	for n, item := range items {
		if size -= item.end - item.start; size <= 0 {
			return n + 1
		}
	}
	return len(items)
}

func (d *delivery) pause(cause error) error {
	d.backoff = min(max(2*d.backoff, firstBackoff), maxBackoff)
	pause := d.backoff/2 + rand.N(d.backoff/2)
	if failure, ok := errors.AsType[*undelivered](cause); ok {
		pause = max(pause, failure.retryAfter)
	}
	select {
	case <-time.After(pause):
		return nil
	case <-d.batch.ctx.Done():
		return d.batch.ctx.Err()
	}
}

// onWire runs a request of so many bytes in one of the flow's slots, and has the
// pace learn from what it returns. It fails only if the batch ends first.
func (d *delivery) onWire(size int, send func() (cause error)) error {
	b := d.batch
	if err := b.flow.enter(b.ctx, b.lane, d); err != nil {
		return err
	}
	start := time.Now()
	cause := send()
	b.flow.leave(b.lane, outcome{start: start, size: size, cause: cause})
	if b.Observe != nil {
		r, refused := errors.AsType[*refusal](cause)
		b.Observe(Attempt{Bytes: size, Took: time.Since(start), Conflicts: d.conflicts, Failed: cause != nil, Throttled: refused && r.overloaded()})
	}
	d.conflicts = 0
	return nil
}

// isolate halves a request that was refused as a whole, down to the document at
// fault, which is rejected for the reason.
func (d *delivery) isolate(items []item, reason string) error {
	if len(items) == 1 {
		d.batch.reject(items[0], reason, false)
		return nil
	}
	half := len(items) / 2
	if err := d.deliver(items[:half]); err != nil {
		return err
	}
	return d.deliver(items[half:])
}

func sizeOf(items []item) (size int) {
	for _, item := range items {
		size += item.end - item.start
	}
	return size
}

// bodyOf copies only where the items are not adjacent.
func (r *request) bodyOf(items []item) []byte {
	size, adjacent := 0, true
	for _, item := range items {
		adjacent = adjacent && item.start == items[0].start+size
		size += item.end - item.start
	}
	if adjacent {
		return r.body[items[0].start:][:size]
	}
	body := make([]byte, 0, size)
	for _, item := range items {
		body = append(body, r.body[item.start:item.end]...)
	}
	return body
}
