package leader

import (
	"context"
	"slices"
	"strings"

	"waldex/internal/model"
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
	// asked are documents that wait for their query.
	asked     []model.Document
	askedKeys int
}

func (p *page) add(doc model.Document) error {
	if doc.Action == model.Query {
		return p.ask(doc)
	}
	if doc.Action != model.Vacate {
		p.record.Documents++
		note := model.Reject{ID: doc.ID, Routing: doc.Routing, Reason: doc.Reject}
		if err := p.note(raftstate.Rejected, doc.Reject != "", note); err != nil {
			return err
		}
		if err := p.note(raftstate.Shared, doc.Shared, note); err != nil {
			return err
		}
	}
	if doc.Action == model.Skip {
		return p.ctx.Err()
	}
	return p.batch.Add(doc)
}

// note records that something holds of a document, or no longer does.
func (p *page) note(kind raftstate.NoteKind, holds bool, note model.Reject) error {
	if holds {
		note.Version = p.record.Version
		note.Reason = strings.ToValidUTF8(note.Reason[:min(len(note.Reason), longestReason)], "")
		p.record.Noted[kind] = append(p.record.Noted[kind], note)
		return nil
	}
	had, err := p.view.HasNote(p.generation, kind, note.ID)
	if had {
		p.record.Cleared[kind] = append(p.record.Cleared[kind], note.ID)
	}
	return err
}

// finish waits for OpenSearch's answers, and only then lets the marks go.
func (p *page) finish() error {
	defer p.cancel()
	rejects, err := p.batch.Flush()
	if err != nil {
		return err
	}
	refused := map[model.DocumentID]bool{}
	for _, reject := range rejects {
		refused[reject.ID] = true
		if err := p.note(raftstate.Rejected, true, reject); err != nil {
			return err
		}
	}
	cleared := &p.record.Cleared[raftstate.Rejected]
	*cleared = slices.DeleteFunc(*cleared, func(id model.DocumentID) bool { return refused[id] })
	p.troubles.clear(p.failed)
	p.count()
	// The record seals the next epoch, so changes gather for as long as it waits.
	if p.epochs != nil && p.record.Resume == nil {
		sleep(p.ctx, p.epochs.Reserve().Delay())
	}
	return p.propose(p.record)
}

func (p *page) count() {
	epoch := p.view.Work[p.generation].Lanes[p.lane].Sealed
	// Marks that moved to the bulk lane count there.
	if epoch.Marks -= int64(len(p.record.Deferred)); p.record.Resume != nil {
		epoch.Marks = 0
	}
	p.meters.Page(p.record.Documents, epoch.Marks, epoch.Since)
}
