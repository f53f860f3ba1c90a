package indexer

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"waldex/internal/model"
	"waldex/raftstate"
)

// world is some documents, a target and a list, with pages that advance in any order.
type world struct {
	*testing.T
	dice   *rand.Rand
	recent *recent
	// states has each version's bodies by id. An empty one is no document.
	states [][]string
	target []stored
	// listed has the version at which each id was listed, or 0.
	listed []model.Version
	marks  []int
	pages  []*modelPage
	sent   int
}

type stored struct {
	version model.Version
	body    string
}

type modelPage struct {
	*turn
	listedThen            []model.Version
	marks, left, flying   []int
	toList, gone, delayed []int
	untaken               []model.DocumentID
}

const modelDocuments = 6

func idOf(n int) model.DocumentID { return model.DocumentID(fmt.Sprint(n)) }

func (w *world) change() {
	next, n := slices.Clone(w.states[len(w.states)-1]), w.dice.IntN(modelDocuments)
	next[n] = []string{"", "", "a", "b"}[w.dice.IntN(4)]
	w.states, w.marks = append(w.states, next), append(w.marks, n)
}

func (w *world) open() {
	p := &modelPage{turn: w.recent.begin(1, 1), listedThen: slices.Clone(w.listed)}
	p.version, p.listing = model.Version(len(w.states)-1), raftstate.Listing{Kept: true}
	p.marks, w.marks = slices.Compact(slices.Sorted(slices.Values(w.marks))), nil
	p.left = slices.Clone(p.marks)
	w.dice.Shuffle(len(p.left), func(i, j int) { p.left[i], p.left[j] = p.left[j], p.left[i] })
	w.pages = append(w.pages, p)
}

func (w *world) decide(p *modelPage) {
	n := p.left[0]
	p.left = p.left[1:]
	doc := model.Document{Action: model.Remove, ID: idOf(n), Body: []byte(w.states[p.version][n])}
	if len(doc.Body) > 0 {
		doc.Action = model.Write
	}
	verdict, err := p.decide(doc, p.listedThen[n] > 0)
	switch {
	case errors.Is(err, errPageOutdated):
		w.fail(p)
	case verdict == listFirst:
		p.toList = append(p.toList, n)
	case verdict == sendAndUnlist:
		p.gone, p.flying = append(p.gone, n), append(p.flying, n)
	case verdict == sendIt:
		p.flying = append(p.flying, n)
	case verdict == postpone:
		p.delayed = append(p.delayed, n)
	}
}

func (w *world) land(p *modelPage) {
	n := p.flying[0]
	p.flying = p.flying[1:]
	if w.sent++; p.version > w.target[n].version {
		w.target[n] = stored{p.version, w.states[p.version][n]}
	} else {
		p.untaken = append(p.untaken, idOf(n))
	}
}

func (w *world) fail(p *modelPage) {
	for len(p.flying) > 0 && w.dice.IntN(2) == 0 {
		w.land(p)
	}
	w.close(p, false, p.marks)
}

func (w *world) close(p *modelPage, delivered bool, marks []int) {
	p.end(delivered, p.untaken)
	w.marks = append(w.marks, marks...)
	w.pages = slices.DeleteFunc(w.pages, func(other *modelPage) bool { return other == p })
}

func (w *world) advance(p *modelPage) {
	switch {
	case len(p.left) > 0:
		w.decide(p)
	case len(p.toList) > 0:
		for _, n := range p.toList {
			w.listed[n] = max(w.listed[n], p.version)
		}
		p.flying, p.toList = append(p.flying, p.toList...), nil
	case len(p.flying) > 0:
		w.land(p)
	default:
		for _, n := range p.gone {
			if !slices.Contains(p.untaken, idOf(n)) && w.listed[n] < p.version {
				w.listed[n] = 0
			}
		}
		w.close(p, true, p.delayed)
	}
}

func (w *world) drain() {
	for len(w.pages) > 0 || len(w.marks) > 0 {
		if len(w.pages) == 0 {
			w.open()
		}
		w.advance(w.pages[w.dice.IntN(len(w.pages))])
	}
}

func newWorld(t *testing.T, seed uint64, limit int) *world {
	return &world{
		T: t, dice: rand.New(rand.NewPCG(seed, 0)), recent: newRecent(limit),
		states: [][]string{make([]string, modelDocuments)}, target: make([]stored, modelDocuments), listed: make([]model.Version, modelDocuments),
	}
}

func TestWhatIsLeftOutNeverLeavesATargetWrong(t *testing.T) {
	for seed := range uint64(4000) {
		limit := []int{2, 4, 100}[seed%3]
		w := newWorld(t, seed, limit)
		for range 120 {
			switch roll := w.dice.IntN(100); {
			case roll < 25:
				w.change()
			case roll < 45 && len(w.marks) > 0 && len(w.pages) < 4:
				w.open()
			case len(w.pages) == 0:
			case roll < 47:
				w.fail(w.pages[w.dice.IntN(len(w.pages))])
			case roll < 48: // the leader changes
				for len(w.pages) > 0 {
					w.fail(w.pages[0])
				}
				w.recent = newRecent(limit)
			default:
				// The newer pages are the faster, as the urgent lane is.
				w.advance(w.pages[max(w.dice.IntN(len(w.pages)), w.dice.IntN(len(w.pages)))])
			}
		}
		w.drain()
		for n, want := range w.states[len(w.states)-1] {
			if got := w.target[n].body; got != want || got != "" && w.listed[n] == 0 {
				t.Fatalf("seed %d: document %d is %q, listed at %d; want %q", seed, n, got, w.listed[n], want)
			}
		}
	}
}

func TestMarksThatChangeNothingSendNothing(t *testing.T) {
	w := newWorld(t, 1, 100)
	for range 30 {
		w.change()
		w.drain()
	}
	before := w.sent
	w.states, w.marks = append(w.states, w.states[len(w.states)-1]), []int{0, 1, 2, 3, 4, 5}
	if w.drain(); w.sent != before || before == 0 {
		t.Errorf("%d documents were sent before, and %d after", before, w.sent)
	}
}

func TestRecentIsBoundedBesideAPageThatNeverEnds(t *testing.T) {
	const limit = 100
	r := newRecent(limit)
	stuck := r.begin(1, 1)
	for n := range 50 * limit {
		later := r.begin(1, 1)
		later.version, later.listing = 2, raftstate.Listing{Kept: true}
		if verdict, err := later.decide(model.Document{Action: model.Remove, ID: idOf(n)}, false); verdict != leaveOut || err != nil {
			t.Fatalf("got %v, %v", verdict, err)
		}
		later.end(true, nil)
	}
	if remembered := len(r.young) + len(r.old); remembered > 3*limit {
		t.Errorf("%d documents are remembered", remembered)
	}
	if _, err := stuck.decide(model.Document{Action: model.Write, ID: idOf(0)}, false); !errors.Is(err, errPageOutdated) {
		t.Errorf("the old page may still write: %v", err)
	}
}
