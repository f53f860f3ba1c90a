package sink

import (
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"waldex/internal/model"
)

const (
	firstBackoff = 50 * time.Millisecond
	maxBackoff   = 5 * time.Second
	// rejectAfter is how long RetryThenReject lets a document hold up the others.
	rejectAfter = 10 * time.Second
)

// delivery sees one buffer through, in as many attempts and pieces as it takes.
type delivery struct {
	batch   *Batch
	buffer  *buffer
	began   time.Time
	backoff time.Duration
	// failed is set once an attempt has failed as a whole. net/http may then still
	// be reading the buffer, so it is not used again.
	failed bool
	// unknown is set once an attempt has had an unknown outcome.
	unknown bool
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

// verdict is what is left to do after an attempt.
type verdict struct {
	// again are to be sent once more: at once if cause is nil.
	again []Item
	cause *Failure
	// removed are the removals that were acknowledged.
	removed   []Item
	conflicts int
	// err ends the batch.
	err error
}

// deliver returns when each item is done or rejected.
func (d *delivery) deliver(items []Item) error {
	flow := d.batch.flow
	for n := len(items); len(items) > 0; n = fitting(items, flow.requestSize(d.batch.lane)) {
		v := d.attempt(items[:n])
		if v.cause != nil && (v.cause.Remedy == Split || v.cause.Remedy == Shrink) && v.err == nil {
			v = verdict{err: d.split(v.again, v.cause)}
		}
		if v.err != nil {
			return v.err
		}
		if len(v.again) < n {
			d.backoff = 0
		}
		if items = items[n:]; len(v.again) > 0 {
			items = slices.Concat(items, v.again)
		}
		if flow.report(d, v.cause); v.cause == nil {
			continue
		}
		if err := d.pause(v.cause.After); err != nil {
			return err
		}
	}
	return nil
}

// fitting counts the first items that make a request of the size: one at least.
func fitting(items []Item, size int) int {
	for n, item := range items {
		if size -= item.end - item.start; size <= 0 {
			return n + 1
		}
	}
	return len(items)
}

func (d *delivery) pause(least time.Duration) error {
	d.backoff = min(max(2*d.backoff, firstBackoff), maxBackoff)
	select {
	case <-time.After(max(least, d.backoff/2+rand.N(d.backoff/2))):
		return nil
	case <-d.batch.ctx.Done():
		return d.batch.ctx.Err()
	}
}

// attempt sends items in one of the flow's slots, and has the pace learn from the outcome.
func (d *delivery) attempt(items []Item) verdict {
	b := d.batch
	if err := b.flow.enter(b.ctx, b.lane, d); err != nil {
		return verdict{err: err}
	}
	start, size := time.Now(), sizeOf(items)
	v := d.send(items)
	b.flow.leave(b.lane, outcome{start: start, size: size, cause: v.cause})
	if b.Observe != nil {
		b.Observe(Attempt{Bytes: size, Took: time.Since(start), Conflicts: v.conflicts, Failed: v.cause != nil, Throttled: v.cause != nil && v.cause.Throttled})
	}
	return v
}

// send takes items past the generation's fence, and to the target.
func (d *delivery) send(items []Item) verdict {
	b := d.batch
	f, err := b.admit(items)
	if err != nil {
		// Only the target's errors pass. The log's and the fence's own last for the batch.
		if failure, is := errors.AsType[*Failure](err); is && !errors.Is(err, ErrIndexMissing) {
			return verdict{again: items, cause: failure}
		}
		return verdict{err: err}
	}
	var reply Reply
	if len(f.items) > 0 {
		reply = b.writer.sender.Send(b.ctx, Request{
			Generation: b.gen, Items: f.items, Epoch: f.epoch, Repeat: d.failed, InDoubt: d.unknown || f.provisional, buffer: d.buffer,
		})
	}
	d.failed, d.unknown = d.failed || reply.Failure != nil, d.unknown || reply.Unknown
	b.conflict(slices.Concat(f.overtaken, reply.Conflicts))
	v := d.judge(f.items, reply)
	if b.fence == nil {
		return v
	}
	b.fence.land(f, v.removed, reply.Unknown)
	if f.provisional {
		b.doubt(v.removed)
	}
	if errors.Is(v.err, ErrIndexMissing) && b.fence.missed(f) {
		v.cause, v.err = nil, nil // the epoch ended while the request was under way
	}
	return v
}

// judge is the retry policy: it applies the remedy of each item's failure.
func (d *delivery) judge(items []Item, reply Reply) verdict {
	v := verdict{conflicts: len(reply.Conflicts)}
	for i, it := range items {
		failure := reply.Failure
		if failure == nil && len(reply.Items) > 0 {
			failure = reply.Items[i]
		}
		switch {
		case failure == nil:
			if it.Action != model.Write {
				v.removed = append(v.removed, it)
			}
		case failure.Remedy == Reject:
			d.batch.reject(it, failure.Reason, false)
		case failure.Remedy == RejectForNow || failure.Remedy == RetryThenReject && d.outOfPatience(items):
			d.batch.reject(it, failure.Reason, true)
		default:
			v.again = append(v.again, it)
			if failure.Remedy == Stop {
				v.err = failure.Err
			} else if failure.Remedy != Resend && (v.cause == nil || failure.Throttled) {
				v.cause = failure
			}
		}
	}
	return v
}

// outOfPatience is never true of a build of which nothing passes: that had better wait.
func (d *delivery) outOfPatience(items []Item) bool {
	return time.Since(d.began) > rejectAfter && (d.batch.lane != model.Bulk || len(items) < len(d.buffer.items))
}

// split halves a request that was refused as a whole, down to the document at fault.
func (d *delivery) split(items []Item, cause *Failure) error {
	if len(items) == 1 {
		d.batch.reject(items[0], cause.Reason, false)
		return nil
	}
	if cause.Remedy == Shrink {
		d.batch.flow.keepBelow(sizeOf(items))
	}
	half := len(items) / 2
	if err := d.deliver(items[:half]); err != nil {
		return err
	}
	return d.deliver(items[half:])
}

func sizeOf(items []Item) (size int) {
	for _, item := range items {
		size += item.end - item.start
	}
	return size
}

// bodyOf copies only where the items are not adjacent.
func (r *buffer) bodyOf(items []Item) []byte {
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
