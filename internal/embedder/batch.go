package embedder

import (
	"context"
	"slices"

	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// place is a document's in a queue.
type place struct {
	queue  raftstate.Queue
	number uint64
}

// batch is some documents of one queue, and those of their texts that nobody has asked for.
type batch struct {
	queue  raftstate.Queue
	places []place
	ids    []model.DocumentID
	texts  []string
	keys   []model.VectorKey
	bytes  int
	full   bool
	// others are earlier batches that have asked for the rest. stored is closed once the log has this one's answers.
	others []*batch
	stored chan struct{}
}

// pick claims a batch from the next queue that has one, or gives nil.
func (f *feed) pick() (*batch, error) {
	if f.queues(f.term.State()) == nil {
		return nil, nil
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	view, err := f.term.View()
	if err != nil {
		return nil, err
	}
	defer view.Close()
	queues := f.queues(view.State)
	if f.failures == 0 {
		f.turn++
	}
	for i := range queues {
		b := &batch{queue: queues[(f.turn+i)%len(queues)], stored: make(chan struct{})}
		claimed := func(number uint64) bool { return f.claimed[place{b.queue, number}] }
		err := view.EachWaiter(b.queue, claimed, func(number uint64, waiter raftstate.Waiter) (bool, error) {
			err := f.add(view, b, number, waiter)
			return !b.full, err
		})
		if err != nil {
			f.forget(b)
			return nil, err
		} else if b.ids != nil {
			return b, nil
		}
	}
	return nil, nil
}

func (f *feed) queues(state *raftstate.State) (queues []raftstate.Queue) {
	for _, g := range state.Generations {
		if g.Plan.Vectors == nil || !g.Writable() {
			continue
		}
		for field, sums := range state.Work[g.ID].Vectors {
			if sums.Waiting[f.priority] > 0 && serviceOf(g.Plan.Vectors[field]) == f.service {
				queues = append(queues, raftstate.Queue{Generation: g.ID, Field: field, Priority: f.priority})
			}
		}
	}
	return queues
}

// add takes a document whole, or leaves it for the next batch if it would make a second call of this one.
func (f *feed) add(view *raftstate.View, b *batch, number uint64, waiter raftstate.Waiter) error {
	size := 0
	for _, text := range waiter.Texts {
		size += len(text)
	}
	if b.ids != nil && (len(b.texts)+len(waiter.Texts) > f.size || b.bytes+size > model.MaxTextBytes || len(b.ids) == worker.MarksPerEntry) {
		b.full = true
		return nil
	}
	at := place{b.queue, number}
	f.claimed[at], b.places, b.ids = true, append(b.places, at), append(b.ids, waiter.ID)
	for _, text := range waiter.Texts {
		key := f.space.Key(text)
		if other := f.asked[key]; other != nil {
			if other != b && !slices.Contains(b.others, other) {
				b.others = append(b.others, other)
			}
		} else if answered, err := view.Answered(key); err != nil {
			return err
		} else if !answered {
			f.asked[key], b.keys, b.texts, b.bytes = b, append(b.keys, key), append(b.texts, text), b.bytes+len(text)
		}
	}
	return nil
}

// finish logs the answers that came. The documents that still lack one stay in their queue.
func (e *Embedder) finish(ctx context.Context, b *batch, answers []model.Vector) (err error) {
	defer func() {
		e.mutex.Lock()
		defer e.mutex.Unlock()
		e.forget(b)
	}()
	entry := &raftstate.Embedded{Queue: b.queue, Documents: b.ids}
	if len(answers) > 0 {
		entry.Values = slices.Grow(entry.Values, len(answers)*len(answers[0].Values))
	}
	for i, answer := range answers {
		entry.Add(b.keys[i], answer)
	}
	if len(b.texts) == 0 && b.others == nil || slices.ContainsFunc(answers, model.Vector.Answered) {
		err = e.term.Propose(entry)
	}
	close(b.stored)
	if err != nil || b.others == nil {
		return err
	}
	for _, other := range b.others {
		select {
		case <-other.stored:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return e.term.Propose(&raftstate.Embedded{Queue: b.queue, Documents: b.ids})
}

func (e *Embedder) forget(b *batch) {
	for _, key := range b.keys {
		delete(e.asked, key)
	}
	for _, at := range b.places {
		delete(e.claimed, at)
	}
	b.others = nil // or each batch of a long build would keep all before it in memory
}
