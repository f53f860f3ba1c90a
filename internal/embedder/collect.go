package embedder

import (
	"context"
	"hash/maphash"
	"slices"
	"time"

	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
)

const (
	collectEvery = raftstate.KeepUnused / 4
	// filterBits is the size of the Bloom filter of the keys in use, 16 MB. A false
	// positive keeps an unused vector for longer, and is another at each collection.
	filterBits = 1 << 27
	// keyBytesPerEntry bounds the work of one Collect.
	keyBytesPerEntry = 2000 * model.VectorKeyBytes
)

// collect drops the vectors that no generation uses.
func (e *Embedder) collect(ctx context.Context) {
	failed := worker.Task{Subject: "dropping unused vectors", Code: "write_failed", Health: model.Degraded, Fix: "waldex keeps trying."}
	for worker.Sleep(ctx, time.Hour) {
		// A generation that is being built has yet to say which it uses.
		building := func(g *raftstate.Generation) bool {
			return g.Plan.Vectors != nil && !g.Phase.Retired() && (g.Job != nil || g.Phase.Waiting())
		}
		state := e.term.State()
		if state.Vectors.Last > 0 && time.Since(state.Vectors.Collected).Abs() >= collectEvery && !slices.ContainsFunc(state.Generations, building) {
			e.term.Retry(ctx, failed, e.collectOnce)
		}
	}
}

func (e *Embedder) collectOnce(ctx context.Context) error {
	view, err := e.term.View()
	if err != nil {
		return err
	}
	defer view.Close()
	filter, seed := make([]byte, filterBits/8), maphash.MakeSeed()
	locate := func(key model.VectorKey) (*byte, byte) {
		bit := maphash.Comparable(seed, key) % filterBits
		return &filter[bit/8], 1 << (bit % 8)
	}
	err = view.EachUsedVector(func(key model.VectorKey) error {
		cell, mask := locate(key)
		*cell |= mask
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	entry := &raftstate.Collect{}
	err = view.EachVector(func(key model.VectorKey, wasUnused bool) error {
		if cell, mask := locate(key); *cell&mask == 0 {
			entry.Unused = append(entry.Unused, key[:]...)
		} else if wasUnused {
			entry.Used = append(entry.Used, key[:]...)
		}
		if len(entry.Unused)+len(entry.Used) < keyBytesPerEntry {
			return ctx.Err()
		}
		defer func() { entry = &raftstate.Collect{} }()
		return e.term.Propose(entry)
	})
	if entry.Done = true; err != nil {
		return err
	}
	return e.term.Propose(entry)
}
