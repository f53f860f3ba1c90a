package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// answers is a Sender that replies as a function says.
type answers func(context.Context, Request) Reply

func (answers) RefuseID(model.DocumentID) string { return "" }
func (answers) Encoder(Generation) Encoder {
	return func(body []byte, it Item, members []byte) []byte { return append(append(body, it.ID...), members...) }
}
func (a answers) Send(ctx context.Context, r Request) Reply { return a(ctx, r) }

func (a answers) writer() *Writer { return NewWriter(a, maxSize, "slow", "Wait.") }

var things = Generation{Alias: "things", Plan: &plan.Index{}}

// fill sends count documents of about size bytes.
func fill(batch *Batch, count, size int) ([]model.Reject, error) {
	body := fmt.Appendf(nil, `{"pad":%q}`, strings.Repeat("x", size))
	for i := range count {
		_ = batch.Add(model.Document{Action: model.Write, ID: model.DocumentID(fmt.Sprint(i)), Body: body}) // Flush gives the error
	}
	return batch.Flush()
}

func TestEachRemedy(t *testing.T) {
	// The target fails document 1, of three, for a minute.
	for remedy, want := range map[Remedy]string{
		Retry:           "waited",
		SlowDown:        "waited",
		Split:           "rejected",
		Shrink:          "rejected",
		Reject:          "rejected",
		RejectForNow:    "rejected for now",
		RetryThenReject: "waited, rejected for now",
		Stop:            "stopped",
	} {
		synctest.Test(t, func(t *testing.T) {
			began, failure := time.Now(), &Failure{Err: ErrIndexMissing, Remedy: remedy, Reason: "no"}
			w := answers(func(_ context.Context, r Request) Reply {
				at := slices.IndexFunc(r.Items, func(it Item) bool { return it.ID == "1" })
				if at < 0 || time.Since(began) > time.Minute {
					return Reply{}
				} else if remedy == Split || remedy == Shrink {
					return Reply{Failure: failure}
				}
				reply := Reply{Items: make([]*Failure, len(r.Items))}
				reply.Items[at] = failure
				return reply
			}).writer()
			rejects, err := fill(w.NewBatch(t.Context(), things, model.Live, 10), 3, 1)
			var got []string
			if time.Since(began) > 0 {
				got = append(got, "waited")
			}
			for _, reject := range rejects {
				got = append(got, map[bool]string{false: "rejected", true: "rejected for now"}[reject.Retried()])
			}
			if errors.Is(err, ErrIndexMissing) {
				got = append(got, "stopped")
			}
			if strings.Join(got, ", ") != want {
				t.Errorf("remedy %d: got %q, want %q", remedy, got, want)
			}
		})
	}
}

func TestABatchIsSpreadOnceItIsLargeEnough(t *testing.T) {
	for _, c := range []struct{ documents, requests int }{{2*leastSpread - 1, 1}, {2 * leastSpread, 2}, {10*leastSpread + 1, usualSlots}} {
		var requests, items atomic.Int64
		batch := answers(func(_ context.Context, r Request) Reply {
			items.Add(int64(len(r.Items)))
			return Reply{}
		}).writer().NewBatch(t.Context(), things, model.Live, 10)
		batch.Observe = func(Attempt) { requests.Add(1) }
		batch.Expect(c.documents)
		if _, err := fill(batch, c.documents, 10); err != nil || requests.Load() != int64(c.requests) || items.Load() != int64(c.documents) {
			t.Errorf("%d documents: %d went in %d requests (%v), want %d requests", c.documents, items.Load(), requests.Load(), err, c.requests)
		}
	}
}

func TestOverloadGetsSmallerAndFewerRequestsLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const refusals = 6
		var sizes []int
		var arrivals []time.Time
		var w *Writer
		w = answers(func(_ context.Context, r Request) Reply {
			if len(sizes) == refusals {
				return Reply{}
			}
			sizes, arrivals = append(sizes, len(r.Body())), append(arrivals, time.Now())
			if slots := w.flow(things).pace.slots; len(sizes) == refusals && slots != minSlots {
				t.Errorf("%v requests may run at once after five refusals", slots)
			}
			return Reply{Failure: &Failure{Remedy: SlowDown}}
		}).writer()
		if _, err := fill(w.NewBatch(t.Context(), things, model.Bulk, 10), 400, 1000); err != nil {
			t.Fatal(err)
		}
		for i := 1; i < refusals; i++ {
			if least := firstBackoff << (i - 1) / 2; arrivals[i].Sub(arrivals[i-1]) < least || sizes[i] >= sizes[i-1] {
				t.Errorf("attempt %d came after %v, with %d bytes after %d; want a pause of %v and fewer bytes",
					i+1, arrivals[i].Sub(arrivals[i-1]), sizes[i], sizes[i-1], least)
			}
		}
		if p := w.flow(things).pace; p.size <= minSize || p.slots <= minSlots {
			t.Errorf("the pace is still %+v after the overload", p)
		}
	})
}

func TestAStuckLaneTakesBoundedMemoryAndHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stuck, added atomic.Int32
		w := answers(func(ctx context.Context, r Request) Reply {
			if len(r.Body()) < usualSize {
				return Reply{}
			}
			stuck.Add(1)
			<-ctx.Done()
			return Reply{Failure: &Failure{Err: ctx.Err()}}
		}).writer()
		ctx, cancel := context.WithCancel(t.Context())
		var filling sync.WaitGroup
		filling.Go(func() {
			batch := w.NewBatch(ctx, things, model.Bulk, 10)
			for batch.Add(model.Document{Action: model.Write, ID: "large", Body: fmt.Appendf(nil, `{"n":%*d}`, usualSize, 1)}) == nil {
				added.Add(1)
			}
			if _, err := batch.Flush(); !errors.Is(err, context.Canceled) {
				t.Errorf("a batch that was cut off gave %v", err)
			}
		})
		time.Sleep(time.Minute)
		if stuck.Load() != usualSlots || added.Load() > usualSlots+1 || w.Problem(things) == nil {
			t.Errorf("%d requests are stuck, Add took %d, and the problem is %v", stuck.Load(), added.Load(), w.Problem(things))
		}
		for _, lane := range []model.Lane{model.Urgent, model.Live} {
			if _, err := fill(w.NewBatch(t.Context(), things, lane, 10), 1, 1); err != nil {
				t.Error(err)
			}
		}
		cancel()
		filling.Wait()
	})
}
