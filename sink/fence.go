package sink

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"waldex/internal/model"
)

const (
	// linger is how long a write that a target has taken in may yet be carried out:
	// three times the wait for a shard that a search engine is allowed.
	linger = 30 * time.Second
	// mostRemembered bounds the removals that are kept for the sake of older batches.
	mostRemembered = 200_000
)

// ErrOutdated says that a batch is older than removals that its [Fence] no longer lists, or
// than one whose outcome is unknown. Its documents must be built again, from a newer state.
var ErrOutdated = errors.New("the documents are older than later deletes")

// Fence keeps a write from landing after the removal of its document. A search engine does so
// only until it forgets the removal, after a minute or a restart. There is one for each
// generation in each term, and it deals with three kinds of older write:
//
//   - One that is yet to be sent, by a slower lane, is left out. If the removal's own outcome
//     is unknown, the write can be neither sent nor left out, and its batch is [ErrOutdated].
//   - One that is on the wire is answered before the removal is sent.
//   - One whose outcome is unknown, as are all of an earlier leader's, loses its epoch
//     before the removal is sent. It may be inside the target by then, so deletes are
//     [Batch.Provisional] for a while.
type Fence struct {
	log EpochLog
	// turn is held while an epoch begins.
	turn chan struct{}

	mu sync.Mutex
	// epoch takes the writes. It is 0 while a new one is due.
	epoch uint64
	// doubted is set if a write under epoch has an unknown outcome.
	doubted bool
	// calmAt is when no write under an earlier epoch can land any more.
	calmAt  time.Time
	flights []*flight
	// batches has the versions of those that are open.
	batches []model.Version
	// removed has the removals that an open batch is older than. Those up to forgotten may be missing.
	removed   map[Address]removal
	forgotten model.Version
}

// removal is one that the target has carried out, or may have.
type removal struct {
	// version is that of its batch.
	version      model.Version
	acknowledged bool
}

// NewFence begins no epoch yet.
func NewFence(log EpochLog) *Fence {
	return &Fence{log: log, turn: make(chan struct{}, 1), removed: map[Address]removal{}}
}

// flight is a request on the wire.
type flight struct {
	version model.Version
	epoch   uint64
	items   []Item
	// overtaken were left out of items, since a later removal has been acknowledged.
	overtaken []model.DocumentID
	// removals is nil if the items are all documents.
	removals map[Address]bool
	// provisional is set if an older write may land after it.
	provisional bool
	landed      chan struct{}
}

// undoes reports whether f has an older write of a document that other removes.
func (f *flight) undoes(other *flight) bool {
	return f.version < other.version && other.removals != nil &&
		slices.ContainsFunc(f.items, func(it Item) bool { return !it.Deletes && other.removals[it.Address] })
}

func (f *Fence) open(version model.Version) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.batches = append(f.batches, version)
}

func (f *Fence) close(version model.Version) {
	f.mu.Lock()
	defer f.mu.Unlock()
	at := slices.Index(f.batches, version)
	f.batches = slices.Delete(f.batches, at, at+1)
	if len(f.batches) == 0 {
		f.forget(model.MaxVersion)
	} else if oldest := slices.Min(f.batches); oldest > version {
		f.forget(oldest)
	}
}

func (f *Fence) forget(upTo model.Version) {
	maps.DeleteFunc(f.removed, func(_ Address, r removal) bool {
		if r.version <= upTo {
			f.forgotten = max(f.forgotten, r.version)
		}
		return r.version <= upTo
	})
}

// admit waits until the items may be sent, and gives those that still have to be.
func (b *Batch) admit(items []Item) (*flight, error) {
	next := &flight{version: b.version, items: items}
	if b.fence == nil {
		return next, nil
	}
	next.landed = make(chan struct{})
	for _, it := range items {
		if it.Action == model.Write {
			continue
		} else if next.removals == nil {
			next.removals = map[Address]bool{}
		}
		next.removals[it.Address] = true
	}
	return next, b.writer.admit(b.ctx, b.gen, next)
}

// admit waits until the generation's fence lets a flight through, which must then land.
func (w *Writer) admit(ctx context.Context, gen Generation, next *flight) error {
	for {
		switch ahead, err := gen.Fence.admit(next); {
		case errors.Is(err, errEpochDue):
			if err := w.ShutOut(ctx, gen); err != nil {
				return err
			}
		case ahead == nil:
			return err
		default:
			select {
			case <-ahead.landed:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

var errEpochDue = errors.New("a new epoch is due")

// admit puts a flight on the wire, or gives one that must land first.
func (f *Fence) admit(next *flight) (ahead *flight, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case next.version < f.forgotten:
		return nil, ErrOutdated
	case f.epoch == 0 || f.doubted && next.removals != nil:
		return nil, errEpochDue
	}
	for _, other := range f.flights {
		if other.undoes(next) || next.undoes(other) {
			return other, nil
		}
	}
	overtaken := func(it Item) bool { return f.removed[it.Address].version > next.version }
	if len(f.removed) > 0 && slices.ContainsFunc(next.items, overtaken) {
		for _, it := range next.items {
			if !overtaken(it) {
				continue
			} else if !f.removed[it.Address].acknowledged {
				return nil, ErrOutdated
			}
			next.overtaken = append(next.overtaken, it.ID)
		}
		next.items = slices.DeleteFunc(slices.Clone(next.items), overtaken)
	}
	next.epoch, next.provisional = f.epoch, time.Now().Before(f.calmAt)
	f.flights = append(f.flights, next)
	return nil, nil
}

// land ends a flight, of whose removals done were acknowledged.
func (f *Fence) land(ended *flight, done []Item, unknown bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.flights = slices.DeleteFunc(f.flights, func(other *flight) bool { return other == ended })
	close(ended.landed)
	// A late delete is harmless: it has a version, and brings nothing back.
	if unknown && slices.ContainsFunc(ended.items, func(it Item) bool { return !it.Deletes }) {
		f.doubted = f.doubted || ended.epoch == f.epoch
		f.calmAt = time.Now().Add(linger)
	}
	for _, it := range ended.items {
		if unknown && it.Action != model.Write && ended.version > f.removed[it.Address].version {
			f.removed[it.Address] = removal{version: ended.version}
		}
	}
	for _, it := range done {
		if ended.version >= f.removed[it.Address].version {
			f.removed[it.Address] = removal{version: ended.version, acknowledged: true}
		}
	}
	if len(f.removed) > mostRemembered {
		f.forget(model.MaxVersion)
	}
}

// missed gives up a flight's epoch, and reports whether another had taken its place already.
func (f *Fence) missed(ended *flight) (replaced bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.epoch != ended.epoch {
		return true
	}
	f.epoch = 0
	return false
}

// InDoubt says for how long a write that [Writer.ShutOut] has dealt with may yet land.
func (f *Fence) InDoubt() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return max(0, time.Until(f.calmAt))
}
