package embedder

import (
	"context"
	"errors"
	"sync"
	"time"

	"waldex/internal/embedding"
	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
)

const (
	// mostBatches is above the calls that run at once, so that the embedder is busy while the log commits.
	mostBatches = embedding.BulkCalls + 4
	// gather is the pause after a batch that is not full, in which a steady flow fills the next.
	gather = 25 * time.Millisecond
	// suspectAfter is how many failures in a row make a document's own text a suspect.
	suspectAfter = 3
	lastBackoff  = 5 * time.Second
	// slowAfter is how long calls may go unanswered before status says so.
	slowAfter = 10 * time.Second
)

// feed sends the texts of one priority to one service.
type feed struct {
	*Embedder
	service
	client   *embedding.Client
	priority raftstate.Priority
	task     worker.Task
	ended    chan outcome

	// running counts the batches under way, and heard is when one last ended, or the first began.
	running int
	heard   time.Time
	// explained is set while status says why no vectors come, which says more than that they are slow.
	explained bool
	// size is the most texts in a batch. It shrinks with each failure, so that an outage costs
	// little, and a text that breaks the server is soon alone. Until it is back, batches go one at a time.
	size      int
	failures  int
	notBefore time.Time
	// turn says which of the queues goes next.
	turn int
}

type outcome struct {
	began time.Time
	err   error
}

func (f *feed) run(ctx context.Context) {
	var batches sync.WaitGroup
	defer f.term.Problems.Clear(f.task)
	defer batches.Wait()
	// admitted is open while a batch waits for its first call. The next is picked only then, and so is as full as can be.
	var admitted <-chan struct{}
	for ctx.Err() == nil {
		changed := f.term.Changed(raftstate.VectorQueues)
		var due, slow <-chan time.Time
		if wait := time.Until(f.notBefore); wait > 0 {
			due, changed = time.After(wait), nil
		} else if admitted != nil || f.running == mostBatches || f.running > 0 && f.size < embedding.MaxTexts {
			changed = nil
		} else if b, err := f.pick(); err != nil {
			f.fail(outcome{time.Now(), err})
			continue
		} else if b != nil {
			admitted = f.start(ctx, &batches, b)
			continue
		} else if f.running == 0 {
			f.clear()
		}
		if f.running > 0 && !f.explained {
			slow = time.After(slowAfter - time.Since(f.heard))
		}
		select {
		case <-admitted:
			admitted = nil
		case o := <-f.ended:
			f.end(o)
		case <-slow:
			f.explained = true
			f.term.Problems.Set(f.task, model.Problem{
				Code: "embedder_slow", Message: "no vector has come for " + slowAfter.String() + " or more",
				Fix: "Look at the server's load, and at requests_per_minute. Meanwhile documents with a new text are indexed without its vector.",
			})
		case <-due:
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (f *feed) start(ctx context.Context, batches *sync.WaitGroup, b *batch) (admitted <-chan struct{}) {
	began, started := time.Now(), make(chan struct{})
	if f.running++; f.running == 1 {
		f.heard = began
	}
	if !b.full {
		f.notBefore = began.Add(gather)
	}
	request := embedding.Request{
		Space: f.space, Texts: b.texts, Live: f.priority == raftstate.LiveTexts, Suspect: f.failures >= suspectAfter,
		Started: sync.OnceFunc(func() { close(started) }),
	}
	batches.Go(func() {
		answers, err := f.client.Embed(ctx, request)
		request.Started()
		if unlogged := f.finish(ctx, b, answers); err == nil {
			err = unlogged
		}
		select {
		case f.ended <- outcome{began, err}:
		case <-ctx.Done():
		}
	})
	return started
}

func (f *feed) end(o outcome) {
	f.running, f.heard = f.running-1, time.Now()
	switch {
	case errors.Is(o.err, context.Canceled), errors.Is(o.err, model.ErrNotLeader):
		f.notBefore = time.Now().Add(worker.FirstBackoff)
	case errors.Is(o.err, embedding.ErrThrottled):
		f.explained = true // The client pauses by itself.
		f.term.Problems.Set(f.task, model.Problem{
			Code: "embedder_throttled", Message: o.err.Error(),
			Fix: "Check the account's quota and credit, or set requests_per_minute below its limit. waldex goes on by itself.",
		})
	case o.err != nil:
		f.fail(o)
	default:
		f.failures, f.size = 0, min(embedding.MaxTexts, 4*f.size)
		f.clear()
	}
}

func (f *feed) clear() {
	f.explained = false
	f.term.Problems.Clear(f.task)
}

func (f *feed) fail(o outcome) {
	f.failures, f.size, f.explained = f.failures+1, max(1, f.size/8), true
	f.notBefore = time.Now().Add(min(lastBackoff, worker.FirstBackoff<<min(f.failures, 10)))
	f.term.Problems.Fail(f.task, o.began, o.err)
}
