package ingest

import (
	"context"
	"crypto/rand"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"waldex/internal/model"
	"waldex/internal/worker"
)

// refenceAfter is how long a fence may take before another is sent, in case the
// first was lost with its server.
const refenceAfter = 5 * time.Second

// fences numbers those of one source and term, and knows which the store has passed.
type fences struct {
	// prefix tells them from those of other terms and clusters.
	prefix string
	issued atomic.Uint64
	writes *worker.Coalescer

	mutex    sync.Mutex
	progress fenceProgress
}

type fenceProgress struct {
	// passed is the highest number in the store, and at a commit at or after its own.
	passed uint64
	at     model.LSN
	// streams counts those that were opened. A new one may start after a fence.
	streams int
	// changed is closed when there is newer progress.
	changed chan struct{}
}

func newFences() *fences {
	return &fences{prefix: rand.Text() + "/", writes: worker.NewCoalescer(), progress: fenceProgress{changed: make(chan struct{})}}
}

func (f *fences) nextContent() string { return f.prefix + strconv.FormatUint(f.issued.Add(1), 10) }

// number gives 0 for someone else's fence.
func (f *fences) number(content string) uint64 {
	digits, ours := strings.CutPrefix(content, f.prefix)
	number, err := strconv.ParseUint(digits, 10, 64)
	if !ours || err != nil {
		return 0
	}
	return number
}

func (f *fences) now() fenceProgress {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.progress
}

func (f *fences) update(change func(*fenceProgress)) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	change(&f.progress)
	close(f.progress.changed)
	f.progress.changed = make(chan struct{})
}

func (f *fences) stored(number uint64, at model.LSN) {
	f.update(func(p *fenceProgress) { p.passed, p.at = max(p.passed, number), at })
}

func (f *fences) streamOpened() { f.update(func(p *fenceProgress) { p.streams++ }) }

// await gives a position at or after a fence of at least that number, or 0 if
// another should be sent. streams is the count from before the last one was.
func (f *fences) await(ctx context.Context, number uint64, streams int) (model.LSN, error) {
	timeout := time.After(refenceAfter)
	for {
		progress := f.now()
		if progress.passed >= number {
			return progress.at, nil
		} else if progress.streams != streams {
			return 0, nil
		}
		select {
		case <-progress.changed:
		case <-timeout:
			return 0, nil
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
}

// passFence returns once the store has every commit from before the call, and gives
// a position that the stream has passed and that lies after them.
func (s *source) passFence(ctx context.Context) (model.LSN, error) {
	first := s.fences.issued.Load() + 1
	for {
		streams := s.fences.now().streams
		if err := s.writeFence(ctx); err != nil {
			return 0, err
		}
		at, err := s.fences.await(ctx, first, streams)
		if at != 0 || err != nil {
			return at, err
		}
	}
}

// writeFence writes one, or shares one that is written after the call.
func (s *source) writeFence(ctx context.Context) error {
	return s.fences.writes.Do(ctx, func() error {
		if !s.trusted.Load() {
			return worker.ErrNotConnected
		}
		return s.db.Fence(ctx, s.fences.nextContent())
	})
}
