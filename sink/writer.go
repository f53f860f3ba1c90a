package sink

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"waldex/internal/model"
)

// Sender is a target's part in writing documents.
type Sender interface {
	// RefuseID says why the target can hold no document of an id, or is empty.
	RefuseID(model.DocumentID) (reason string)
	// Encoder gives the one for a request that starts to be filled.
	Encoder(Generation) Encoder
	// Send makes one attempt.
	Send(context.Context, Request) Reply
}

// Encoder adds an item, whose document has the given JSON members, to a request's
// body. It adds nothing if the target has no use for the item.
type Encoder func(body []byte, it Item, members []byte) []byte

// Item is one write or removal.
type Item struct {
	Address
	Action  model.Action
	Version model.Version
	// Deletes is set on a removal that leaves no tombstone.
	Deletes    bool
	start, end int
}

// Request is some items of one batch.
type Request struct {
	Generation Generation
	Items      []Item
	// Epoch is the one to write under, for a [Fencer]. It is 0 for a generation without a [Fence].
	Epoch uint64
	// Repeat is set if an earlier attempt failed as a whole.
	Repeat bool
	// InDoubt is set if a write of unknown outcome, be it an earlier leader's, may have brought the same items.
	InDoubt bool
	buffer  *buffer
}

// Body gives what the Encoder made of the items. It must not be changed.
func (r Request) Body() []byte { return r.buffer.bodyOf(r.Items) }

// Reply is what became of a request. The zero value says that every item is done.
type Reply struct {
	// Failure is that of the request as a whole.
	Failure *Failure
	// Items is empty, or has an entry for each item, which is nil if that is done.
	Items []*Failure
	// Conflicts are the documents that were there at the item's version or a later one.
	Conflicts []model.DocumentID
	// Unknown is set if a write that was not acknowledged may yet be carried out.
	Unknown bool
}

// Writer batches, paces and retries the writes to one target. A target embeds it for
// its methods NewBatch, Problem and ShutOut.
type Writer struct {
	sender Sender
	// fencer is nil for a target that forgets no removal.
	fencer Fencer
	// largest is the most bytes that a request is filled to.
	largest int
	// slow stands for a request that has not failed, but is not done either.
	slow *Failure

	// flows has one for each generation that was written to.
	flows sync.Map
	// busy counts, by lane, the flows with unfinished requests.
	busy     [model.Lanes]atomic.Int32
	throttle throttle
}

// NewWriter fills requests to at most largest bytes. It reports one that takes long with a code and a fix.
func NewWriter(sender Sender, largest int, code, fix string) *Writer {
	fencer, _ := sender.(Fencer)
	slow := &Failure{Problem: &model.Problem{Code: code, Message: "the server is slow to answer", Fix: fix}, Grace: 15 * time.Second}
	return &Writer{sender: sender, fencer: fencer, largest: min(largest, maxSize), slow: slow}
}

func (w *Writer) flow(gen Generation) *flow {
	f, _ := w.flows.LoadOrStore(gen.PrivateName(""), &flow{writer: w, pace: usualPace(w.largest), setbacks: map[*delivery]setback{}})
	return f.(*flow)
}

// Forget frees what is kept about a generation that was dropped.
func (w *Writer) Forget(gen Generation) { w.flows.Delete(gen.PrivateName("")) }

// Problem says what holds up writes to the generation at this moment, or is nil.
func (w *Writer) Problem(gen Generation) *model.Problem {
	f, known := w.flows.Load(gen.PrivateName(""))
	if !known {
		return nil
	}
	worst := f.(*flow).worst()
	if worst == nil {
		return nil
	}
	return About("write to "+gen.Name(), worst.Problem)
}
