package sink

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"waldex/internal/model"
)

// Batch writes documents to one generation at one version. It is for one
// goroutine, and any number of batches may run at once.
type Batch struct {
	// Observe, if it is set before the first Add, is told of each attempt at a request.
	Observe func(Attempt)
	// GiveUp, if it is set, says whether the old copy goes of a document that an ingest
	// pipeline has failed on. That of any other reject always does.
	GiveUp func(model.DocumentID) bool
	// KeepOld is for a caller that records no rejects. Their old copies all stay.
	KeepOld bool

	ctx     context.Context
	stop    context.CancelFunc
	writer  *Writer
	gen     Generation
	flow    *flow
	lane    model.Lane
	version model.Version
	// fence is nil unless the target needs one.
	fence *Fence

	// filling is the request that Add appends to, until it has fullAt bytes or mostItems.
	filling   *buffer
	fullAt    int
	mostItems int
	encoder   Encoder
	// added counts the documents to write.
	added int
	// unbuilt are the caller's own rejects, whose old copies are withdrawn.
	unbuilt []model.Reject
	sending sync.WaitGroup

	mu      sync.Mutex
	rejects []model.Reject
	// undeleted are the withdrawals that the target refused.
	undeleted []model.Reject
	// refused counts the rejects among the documents to write.
	refused     int
	provisional []Address
	conflicts   []model.DocumentID
	err         error
}

// NewBatch starts a batch, which must end with Flush. It retries until ctx ends,
// so ctx is what limits the age of the state that is written.
func (w *Writer) NewBatch(ctx context.Context, gen Generation, lane model.Lane, version model.Version) *Batch {
	ctx, stop := context.WithCancel(ctx)
	b := &Batch{gen: gen, ctx: ctx, stop: stop, writer: w, flow: w.flow(gen), lane: lane, version: version, mostItems: maxItems}
	if gen.Fence != nil && w.fencer != nil {
		b.fence = gen.Fence
		b.fence.open(version)
	}
	return b
}

// Expect says about how many documents will be added, so that they can be spread
// over several requests. A shard works through one request on one thread, and a
// lane that sent no more than one at a time could not outrun that thread.
func (b *Batch) Expect(documents int) {
	if requests := min(documents/leastSpread, b.flow.spread(b.lane)); requests > 1 {
		b.mostItems = min((documents+requests-1)/requests, maxItems)
	}
}

// Add takes a copy of a document. A full request is sent in the background, and
// Add blocks while the lane has no room for it. Its errors are those of Flush.
func (b *Batch) Add(doc model.Document) error {
	if err := b.ctx.Err(); err != nil {
		return b.fail(err)
	}
	switch doc.Action {
	case model.Skip:
		return nil
	case model.Withdraw:
		if doc.Reject != "" {
			b.unbuilt = append(b.unbuilt, model.Reject{ID: doc.ID, Routing: doc.Routing, Version: b.version, Reason: doc.Reject})
		}
		if b.gen.Fence == nil {
			return nil // a late write could undo it
		}
	case model.Write:
		b.added++
	case model.Query:
		return b.fail(fmt.Errorf("a document for %s reached the sink before its query ran", b.gen.Name()))
	}
	it := Item{Address: Address{doc.ID, doc.Routing}, Action: doc.Action, Version: b.version}
	if doc.Action == model.Vacate || doc.Action == model.Withdraw {
		it.Version-- // which leaves room for a write of the same id at the batch's version
	}
	it.Deletes = doc.Action == model.Withdraw || doc.Action != model.Write && b.gen.Plan.HardDeletes
	if reason := cmp.Or(unaddressable(doc), b.writer.sender.RefuseID(doc.ID)); reason != "" {
		if doc.Action == model.Write { // and no index holds such a document to remove
			b.reject(it, reason, false)
		}
		return nil
	}
	var members []byte
	if doc.Action == model.Write {
		body := bytes.TrimSpace(doc.Body)
		if len(body) < 2 || body[0] != '{' || body[len(body)-1] != '}' {
			b.reject(it, "the document is not a JSON object", false)
			return nil
		}
		members = bytes.TrimSpace(body[1 : len(body)-1])
	}
	b.encode(it, members)
	if len(b.filling.body) >= b.fullAt || len(b.filling.items) >= b.mostItems {
		return b.dispatch()
	}
	return nil
}

func unaddressable(doc model.Document) (reason string) {
	switch _, unnamed := doc.ID.Unnamed(); {
	case unnamed || doc.ID == "":
		return "the id is NULL or empty"
	case !utf8.ValidString(string(doc.ID)) || !utf8.ValidString(doc.Routing):
		return "the id or the routing is not UTF-8"
	}
	return ""
}

