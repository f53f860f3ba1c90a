package indexer

import (
	"errors"
	"hash/maphash"
	"slices"
	"sync"

	"waldex/internal/model"
	"waldex/raftstate"
)

// mostRecent is how many documents, of all generations together, a leader is sure to
// remember. It keeps up to twice as many, in about 20 MB.
const mostRecent = 110_000

// errPageOutdated ends a page that has been open for so long that recent has forgotten what came after it.
var errPageOutdated = errors.New("the page is older than what is remembered of later ones")

// recent remembers what this term has lately sent, and left unsent, of each document. It
// lets a page leave out a write that would change nothing, and a removal of what is not there.
//
// What is left out raises no version in the target, so the target could not refuse an older
// page's write. Its invariant: what a page decided is remembered for as long as a page that
// was opened before it can still decide anything.
type recent struct {
	seed  maphash.Seed
	limit int

	mu sync.Mutex
	// A document is in young or in old. When young is full, old is forgotten.
	young, old map[recentKey]history
	// clock orders the opening of pages among decisions and outcomes.
	clock uint64
	open  map[model.GenerationID][]*turn
}

// recentKey has a hash of the id, since a map without pointers costs the collector nothing.
// Two documents that share one are only sent more often.
type recentKey struct {
	generation model.GenerationID
	id         uint64
}

// history is what is remembered of one id, under any routing.
type history struct {
	// digest is that of the document that the target is known to have, or zero.
	digest uint64
	// sent, written and skipped are the highest versions at which anything was sent, a
	// document was, and something was left out.
	sent, written, skipped model.Version
	// changed is the clock at the last skip or outcome, and sending counts what has no outcome yet.
	changed uint64
	sending int32
}

func newRecent(limit int) *recent {
	return &recent{seed: maphash.MakeSeed(), limit: limit, young: map[recentKey]history{}, open: map[model.GenerationID][]*turn{}}
}

// turn is one page's use of recent.
type turn struct {
	*recent
	generation model.GenerationID
	revision   uint64
	opened     uint64
	// These are set once the page has its view. A forced page leaves nothing out.
	version model.Version
	forced  bool
	listing raftstate.Listing

	outdated bool
	sends    []send
}

type send struct {
	key    recentKey
	digest uint64
}

// begin must be called before the page's view is taken. The turn must end.
func (r *recent) begin(generation model.GenerationID, revision uint64) *turn {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clock++
	t := &turn{recent: r, generation: generation, revision: revision, opened: r.clock}
	r.open[generation] = append(r.open[generation], t)
	return t
}

// verdict is what a page is to do with a document.
type verdict uint8

const (
	sendIt verdict = iota
	// listFirst is a write that the log must first allow for.
	listFirst
	// sendAndUnlist is a removal after which the target has no copy, unless a later write lists it again.
	sendAndUnlist
	leaveOut
	// postpone is for a document that a later page has left as it is. It must be built again.
	postpone
)

// decide takes a document with something to send, and whether the page's view lists its address.
func (t *turn) decide(doc model.Document, listed bool) (verdict, error) {
	key, writes := t.keyOf(doc.ID), doc.Action == model.Write
	var digest uint64
	if writes {
		digest = t.digestOf(doc)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.outdated {
		return 0, errPageOutdated
	}
	h := t.get(key)
	unchanged := writes && h.digest == digest
	// Another page's records may be missing from this one's view.
	unsure := h.sending > 0 || h.changed > t.opened && h.sent > 0
	switch {
	case !t.forced && (unchanged || !writes && t.listing.Complete() && !listed && !unsure):
		if len(t.open[t.generation]) > 1 || unchanged {
			t.clock++
			h.skipped, h.changed = max(h.skipped, t.version), t.clock
			t.put(key, h)
		}
		return leaveOut, nil
	case t.version < h.skipped && !unchanged:
		return postpone, nil
	}

	v := sendIt
	switch {
	case !t.listing.Kept:
	case writes && (!listed || unsure):
		v = listFirst
	case !writes && (listed || unsure) && doc.Action != model.Withdraw && t.version > h.written:
		v = sendAndUnlist
	}
	if writes {
		h.written = max(h.written, t.version)
	}
	if t.version >= h.sent {
		h.sent, h.digest = t.version, 0
	}
	h.sending++
	t.put(key, h)
	t.sends = append(t.sends, send{key, digest})
	return v, nil
}

// end follows the page's record, or its failure. If all got through, the target has
// what was sent, but for the documents that it did not take.
func (t *turn) end(delivered bool, untaken []model.DocumentID) {
	void := map[recentKey]bool{}
	for _, id := range untaken {
		void[t.keyOf(id)] = true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.clock++
	for _, s := range t.sends {
		h := t.get(s.key)
		h.sending, h.changed = h.sending-1, t.clock
		if h.sent == t.version {
			h.digest = 0
			// Another send at this version may yet land, in its place or after it.
			if delivered && !void[s.key] && h.sending == 0 {
				h.digest = s.digest
			}
		}
		t.put(s.key, h)
	}
	t.open[t.generation] = slices.DeleteFunc(t.open[t.generation], func(other *turn) bool { return other == t })
	if len(t.open[t.generation]) == 0 {
		delete(t.open, t.generation)
	}
}

func (t *turn) keyOf(id model.DocumentID) recentKey {
	return recentKey{t.generation, maphash.String(t.seed, string(id))}
}

// digestOf is never zero. A new revision may map the same document otherwise, so it has another.
func (t *turn) digestOf(doc model.Document) uint64 {
	return 1 | maphash.Comparable(t.seed, struct {
		revision, body uint64
		id             model.DocumentID
		routing        string
	}{t.revision, maphash.Bytes(t.seed, doc.Body), doc.ID, doc.Routing})
}

func (r *recent) get(key recentKey) history {
	if h, found := r.young[key]; found {
		return h
	}
	return r.old[key]
}

func (r *recent) put(key recentKey, h history) {
	r.young[key] = h
	delete(r.old, key)
	if len(r.young) >= r.limit {
		r.age()
	}
}

// age forgets the old documents, except those that open pages depend on. If those are
// many, the pages have been open for too long, and start again.
func (r *recent) age() {
	kept := 0
	for key, h := range r.old {
		needs := func(t *turn) bool { return !t.outdated && t.opened < h.changed }
		waiting := r.open[key.generation]
		if h.sending == 0 && kept >= r.limit/2 {
			for _, t := range waiting {
				t.outdated = t.outdated || needs(t)
			}
		}
		if h.sending > 0 || slices.ContainsFunc(waiting, needs) {
			r.young[key] = h
			kept++
		}
	}
	clear(r.old)
	if r.old == nil {
		r.old = map[recentKey]history{}
	}
	r.young, r.old = r.old, r.young
}
