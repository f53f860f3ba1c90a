package sinktest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/sink"
	"waldex/testenv"
)

// Subject is a target under test.
type Subject struct {
	Target sink.Target
	// Plan has a name that nothing else in the target uses. Its documents have a number n and a text pad.
	Plan *plan.Index
	// Holds gives the bodies that a user of the target would find in a generation, by id.
	Holds func(sink.Generation) map[string]json.RawMessage
}

// Run tests what every target promises. It calls start once for each subtest.
func Run(t *testing.T, start func(*testing.T) Subject) {
	for name, test := range map[string]func(*suite){
		"every call is idempotent":      (*suite).idempotence,
		"the highest version wins":      (*suite).versions,
		"ids stay text":                 (*suite).ids,
		"a reject holds up no other":    (*suite).rejects,
		"lanes write at once":           (*suite).lanes,
		"a cancelled batch fails":       (*suite).cancellation,
		"a new generation takes over":   (*suite).succession,
		"a slow batch brings none back": (*suite).slowBatch,
	} {
		t.Run(name, func(t *testing.T) {
			s := &suite{T: t, Subject: start(t)}
			s.Plan.HardDeletes = true
			s.gen = s.create(1)
			test(s)
		})
	}
}

type suite struct {
	*testing.T
	Subject
	gen sink.Generation
}

// leader is the log of one that is never deposed.
type leader struct{ epoch atomic.Uint64 }

func (l *leader) Begin(above uint64) (uint64, error) {
	l.epoch.Store(max(above, l.epoch.Load()))
	return l.epoch.Add(1), nil
}

func (*leader) Confirm() error { return nil }

func (s *suite) create(number int) sink.Generation {
	gen := sink.Generation{
		Alias: s.Plan.Name, Number: number, Plan: s.Plan, Fence: sink.NewFence(&leader{}),
		Stamp: sink.Stamp{Cluster: "suite", Nonce: fmt.Sprint(number)},
	}
	identity, err := s.Target.Create(s.Context(), gen)
	testenv.Must(s, err)
	gen.Identity = identity
	return gen
}

func (s *suite) batch(lane model.Lane, version model.Version) *sink.Batch {
	ctx, cancel := context.WithTimeout(s.Context(), testenv.Patience)
	s.Cleanup(cancel)
	return s.Target.NewBatch(ctx, s.gen, lane, version)
}

func (s *suite) flush(batch *sink.Batch, docs ...model.Document) {
	s.Helper()
	if rejects, err := Flush(batch, docs); err != nil || len(rejects) > 0 {
		s.Errorf("error %v, rejects %v", err, rejects)
	}
}

func (s *suite) send(version model.Version, docs ...model.Document) {
	s.Helper()
	s.flush(s.batch(model.Live, version), docs...)
}

// want takes each document's n by its id.
func (s *suite) want(want map[string]int) {
	s.Helper()
	testenv.Must(s, s.Target.Refresh(s.Context(), s.gen))
	got := map[string]int{}
	for id, body := range s.Holds(s.gen) {
		var document struct{ N int }
		testenv.Must(s, json.Unmarshal(body, &document))
		got[id] = document.N
	}
	if !maps.Equal(got, want) {
		s.Errorf("the target holds %v, want %v", got, want)
	}
}

func (s *suite) wantDrifted(want []bool, wanted ...sink.Wanted) {
	s.Helper()
	if got, err := s.Target.Drifted(s.Context(), wanted); err != nil || !slices.Equal(got, want) {
		s.Errorf("drifted: %v, %v; want %v", got, err, want)
	}
}

func (s *suite) idempotence() {
	ctx, target := s.Context(), s.Target
	if again := s.create(1).Identity; again == "" || again != s.gen.Identity || !target.Issued(again) {
		s.Fatalf("Create gave %q and then %q", s.gen.Identity, again)
	}
	for range 2 {
		s.send(10, Write("a", 1), Remove("b"))
		testenv.Must(s, errors.Join(target.Accepts(ctx, s.Plan), target.Configure(ctx, s.gen, s.Plan), target.Finish(ctx, s.gen)))
		if found, err := target.Examine(ctx, s.gen); err != nil || found != (sink.Found{Exists: true, Ours: true, Identity: s.gen.Identity}) {
			s.Errorf("Examine gave %+v, %v", found, err)
		}
	}
	s.want(map[string]int{"a": 1})
	if changes, err := target.Compare(ctx, s.gen, s.Plan); err != nil || len(changes) > 0 {
		s.Errorf("a plan differs from itself: %v, %v", changes, err)
	}
	for _, finding := range target.Diagnose(ctx, []string{s.Plan.Name}) {
		testenv.Must(s, finding.Err)
	}
	if code, fix := target.Unreachable(); code == "" || fix == "" || target.Problem(s.gen) != nil {
		s.Errorf("the code is %q, the fix %q, and the problem %v", code, fix, target.Problem(s.gen))
	}
	testenv.Must(s, errors.Join(target.Drop(ctx, s.gen), target.Drop(ctx, s.gen)))
}

