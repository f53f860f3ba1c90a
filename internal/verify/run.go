package verify

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/vector"
	"waldex/replication"
	"waldex/sink"
)

const (
	// A batch is the documents of one transaction and of one request to the index.
	firstBatch, largestBatch = 100, 2000
	batchBytes               = 2 << 20
	// workers is how many batches are under way, so that both servers are kept busy.
	workers = 2
)

// Options say what to compare. The zero value is every document, with Postgres.
type Options struct {
	// Sample is how many rows, and how many of the index's documents, to pick at random.
	Sample  int    `json:"sample,omitempty"`
	CountBy string `json:"count_by,omitempty"`
	Repair  bool   `json:"repair,omitempty"`
	// Against is an index or alias on the same target, to compare with in place of Postgres.
	Against string `json:"against,omitempty"`
}

// Turns limits how many transactions the runs that share it have at once.
type Turns chan struct{}

// NewTurns gives Turns that leave connections for loads and queries.
func NewTurns() Turns { return make(Turns, workers) }

// Subject is a generation, and what feeds it.
type Subject struct {
	Pipeline
	Index   sink.Generation
	Target  sink.Searchable
	Tables  map[model.TableID]*plan.Table
	Sources map[string]*replication.Source
	Turns   Turns
	// Rows is about how many the root table has, and Began where the sources stood at the start.
	Rows  int64
	Began Positions
	// Now gives the store's present value of now(). Without a store, it is nil for this machine's time.
	Now func() model.Moment
	// Waiting is told what a read is waiting for, and Progress of documents that were looked at.
	Waiting  func(what string)
	Progress func(pass Pass, documents int)
	// Spent, if set, is told for how long Postgres worked on each read. It may hold the run up.
	Spent func(context.Context, time.Duration)
	// Among is set where each tenant has a plan. It selects the documents of this one, or else those
	// that are no tenant's, and then no rows. IsTenant tells of a tenant that has come meanwhile.
	Among    sink.Routings
	IsTenant func(routing string) bool
	// Unrefreshed lists the index's documents as searches see them, without a refresh.
	Unrefreshed bool
	// Evict removes copies whose version is too high to be overwritten.
	Evict func(context.Context, []sink.Copy) error
}

// Pass is a part of a run.
type Pass int

const (
	// Comparing goes through the documents that there should be.
	Comparing Pass = iota
	// Listing goes through those that there are.
	Listing
)

// Pipeline is what a run needs of the leader.
type Pipeline interface {
	// Version is at or above that of every document that waldex has written.
	Version() model.Version
	// LeftOut reports whether, from some moment on, a document may have gone unsent because the index was right already.
	LeftOut(id model.DocumentID, since time.Time) bool
	// Position gives the store's version and commits, once reads can see them.
	Position(context.Context) (model.Version, Positions, error)
	// CatchUp returns once all that was committed before the call is written or rejected.
	CatchUp(context.Context) error
	// Inspect lends a view of the store.
	Inspect(func(Store) error) error
	// Rewrite has what lies at the addresses written again, or removed.
	Rewrite([]sink.Address) error
	// Reload has tables read again, unless it reports false. CatchUp waits for that.
	Reload([]model.TableID) (bool, error)
}

// Store is the row store at one moment.
type Store interface {
	Each(by *plan.Lookup, probe model.Probe, after model.Key, visit func(model.Key, model.Row) (more bool, err error)) error
	// Reject gives nil for a document that is none.
	Reject(model.DocumentID) (*model.Reject, error)
	// Due gives the moment at which a document is to be written again, if there is one.
	Due(model.DocumentID) (model.Moment, error)
	// Vectors gives those that show at its version, and Waits reports whether a document waits for some of one field.
	Vectors() vector.Lookup
	Waits(field int, id model.DocumentID) (bool, error)
	// Lanes lists those in which any of the marks waits.
	Lanes([]model.Mark) ([]model.Lane, error)
}

