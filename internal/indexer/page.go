package indexer

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/sink"
)

// longestReason bounds what a reject costs the log.
const longestReason = 500

// page is some documents of one view, on their way to the index.
type page struct {
	*drain
	// ctx ends when the view is too old to send from.
	ctx    context.Context
	cancel context.CancelFunc
	// view is open until the last document has been added. Its state stays readable.
	view   *raftstate.View
	batch  *sink.Batch
	record *raftstate.Drained
	turn   *turn
	// frontier is the view's.
	frontier raftstate.Frontier
	// unlisted are writes that wait for the log, and removed the removals that may end a listing.
	unlisted      []model.Document
	unlistedBytes int
	removed       []sink.Address
	// postponed counts the marks in record.Deferred that stand for one of the page's documents.
	postponed int
	// unchanged counts the writes that were left out, since the index has them.
	unchanged int64
	// asked are documents that wait for their query.
	asked     []model.Document
	askedKeys int
	// useBytes is about the size of record.Uses.
	useBytes int
	// body is the buffer of the last document that got its vectors.
	body []byte
	// retried has the earlier rejects of documents that an ingest pipeline failed on.
	retried map[model.DocumentID]*model.Reject
}

// openPage takes a new view, and starts a batch at its version. The caller closes the
// view, and ends the page with finish or abandon.
func (d *drain) openPage(ctx context.Context) (*page, error) {
	turn := d.recent.begin(d.revision.ID, d.revision.Number)
	view, err := d.currentView()
	if err != nil {
		turn.end(false, nil)
		return nil, err
	}
	g, frontier := d.drainable(view.State)
	if g == nil {
		view.Close()
		turn.end(false, nil)
		return nil, raftstate.ErrStale
	}
	work := view.Work[g.ID]
	turn.version, turn.listing = view.Version(g), work.Listing
	// The first format does not log which marks are forced.
	turn.forced = work.Lanes[d.lane].Sealed.Forced || g.Refilling() || view.Format() == model.FirstFormat
	ctx, cancel := context.WithTimeout(ctx, d.viewAge())
	return &page{
		drain: d, ctx: ctx, cancel: cancel, view: view, frontier: frontier, turn: turn, batch: d.target.NewBatch(ctx, d.index, d.lane, turn.version),
		record:  &raftstate.Drained{Generation: g.ID, Revision: g.Revision, Lane: d.lane, Version: turn.version},
		retried: map[model.DocumentID]*model.Reject{},
	}, nil
}

func (p *page) abandon() {
	p.cancel()
	_, _ = p.batch.Flush() // only to wait for its requests to end
	p.turn.end(false, nil)
}

// complete sends what waits for more documents, once there are none.
func (p *page) complete() error {
	if err := p.runQuery(); err != nil {
		return err
	}
	return p.list()
}

func (p *page) add(doc model.Document) error {
	if doc.Action == model.Query {
		return p.ask(doc)
	}
	if doc.Action != model.Vacate {
		p.record.Documents++
		refusal, err := p.fill(&doc)
		if err != nil {
			return err
		}
		note := model.Reject{ID: doc.ID, Routing: doc.Routing, Reason: cmp.Or(doc.Reject, refusal), Indexed: refusal != ""}
		if err := p.note(raftstate.Rejected, note.Reason != "", note); err != nil {
			return err
		}
		if err := p.note(raftstate.Shared, doc.Shared, note); err != nil {
			return err
		}
		if err := p.noteDue(doc); err != nil {
			return err
		}
		if err := p.recall(doc.ID); err != nil {
			return err
		}
	}
	if doc.Action == model.Skip && doc.Reject != "" {
		doc.Action = model.Withdraw
	}
	return p.send(doc)
}

// recall keeps a document's earlier reject for when the view is closed.
func (p *page) recall(id model.DocumentID) error {
	if p.view.Work[p.revision.ID].Retried == 0 {
		return nil
	}
	earlier, err := p.view.Note(p.revision.ID, raftstate.Rejected, id)
	if earlier != nil && earlier.Retried() {
		p.retried[id] = earlier
	}
	return err
}

// giveUp reports whether a document that the pipeline has failed on once more loses its old copy.
func (p *page) giveUp(id model.DocumentID) bool {
	earlier := p.retried[id]
	return earlier != nil && (earlier.Removed || p.pipeline.singlesOut(earlier))
}

// note records that something holds of a document, or no longer does.
func (p *page) note(kind raftstate.NoteKind, holds bool, note model.Reject) error {
	if holds {
		note.Version = p.record.Version
		note.Reason = strings.ToValidUTF8(note.Reason[:min(len(note.Reason), longestReason)], "")
		p.record.Noted[kind] = append(p.record.Noted[kind], note)
		return nil
	}
	had, err := p.view.HasNote(p.revision.ID, kind, note.ID)
	if had {
		p.record.Cleared[kind] = append(p.record.Cleared[kind], note.ID)
	}
	return err
}

// finish waits for OpenSearch's answers, and only then lets the marks go.
func (p *page) finish() (err error) {
	defer p.cancel()
	var untaken []model.DocumentID
	defer func() { p.turn.end(err == nil, untaken) }()
	p.batch.GiveUp = p.giveUp
	rejects, err := p.batch.Flush()
	if err != nil {
		return err
	}
	p.targets.DeletesSent(p.revision.ID).Add(int64(len(rejects)))
	refused := map[model.DocumentID]bool{}
	for _, reject := range rejects {
		refused[reject.ID], untaken = true, append(untaken, reject.ID)
		if earlier := p.retried[reject.ID]; earlier != nil && reject.Retried() {
			reject.FailingSince = earlier.FailingSince
		}
		if err := p.note(raftstate.Rejected, true, reject); err != nil {
			return err
		}
	}
	cleared := &p.record.Cleared[raftstate.Rejected]
	*cleared = slices.DeleteFunc(*cleared, func(id model.DocumentID) bool { return refused[id] })
	untaken = append(untaken, p.batch.Conflicts()...)
	p.record.Provisional, p.record.Removed = worker.MarksOf(p.batch.Provisional()), p.finalRemovals(untaken)
	p.term.Problems.Clear(p.failed)
	p.count()
	// The record seals the next epoch, so changes gather for as long as it waits.
	if p.epochs != nil && p.record.Resume == nil {
		worker.Sleep(p.ctx, p.epochs.Reserve().Delay())
	}
	return p.term.Propose(p.record)
}

func (p *page) count() {
	epoch := p.view.Work[p.revision.ID].Lanes[p.lane].Sealed
	// Marks that moved to the bulk lane count there.
	epoch.Marks -= int64(len(p.record.Deferred) - p.postponed)
	if p.record.Resume != nil {
		epoch.Marks = 0
	}
	p.laneMeters.Page(p.record.Documents-p.record.Skipped, p.record.Skipped, epoch.Marks, epoch.Since)
}