func (s *suite) versions() {
	older := s.batch(model.Bulk, 10)
	s.send(20, Write("a", 2), Write("b", 2))
	s.flush(older, Write("a", 1), Remove("b"), Write("c", 1))
	s.want(map[string]int{"a": 2, "b": 2, "c": 1})
	// These two are equal as floats.
	s.send(1<<60, Write("a", 3))
	s.send(1<<60+1, Write("a", 4), Remove("b"))
	s.want(map[string]int{"a": 4, "c": 1})
}

func (s *suite) slowBatch() {
	slow := s.batch(model.Bulk, 10)
	s.send(20, Remove("a"))
	s.flush(slow, Write("a", 1), Write("b", 1))
	s.want(map[string]int{"b": 1})
}

func (s *suite) ids() {
	docs := []model.Document{{Action: model.Write, ID: "lines", Body: []byte("{\r\n \"n\": 7\n}\n")}, {Action: model.Write, ID: "empty", Body: []byte("{}")}}
	want := map[string]int{"lines": 7, "empty": 0}
	for _, id := range []string{`a"b`, `a\b`, "a\nb", "a/b?c#d", " ", "ü\u2028😀", `"}}` + "\n" + `{"delete":{"_id":"x`, strings.Repeat("é", 256)} {
		docs, want[id] = append(docs, Routed(Write(id, 1), id)), 1
	}
	s.send(10, docs...)
	s.want(want)
}

func (s *suite) rejects() {
	s.send(10, Write("list", 1))
	list := model.Document{Action: model.Write, ID: "list", Body: []byte("[1]")}
	rejects, err := Flush(s.batch(model.Live, 20), []model.Document{Write("first", 2), Write("", 2), list, Write("\xff", 2), Write("last", 2)})
	testenv.Must(s, err)
	WantRejects(s.T, rejects, map[model.DocumentID]string{"": "empty", "\xff": "UTF-8", "list": "not a JSON object"})
	s.want(map[string]int{"first": 2, "last": 2})
	s.send(20, Write("list", 3))
	s.want(map[string]int{"first": 2, "last": 2, "list": 3})
}

func (s *suite) lanes() {
	const count = 150
	var writing sync.WaitGroup
	for i, lane := range []model.Lane{model.Bulk, model.Urgent, model.Live} {
		version := model.Version(i + 1)
		batch := s.batch(lane, version)
		batch.Expect(count)
		writing.Go(func() { s.flush(batch, Padded(count, 1000, version)...) })
	}
	writing.Wait()
	want := map[string]int{}
	for i := range count {
		want[fmt.Sprint(i)] = 3
	}
	s.want(want)
}

func (s *suite) cancellation() {
	ctx, cancel := context.WithCancel(s.Context())
	batch := s.Target.NewBatch(ctx, s.gen, model.Live, 10)
	testenv.Must(s, batch.Add(Write("a", 1)))
	cancel()
	if _, err := batch.Flush(); !errors.Is(err, context.Canceled) {
		s.Errorf("Flush gave %v", err)
	}
}

func (s *suite) succession() {
	ctx, first := s.Context(), s.gen
	s.send(20, Write("a", 1), Write("b", 1))
	s.gen = s.create(2)
	s.send(20, Write("a", 2))
	testenv.Must(s, s.Target.Finish(ctx, s.gen))
	s.want(map[string]int{"a": 2})
	s.wantDrifted([]bool{false, false}, sink.Wanted{Generation: first}, sink.Wanted{Generation: s.gen})

	search := s.Target.Searchable()
	if search == nil {
		return
	}
	both := []sink.Wanted{{Generation: first, Aliases: &sink.Aliases{}}, {Generation: s.gen, Aliases: &sink.Aliases{}}}
	for i, serving := range both {
		_, err := search.Point(ctx, serving.Generation, *serving.Aliases)
		testenv.Must(s, err)
		s.wantDrifted([]bool{i != 0, i != 1}, both...)
	}
	testenv.Must(s, s.Target.Drop(ctx, first))
	s.wantDrifted([]bool{true, false}, sink.Wanted{Generation: first}, both[1])
	if count, err := search.Count(ctx, s.gen, "", nil); count != 1 || err != nil {
		s.Errorf("Count gave %d, %v", count, err)
	}
	s.gen = first
	if _, err := Flush(s.batch(model.Live, 30), []model.Document{Write("a", 3)}); !errors.Is(err, sink.ErrIndexMissing) {
		s.Errorf("a write to a dropped generation gave %v", err)
	}
}
