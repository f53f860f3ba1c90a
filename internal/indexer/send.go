package indexer

import (
	"bytes"

	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/sink"
)

// mostUnlistedBytes bounds the documents that wait for their addresses to be listed.
const mostUnlistedBytes = 1 << 20

// send hands a document to the sink, unless the target is known to be as it would leave it.
func (p *page) send(doc model.Document) error {
	if doc.Action == model.Skip {
		if doc.Reject == "" {
			p.targets.LeftOut.Note(p.revision.ID, doc.ID)
			p.record.Skipped++
		}
		return nil
	}
	listed, err := p.listed(doc)
	if err != nil {
		return err
	}
	verdict, err := p.turn.decide(doc, listed)
	if verdict == leaveOut {
		p.targets.LeftOut.Note(p.revision.ID, doc.ID)
	}
	switch {
	case err != nil:
		return err
	case verdict == listFirst:
		return p.sendOnceListed(doc)
	case verdict == sendAndUnlist:
		p.removed = append(p.removed, sink.Address{ID: doc.ID, Routing: doc.Routing})
	case verdict == leaveOut && doc.Action == model.Write:
		p.unchanged++
		p.record.Skipped++
		return nil
	case verdict == postpone:
		p.record.Deferred = append(p.record.Deferred, model.IDMark(doc.ID, doc.Routing))
		p.postponed++
		fallthrough
	case verdict == leaveOut:
		if doc.Action != model.Vacate {
			p.record.Skipped++
		}
		return nil
	}
	if doc.Action != model.Write {
		p.targets.DeletesSent(p.revision.ID).Add(1)
	}
	return p.batch.Add(doc)
}

// listed also counts, for a removal, the addresses that the list cannot answer for.
func (p *page) listed(doc model.Document) (bool, error) {
	if !p.turn.listing.Kept {
		return false, nil
	}
	if doc.Action != model.Write {
		// After a recovery, the entry that listed it may be gone with the lost members.
		// A reject may be a repair's delete of what someone else wrote.
		rejected, err := p.view.HasNote(p.revision.ID, raftstate.Rejected, doc.ID)
		if p.term.Recovered || rejected || err != nil {
			return true, err
		}
	}
	return p.view.Listed(p.revision.ID, model.IDMark(doc.ID, doc.Routing))
}

func (p *page) sendOnceListed(doc model.Document) error {
	doc.Body = bytes.Clone(doc.Body)
	p.unlisted, p.unlistedBytes = append(p.unlisted, doc), p.unlistedBytes+len(doc.Body)
	if len(p.unlisted) < worker.MarksPerEntry && p.unlistedBytes < mostUnlistedBytes {
		return nil
	}
	return p.list()
}

// list logs the addresses of the waiting documents, and only then sends those. In the other
// order, the next leader might not know of a document that it has to remove.
func (p *page) list() error {
	waiting := p.unlisted
	if waiting == nil {
		return nil
	}
	p.unlisted, p.unlistedBytes = nil, 0
	list := &raftstate.List{Generation: p.revision.ID, Version: p.record.Version}
	for _, doc := range waiting {
		list.Marks = append(list.Marks, model.IDMark(doc.ID, doc.Routing))
	}
	err := p.term.Propose(list)
	for i := 0; i < len(waiting) && err == nil; i++ {
		err = p.batch.Add(waiting[i])
	}
	return err
}

// finalRemovals gives the removals after which the target surely has no copy.
func (p *page) finalRemovals(untaken []model.DocumentID) (marks []model.Mark) {
	open := map[model.DocumentID]bool{}
	for _, id := range untaken {
		open[id] = true
	}
	for _, at := range p.batch.Provisional() {
		open[at.ID] = true
	}
	for _, at := range p.removed {
		if !open[at.ID] {
			marks = append(marks, model.IDMark(at.ID, at.Routing))
		}
	}
	return marks
}