// run is one comparison.
type run struct {
	Subject
	Options
	tally
	join    *join
	ignored []string
	// rounded are the k-NN fields, whose numbers an engine keeps as float32.
	rounded []string
	ingest  ingest
	// width is the bytes of a document in the last batch.
	width    atomic.Int64
	suspects chan *suspect
	unmended unmended
}

func newRun(ctx context.Context, subject Subject, options Options) (r *run, err error) {
	pipelines, err := subject.Target.Pipelines(ctx, subject.Index)
	if err != nil {
		return nil, err
	}
	r = &run{Subject: subject, Options: options, tally: tally{fields: map[string]*FieldSummary{}, groups: map[string]*Group{}}}
	r.width.Store(batchBytes / firstBatch)
	r.ingest.pipelines = pipelines
	if r.ignored, err = ignoredFields(subject.Index.Plan); err != nil {
		return nil, err
	}
	r.result = Result{Name: subject.Index.Alias, Generation: subject.Index.Name(), Against: options.Against}
	r.rounded = subject.Index.Plan.Types.VectorPaths()
	if r.join, err = newJoin(subject); err == nil {
		err = r.join.withVectors(r.storedVectors)
	}
	return r, err
}

// Run compares a generation that has caught up.
func Run(ctx context.Context, subject Subject, options Options) (Result, error) {
	r, err := newRun(ctx, subject, options)
	switch {
	case err != nil:
		return Result{}, err
	case options.Against != "":
		err = r.examine(ctx, r.lookAgainst, r.compareOurs, r.listTheirs)
	default:
		if err = r.examine(ctx, r.look, r.compareRows, r.listDocuments); err == nil {
			err = r.mendStore(ctx)
		}
	}
	r.result.Ignored = slices.Concat(r.ignored, r.ingest.fields())
	return r.finish(), err
}

// pass starts a function for each batch. Those name the suspects.
type pass func(ctx context.Context, start func(batch func() error)) error

// examine makes the passes in turn, and meanwhile looks again at their suspects.
func (r *run) examine(ctx context.Context, again look, passes ...pass) error {
	r.suspects = make(chan *suspect, 2*largestBatch)
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return r.recheck(ctx, again) })
	both.Go(func() error {
		defer close(r.suspects)
		for _, pass := range passes {
			batches, ctx := errgroup.WithContext(ctx)
			batches.SetLimit(workers)
			err := pass(ctx, batches.Go)
			if failure := batches.Wait(); failure != nil {
				return failure
			} else if err != nil {
				return err
			}
		}
		return nil
	})
	return both.Wait()
}

// inBatches starts a function for each part of items, sized by the documents so far.
func inBatches[T any](ctx context.Context, r *run, items []T, start func(func() error), batch func([]T) error) error {
	for len(items) > 0 && ctx.Err() == nil {
		some := items[:min(len(items), largestBatch, int(batchBytes/r.width.Load())+1)]
		items = items[len(some):]
		start(func() error { return batch(some) })
	}
	return ctx.Err()
}

// sift counts the documents that are right, and hands the others on as suspects.
func (r *run) sift(ctx context.Context, suspects []*suspect, seen []observation) error {
	size := 0
	for i := range seen {
		if size += seen[i].size; !seen[i].Kind.drift() {
			r.add(&seen[i])
		} else if err := r.suspect(ctx, suspects[i], seen[i].size); err != nil {
			return err
		}
	}
	if size > 0 {
		r.width.Store(int64(size/len(seen) + 1))
	}
	return nil
}

func (r *run) suspect(ctx context.Context, s *suspect, size int) error {
	s.size = size
	select {
	case r.suspects <- s:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// patience is how long a read is tried again, so that a long run outlasts a
// restart of a server or a migration's lock.
const patience = 30 * time.Second

func patiently(ctx context.Context, attempt func() error) error {
	began := time.Now()
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		err := attempt()
		if err == nil || time.Since(began) > patience || lasting(err) {
			return err
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func lasting(err error) bool {
	for _, final := range []error{errNoRoom, replication.ErrBadValue, replication.ErrTableChanged, sink.ErrIndexMissing} {
		if errors.Is(err, final) {
			return true
		}
	}
	return model.IsProblem(err)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
