package sink

import (
	"context"
	"slices"
	"time"

	"waldex/internal/model"
)

// Fencer is a [Sender] that may forget a removal, and so take an older write. It takes
// a generation's writes only under its epochs, and answers any other with [ErrIndexMissing].
// An error that may pass is a [Failure].
type Fencer interface {
	// Epochs lists those under which a generation takes writes.
	Epochs(context.Context, Generation) ([]uint64, error)
	// SwapEpochs replaces the old ones with the next in one step, and fails if one of them is gone.
	SwapEpochs(ctx context.Context, gen Generation, old []uint64, next uint64) error
}

// EpochLog is where a leader records the epochs of a generation. Both methods fail for
// one that has been deposed.
type EpochLog interface {
	// Begin records and gives an epoch that is above the given one and all that it gave before.
	Begin(above uint64) (epoch uint64, err error)
	// Confirm returns once no other leader can have begun an epoch before the call.
	Confirm() error
}

// ShutOut begins a new epoch, if a write of unknown outcome or another leader may
// have used the present one. No such write gets into the target afterwards.
func (w *Writer) ShutOut(ctx context.Context, gen Generation) error {
	f := gen.Fence
	if f == nil || w.fencer == nil {
		return nil
	}
	select {
	case f.turn <- struct{}{}:
		defer func() { <-f.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if !f.endEpoch() {
		return nil
	}
	epoch, first, err := w.beginEpoch(ctx, gen)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.epoch = epoch
	if !first {
		f.calmAt = time.Now().Add(linger)
	}
	return nil
}

// Once runs a request that must not take effect after any later write, even if it is
// repeated on its way. It gets an epoch that ends before the next write is sent.
func (w *Writer) Once(ctx context.Context, gen Generation, send func(epoch uint64) error) error {
	f := gen.Fence
	if f == nil {
		return send(0)
	}
	once := &flight{version: model.MaxVersion, landed: make(chan struct{})}
	if err := w.admit(ctx, gen, once); err != nil {
		return err
	}
	defer f.land(once, nil, false)
	defer f.missed(once)
	return send(once.epoch)
}

// endEpoch gives up an epoch that is in doubt, and reports whether a new one is due.
func (f *Fence) endEpoch() (due bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.doubted {
		f.epoch, f.doubted = 0, false
	}
	return f.epoch == 0
}

// beginEpoch gives the generation a new epoch in place of all others, and says whether
// it has had none before.
//
// The epoch is logged after the old ones were read, so a later leader removes them
// after that too. A deposed leader's swap then fails however late it comes.
func (w *Writer) beginEpoch(ctx context.Context, gen Generation) (epoch uint64, first bool, err error) {
	old, err := w.fencer.Epochs(ctx, gen)
	if err != nil {
		return 0, false, err
	}
	epoch, err = gen.Fence.log.Begin(slices.Max(append([]uint64{0}, old...)))
	if err != nil {
		return 0, false, err
	}
	if err := w.fencer.SwapEpochs(ctx, gen, old, epoch); err != nil {
		return 0, false, err
	}
	// With no old epoch, nothing stopped a deposed leader from adding this one.
	return epoch, epoch == 1 && len(old) == 0, gen.Fence.log.Confirm()
}
