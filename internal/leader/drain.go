package leader

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"waldex/assembler"
	"waldex/internal/metrics"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
	"waldex/raftstate/consensus"
	"waldex/sink"
)

const (
	// A page is the documents between two records of progress in the log.
	largestPage  = 10_000
	smallestPage = 50
	// A mark outside the bulk lane moves there if it leads to more documents than
	// largeFanOut, or than smallFanOut once such marks have filled a page.
	largeFanOut = 1000
	smallFanOut = 8
	// liveBacklog is the most documents that the live lane writes of one epoch.
	liveBacklog = 20_000
	// liveEpochsPerSecond makes a steady flow into fewer and larger requests, since each
	// costs OpenSearch an fsync on every shard that it touches.
	liveEpochsPerSecond = 64
	// unfencedAge is half of the minute for which OpenSearch, by default,
	// remembers the version of a deleted document.
	unfencedAge = 30 * time.Second
)

// feeding is a generation under one plan.
type feeding struct {
	generation model.GenerationID
	revision   uint64
}

func writableGenerations(state *raftstate.State) []feeding {
	var writable []feeding
	for _, g := range state.Generations {
		if g.Writable() {
			writable = append(writable, feeding{g.ID, g.Revision})
		}
	}
	return writable
}

// in finds the generation, unless the state no longer has it written under this plan.
func (f feeding) in(state *raftstate.State) *raftstate.Generation {
	if g := state.Generation(f.generation); g != nil && g.Writable() && g.Revision == f.revision {
		return g
	}
	return nil
}

// drain turns one lane's marks into writes.
type drain struct {
	*tenure
	feeding
	lane      model.Lane
	target    destination
	index     sink.Generation
	assembler *assembler.Assembler
	failed    trouble
	meters    *metrics.Lane
	pipeline  *pipeline
	pageSize  int
	// fannedOut counts the documents that this epoch's joins have led to.
	fannedOut int
	// notBefore is when the next page may start under a rate.
	notBefore time.Time
	// epochs paces the live lane, and is nil in the others.
	epochs *rate.Limiter
	// verified is when a quorum last confirmed the leadership.
	verified time.Time
}

// feed drains each lane of a generation, and sees to its deletes and rejects.
func (t *tenure) feed(ctx context.Context, f feeding) {
	state := t.Store.State()
	g := f.in(state)
	if g == nil || t.destination(g) == nil {
		return // the keeper says so
	}
	var lanes sync.WaitGroup
	common := drain{tenure: t, feeding: f, target: t.destination(g), index: t.sinkIndex(state, g), pipeline: &pipeline{}, pageSize: largestPage}
	if cluster, is := common.target.(*sink.Cluster); is && common.index.Fence != nil {
		lanes.Go(func() { (&remover{tenure: t, feeding: f, target: cluster, index: common.index}).run(ctx, g) })
		r := &retrier{drain: new(common), cluster: cluster}
		r.lane, r.failed = model.Live, searchTrouble("retrying the rejects of "+subjectOf(g), model.Degraded).of(g)
		lanes.Go(func() { t.retry(ctx, r.failed, r.run) })
	}
	for lane := range model.Lane(model.Lanes) {
		d := new(common)
		d.lane = lane
		if lane == model.Live {
			d.epochs = rate.NewLimiter(liveEpochsPerSecond, burstAllowance)
		}
		d.meters = t.Meters.Lane(g.Alias(), g.Target, lane)
		d.failed = trouble{
			subject: fmt.Sprintf("%s, %s lane", subjectOf(g), lane), code: "write_failed", health: model.Stalled,
			fix: "waldex keeps trying, and the changes wait on its disk. The other indexes are not held up.",
		}.of(g)
		lanes.Go(func() { t.retry(ctx, d.failed, d.run) })
	}
	lanes.Wait()
}

func (d *drain) run(ctx context.Context) (err error) {
	if d.assembler, err = assembler.New(d.index.Plan); err != nil {
		return err
	}
	for {
		state, err := d.await(ctx, func(s *raftstate.State) bool {
			return d.in(s) != nil && s.Work[d.generation].Lanes[d.lane].Sealed.Marks > 0
		})
		if err != nil {
			return err
		}
		g, lane := d.in(state), state.Work[d.generation].Lanes[d.lane]
		if state.Version(g) <= lane.Sealed.Floor {
			err = d.raiseVersion(ctx, g)
		} else {
			err = d.drainEpoch(ctx, lane.Epoch-1, lane.Resume)
		}
		if errors.Is(err, sink.ErrIndexMissing) {
			err = errors.Join(raftstate.ErrStale, d.tendNow(ctx, d.generation))
		}
		if err != nil {
			return err
		}
	}
}

// raiseVersion makes a commit in any one of a generation's sources. Without it,
// on an idle database, OpenSearch would take the write for one that it has.
func (t *tenure) raiseVersion(ctx context.Context, g *raftstate.Generation) error {
	for _, name := range g.Sources {
		if s := t.sources[name]; s != nil {
			patience, cancel := context.WithTimeout(ctx, refenceAfter)
			_, err := s.pass(patience)
			cancel()
			if err == nil {
				return nil
			}
		}
	}
	// The sources report what is wrong with them.
	return raftstate.ErrStale
}

