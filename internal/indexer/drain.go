package indexer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"waldex/assembler"
	"waldex/internal/metrics"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/vector"
	"waldex/internal/worker"
	"waldex/raftstate"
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
	epochBurst          = 10
	// fenceTimeout is how long one source may take to raise the version before the next is asked.
	fenceTimeout = 5 * time.Second
	// unfencedAge is half of the minute for which OpenSearch, by default,
	// remembers the version of a deleted document.
	unfencedAge = 30 * time.Second
)

// drain turns one lane's marks into writes.
type drain struct {
	*Indexer
	revision   worker.Revision
	lane       model.Lane
	target     sink.Target
	index      sink.Generation
	assembler  *assembler.Assembler
	tenants    assembler.Tenants
	filler     *vector.Filler
	failed     worker.Task
	laneMeters *metrics.Lane
	pipeline   *pipeline
	pageSize   int
	// fannedOut counts the documents that this epoch's joins have led to.
	fannedOut int
	// lastRoots has the key at which each root table ended when this drain first walked it in an epoch.
	lastRoots map[model.TableID]model.Key
	epoch     raftstate.Epoch
	// notBefore is when the next page may start under a rate.
	notBefore time.Time
	// epochs paces the live lane, and is nil in the others.
	epochs *rate.Limiter
	// verified is when a quorum last confirmed the leadership.
	verified time.Time
}

func (d *drain) compile() (err error) {
	if d.assembler, err = assembler.New(d.index.Plan); err == nil {
		d.filler, err = vector.NewFiller(d.index.Plan)
	}
	return err
}

func (d *drain) run(ctx context.Context) error {
	if err := d.compile(); err != nil {
		return err
	}
	for {
		state, err := d.term.Await(ctx, d.revision.Topic(), func(s *raftstate.State) bool {
			g, _ := d.drainable(s)
			return g != nil && s.Work[d.revision.ID].Lanes[d.lane].Sealed.Marks > 0
		})
		if err != nil {
			return err
		}
		g, lane := d.revision.Fed(state), state.Work[d.revision.ID].Lanes[d.lane]
		if state.Version(g) <= lane.Sealed.Floor {
			err = d.raiseVersion(ctx, g)
		} else {
			err = d.drainEpoch(ctx, lane.Epoch-1, lane.Resume)
		}
		if errors.Is(err, sink.ErrIndexMissing) {
			err = errors.Join(raftstate.ErrStale, d.reconciler.Sync(ctx, d.revision.ID))
		}
		if err != nil {
			return err
		}
	}
}

// drainable gives the generation if the lane may be drained now.
func (d *drain) drainable(state *raftstate.State) (*raftstate.Generation, raftstate.Frontier) {
	if g := d.revision.Fed(state); g != nil {
		if frontier, ok := state.Drainable(g, d.lane); ok {
			return g, frontier
		}
	}
	return nil, nil
}

// awaitRows holds back a build that has caught up with the loads that it trails.
func (d *drain) awaitRows(ctx context.Context, reached raftstate.Frontier) error {
	_, err := d.term.Await(ctx, d.revision.Topic(), func(s *raftstate.State) bool {
		g, frontier := d.drainable(s)
		return g == nil || frontier.Beyond(reached)
	})
	return err
}

// raiseVersion makes a commit in any one of a generation's sources. Without it,
// on an idle database, the target would take the write for one that it has.
func (x *Indexer) raiseVersion(ctx context.Context, g *raftstate.Generation) error {
	// The root's comes first, since a commit there also brings now() up to date.
	root := model.VersionSource(g.Plan.Key.Table.Source)
	others := slices.DeleteFunc(slices.Clone(g.Sources), func(name string) bool { return name == root })
	for _, name := range append([]string{root}, others...) {
		limited, cancel := context.WithTimeout(ctx, fenceTimeout)
		err := x.sources.Fence(limited, name)
		cancel()
		if err == nil {
			return nil
		}
	}
	// The sources report what is wrong with them.
	return raftstate.ErrStale
}