func (b *Batch) encode(it Item, members []byte) {
	if b.filling == nil {
		b.filling, b.fullAt = newBuffer(b.lane), b.flow.requestSize(b.lane)
		b.encoder = b.writer.sender.Encoder(b.gen)
	}
	r, start := b.filling, len(b.filling.body)
	r.body = b.encoder(r.body, it, members)
	if len(r.body) > start {
		it.start, it.end = start, len(r.body)
		r.items = append(r.items, it)
	}
}

func (b *Batch) dispatch() error {
	r := b.filling
	b.filling = nil
	size := len(r.body)
	if err := b.flow.hold(b.ctx, b.lane, size); err != nil {
		return b.fail(err)
	}
	b.sending.Go(func() {
		d := &delivery{batch: b, buffer: r, began: time.Now()}
		if err := d.deliver(r.items); err != nil {
			_ = b.fail(err) // Flush gives it
		} else if !d.failed {
			r.recycle(b.lane)
		}
		b.flow.release(b.lane, size, d)
	})
	return nil
}

// Flush sends the rest, and returns when every document is acknowledged, or rejected
// and its old copy dealt with. It fails only with [ErrIndexMissing], [ErrOutdated] or the
// error of the context or the [EpochLog], and any of the documents may then be unwritten.
// Nothing can be added afterwards.
func (b *Batch) Flush() ([]model.Reject, error) {
	defer b.stop()
	if b.fence != nil {
		defer b.fence.close(b.version)
	}
	b.drain()
	for i := range b.rejects {
		reject := &b.rejects[i]
		if reject.Retried() && b.GiveUp != nil && b.GiveUp(reject.ID) {
			reject.Removed = true
		}
		if !b.KeepOld && (!reject.Retried() || reject.Removed) {
			_ = b.Add(model.Document{Action: model.Withdraw, ID: reject.ID, Routing: reject.Routing}) // its error is in b.err
		}
	}
	b.drain()
	if b.err != nil {
		return nil, b.err
	}
	b.noteUndeleted()
	return b.rejects, nil
}

// noteUndeleted says in a reject's reason that its old copy could not be deleted.
func (b *Batch) noteUndeleted() {
	for _, refusal := range b.undeleted {
		same := func(r model.Reject) bool { return r.ID == refusal.ID && r.Routing == refusal.Routing }
		if i := slices.IndexFunc(b.unbuilt, same); i >= 0 {
			b.rejects = append(b.rejects, b.unbuilt[i])
		}
		if i := slices.IndexFunc(b.rejects, same); i >= 0 {
			b.rejects[i].Reason = fmt.Sprintf("an old copy may still be found, since its delete was refused (%.150s); %s", refusal.Reason, b.rejects[i].Reason)
		}
	}
}

func (b *Batch) drain() {
	if b.filling != nil && len(b.filling.items) > 0 {
		_ = b.dispatch() // its error is in b.err
	}
	b.sending.Wait()
}

// Passed reports, after Flush, whether the target took any document.
func (b *Batch) Passed() bool { return b.added > b.refused }

// Provisional gives, after Flush, the deletes that an older write may yet undo. They must
// be sent again once the [Fence] is no longer in doubt.
func (b *Batch) Provisional() []Address { return b.provisional }

// Conflicts gives, after Flush, the documents that may not be as this batch has them:
// the target had their version or a later one, or the [Fence] knew of a later removal.
func (b *Batch) Conflicts() []model.DocumentID { return b.conflicts }

func (b *Batch) conflict(ids []model.DocumentID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.conflicts = append(b.conflicts, ids...)
}

func (b *Batch) doubt(removed []Item) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, it := range removed {
		if it.Deletes {
			b.provisional = append(b.provisional, it.Address)
		}
	}
}

// fail stops the batch, and gives the first error that did so.
func (b *Batch) fail(err error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err == nil {
		b.err = err
		b.stop()
	}
	return b.err
}

func (b *Batch) reject(it Item, reason string, forNow bool) {
	reject := model.Reject{ID: it.ID, Routing: it.Routing, Version: b.version, Reason: reason}
	if forNow {
		// What a tombstone was to replace is not worth keeping.
		reject.FailingSince, reject.Removed = time.Now().UTC().Truncate(time.Second), it.Action != model.Write
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if it.Action == model.Withdraw {
		b.undeleted = append(b.undeleted, reject)
		return
	}
	b.rejects = append(b.rejects, reject)
	if it.Action == model.Write {
		b.refused++
	}
}

// buffer is the body of a request, and where each document lies in it.
type buffer struct {
	body  []byte
	items []Item
}

// spareBuffers are by lane, so that a few urgent documents pin no large buffer.
var spareBuffers [model.Lanes]sync.Pool

func newBuffer(lane model.Lane) *buffer {
	if r, ok := spareBuffers[lane].Get().(*buffer); ok {
		return r
	}
	return &buffer{}
}

func (r *buffer) recycle(lane model.Lane) {
	if cap(r.body) <= 2*lanes[lane].requestSize {
		clear(r.items)
		r.body, r.items = r.body[:0], r.items[:0]
		spareBuffers[lane].Put(r)
	}
}