// drainEpoch assembles each page while OpenSearch takes the end of the one before.
func (d *drain) drainEpoch(ctx context.Context, epoch raftstate.Epoch, from raftstate.Bookmark) error {
	d.fannedOut = 0
	finishing, pages := errgroup.WithContext(ctx)
	finishing.SetLimit(1)
	var err error
	for next := &from; next != nil && err == nil; {
		var p *page
		first, began := next == &from, time.Now()
		size, perSecond := d.pace(pages)
		if p, err = d.sendPage(pages, epoch, *next, size); err == nil {
			if next = p.record.Resume; perSecond > 0 {
				d.notBefore = d.notBefore.Add(time.Duration(p.record.Documents) * time.Second / time.Duration(perSecond))
			}
			// Past the first page, Go returns when the one before is done. An outage
			// shrinks the pages, and its backlog must not be written at that size.
			if finishing.Go(p.finish); !first && pages.Err() == nil && time.Since(began) < d.viewAge()/8 {
				d.pageSize = min(largestPage, 2*d.pageSize)
			}
		}
	}
	if earlier := finishing.Wait(); earlier != nil {
		err = earlier
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		// The sink says why it is slow. A smaller page may yet get through in time.
		d.pageSize = max(smallestPage, d.pageSize/2)
		return raftstate.ErrStale
	case errors.Is(err, sink.ErrOutdated):
		return raftstate.ErrStale
	case errors.Is(err, consensus.ErrTooLarge):
		// The page's record has its rejects and deferred marks.
		d.pageSize = max(1, d.pageSize/8)
	case err == nil:
		d.pageSize = min(largestPage, 2*d.pageSize)
	}
	return err
}

// pace waits as a job's rate demands, and gives the next page's size.
func (d *drain) pace(ctx context.Context) (size, perSecond int) {
	g := d.in(d.Store.State())
	if g == nil || g.Job == nil || g.Job.Rate == 0 || d.lane != model.Bulk {
		return d.pageSize, 0
	}
	sleep(ctx, time.Until(d.notBefore))
	d.notBefore = time.Now()
	return min(d.pageSize, g.Job.Rate/2+1), g.Job.Rate
}

// viewAge is how long documents from one view may be sent. After twice that a receiver may
// have forgotten a later delete, or OpenSearch where there is no fence.
func (d *drain) viewAge() time.Duration {
	if d.index.Plan.HardDeletes && d.index.Fence == nil {
		return unfencedAge
	}
	return cmp.Or(d.index.Plan.PurgeAfter, plan.DefaultPurgeAfter) / 2
}

// currentView gives a view of a store that was the leader's a short time ago. One that
// wakes from a freeze has not stepped down yet, and its store is as old as the freeze.
func (d *drain) currentView() (*raftstate.View, error) {
	// The wall clock also counts the time for which the machine was suspended.
	if now := time.Now().Round(0); now.Sub(d.verified).Abs() > d.viewAge()/4 {
		if err := d.term.Verify(); err != nil {
			return nil, err
		}
		d.verified = now
	}
	return d.Store.View()
}

// sendPage builds a page from a new view, and hands its documents to the sink.
func (d *drain) sendPage(ctx context.Context, epoch raftstate.Epoch, from raftstate.Bookmark, size int) (*page, error) {
	view, err := d.currentView()
	if err != nil {
		return nil, err
	}
	defer view.Close()
	g := d.in(view.State)
	if g == nil {
		return nil, raftstate.ErrStale
	}
	p := d.newPage(ctx, view, g)
	p.record.Epoch, p.record.From = epoch, from
	p.batch.Observe = d.meters.Request
	documents := d.assembler.NewPage(view)
	if err = d.collect(view, documents, p.record, size); err == nil {
		p.batch.Expect(documents.Len())
		err = d.spareCores.assemble(view, documents, p.add)
	}
	if err == nil {
		err = p.runQuery()
	}
	if err != nil {
		p.abandon()
		return nil, err
	}
	return p, nil
}

// collect walks marks until the page is full, and records where the next begins.
func (d *drain) collect(view *raftstate.View, documents *assembler.Page, record *raftstate.Drained, size int) error {
	cursor, walked := record.From.Cursor, 0
	// A backlog would hold up every later change, so it moves to the bulk lane,
	// unless it would wait there behind all of the index.
	lanes := &view.Work[d.generation].Lanes
	backlog := d.lane == model.Live && lanes[d.lane].Sealed.Documents > liveBacklog &&
		!lanes[model.Bulk].Sealed.Whole && !lanes[model.Bulk].Open.Whole
	return view.Marks(d.generation, d.lane, record.Epoch, record.From.Mark, func(mark model.Mark) (more bool, err error) {
		keep := func() model.Mark { return model.Mark{Edge: mark.Edge, Value: bytes.Clone(mark.Value)} }
		room := size - documents.Len()
		if walked++; room <= 0 || walked > size {
			record.Resume = &raftstate.Bookmark{Mark: keep()}
			return false, nil
		}
		if backlog {
			record.Deferred = append(record.Deferred, keep())
			return true, nil
		}
		if d.lane == model.Bulk || mark.Edge == model.RootEdge || mark.Edge == model.IDEdge {
			if _, cursor, err = documents.Add(mark, cursor, room); cursor != nil {
				record.Resume = &raftstate.Bookmark{Mark: keep(), Cursor: cursor}
			}
			return cursor == nil, err
		}
		limit, before := max(smallFanOut, min(largeFanOut, largestPage-d.fannedOut)), documents.Len()
		fits, err := documents.TryAdd(mark, limit)
		if d.fannedOut += documents.Len() - before; !fits {
			record.Deferred = append(record.Deferred, keep())
		}
		return true, err
	})
}