// drainEpoch assembles each page while OpenSearch takes the end of the one before.
func (d *drain) drainEpoch(ctx context.Context, epoch raftstate.Epoch, from raftstate.Bookmark) error {
	if d.fannedOut = 0; d.lastRoots == nil || d.epoch != epoch {
		d.epoch, d.lastRoots = epoch, map[model.TableID]model.Key{}
	}
	finishing, pages := errgroup.WithContext(ctx)
	finishing.SetLimit(1)
	var err error
	for next := &from; next != nil && err == nil; {
		var p *page
		first, began := next == &from, time.Now()
		size, perSecond := d.pace(pages)
		p, err = d.sendPage(pages, epoch, *next, size)
		if err == nil {
			next = p.record.Resume
			if perSecond > 0 {
				d.notBefore = d.notBefore.Add(time.Duration(p.paced()) * time.Second / time.Duration(perSecond))
			}
			// Past the first page, Go returns when the one before is done. An outage
			// shrinks the pages, and its backlog must not be written at that size.
			finishing.Go(p.finish)
			if !first && pages.Err() == nil && time.Since(began) < d.viewAge()/8 {
				d.pageSize = min(largestPage, 2*d.pageSize)
			}
			if p.frontier != nil && p.record.Documents < int64(size) {
				err = d.awaitRows(pages, p.frontier)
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
	case errors.Is(err, sink.ErrOutdated), errors.Is(err, errPageOutdated):
		return raftstate.ErrStale
	case errors.Is(err, model.ErrEntryTooLarge):
		// The page's record has its rejects and deferred marks.
		d.pageSize = max(1, d.pageSize/8)
	case err == nil:
		d.pageSize = min(largestPage, 2*d.pageSize)
	}
	return err
}

// pace waits as a job's rate demands, and gives the next page's size.
func (d *drain) pace(ctx context.Context) (size, perSecond int) {
	g := d.revision.Fed(d.term.State())
	if g == nil || g.Job == nil || g.Job.Rate == 0 || d.lane != model.Bulk {
		return d.pageSize, 0
	}
	worker.Sleep(ctx, time.Until(d.notBefore))
	d.notBefore = time.Now()
	return min(d.pageSize, g.Job.Rate/2+1), g.Job.Rate
}

// paced counts the documents that a rate applies to. Rows that were inserted ahead of the
// walk are in the index already, and must not slow it unless they cost a query.
func (p *page) paced() int64 {
	if p.index.Plan.Query != nil {
		return p.record.Documents
	}
	return p.record.Documents - p.unchanged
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
		if err := d.term.ConfirmLeadership(); err != nil {
			return nil, err
		}
		d.verified = now
	}
	return d.term.View()
}

// sendPage builds a page from a new view, and hands its documents to the sink.
func (d *drain) sendPage(ctx context.Context, epoch raftstate.Epoch, from raftstate.Bookmark, size int) (*page, error) {
	p, err := d.openPage(ctx)
	if err != nil {
		return nil, err
	}
	view := p.view
	defer view.Close()
	p.record.Epoch, p.record.From = epoch, from
	p.batch.Observe = d.laneMeters.Request
	documents, began := p.newCollector(), time.Now()
	if err = d.collect(view, documents, p.record, size); err == nil {
		p.batch.Expect(documents.Len())
		err = d.helpers.assemble(view, documents, time.Since(began), p.add)
	}
	if err == nil {
		err = p.complete()
	}
	if err != nil {
		p.abandon()
		return nil, err
	}
	return p, nil
}

func (p *page) newCollector() assembler.Collector {
	g := p.view.Generation(p.revision.ID)
	if !g.HasParts() {
		documents := p.assembler.NewPage(p.view)
		documents.Frontier, documents.LastRoot = model.Key(p.frontier), p.lastRoot
		return documents
	}
	if p.tenants == nil {
		p.tenants = assembler.Tenants{}
	}
	documents := p.tenants.NewPage(p.view, p.view.Plans(g))
	documents.LastRoot = p.lastRoot
	return documents
}

// lastRoot keeps a walk of all roots from following the rows that are appended meanwhile. Those have
// marks of their own, and a walk that is slower than they come would never end.
func (p *page) lastRoot(table model.TableID) (_ model.Key, err error) {
	// The rows that a trailed load has yet to bring leave no marks, and a row's own mark is not forced.
	if p.lastRoots[table] == nil && p.frontier == nil && !p.turn.forced {
		p.lastRoots[table], err = p.view.LastKey(table)
	}
	return p.lastRoots[table], err
}

// collect walks marks until the page is full, and records where the next begins.
func (d *drain) collect(view *raftstate.View, documents assembler.Collector, record *raftstate.Drained, size int) error {
	g, cursor, walked := view.Generation(d.revision.ID), record.From.Cursor, 0
	// A backlog would hold up every later change, so it moves to the bulk lane,
	// unless it would wait there behind all of the index.
	lanes := &view.Work[d.revision.ID].Lanes
	backlog := d.lane == model.Live && lanes[d.lane].Sealed.Documents > liveBacklog &&
		!lanes[model.Bulk].Sealed.Whole && !lanes[model.Bulk].Open.Whole
	toWalk := size
	if backlog {
		toWalk = 0
	}
	return view.Marks(g, d.lane, record.Epoch, record.From.Mark, toWalk, func(mark model.Mark) (more bool, err error) {
		keep := func() model.Mark { return model.Mark{Edge: mark.Edge, Value: bytes.Clone(mark.Value)} }
		room := size - documents.Len()
		walked++
		if room <= 0 || walked > size {
			record.Resume = &raftstate.Bookmark{Mark: keep()}
			return false, nil
		}
		if backlog || view.Parks(g, mark) {
			cursor = nil
			record.Deferred = append(record.Deferred, keep())
			return true, nil
		}
		if d.lane == model.Bulk || mark.Edge == model.RootEdge || mark.Edge == model.IDEdge {
			_, cursor, err = documents.Add(mark, cursor, room)
			if cursor != nil {
				record.Resume = &raftstate.Bookmark{Mark: keep(), Cursor: cursor}
			}
			return cursor == nil, err
		}
		limit, before := max(smallFanOut, min(largeFanOut, largestPage-d.fannedOut)), documents.Len()
		fits, err := documents.TryAdd(mark, limit)
		d.fannedOut += documents.Len() - before
		if !fits {
			record.Deferred = append(record.Deferred, keep())
		}
		return true, err
	})
}
