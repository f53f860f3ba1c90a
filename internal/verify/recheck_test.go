package verify

import (
	"context"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/sink"
	"waldex/testenv"
)

// undoing is a pipeline and its index, where a row is changed before each of the first reads and changed
// back after it. No real server can be timed so. The index is right each time, so nothing is sent to it.
type undoing struct {
	Pipeline
	sink.Searchable
	*fixture
	do, undo string
	times    int
	copy     sink.Copy
	version  model.Version
	leftOut  time.Time
}

func (u *undoing) Version() model.Version                           { return u.version }
func (u *undoing) LeftOut(_ model.DocumentID, since time.Time) bool { return u.leftOut.After(since) }
func (*undoing) Inspect(func(Store) error) error                    { return nil }

func (u *undoing) Position(context.Context) (model.Version, Positions, error) {
	if u.times > 0 {
		u.exec(model.DefaultSource, u.do)
	}
	return u.version, nil, nil
}

func (u *undoing) CatchUp(context.Context) error {
	if u.times > 0 {
		u.exec(model.DefaultSource, u.undo)
		u.times, u.version, u.leftOut = u.times-1, u.version+2, time.Now()
	}
	return nil
}

func (u *undoing) Get(_ context.Context, _ sink.Generation, _ []sink.Address, visit func(int, sink.Copy)) error {
	visit(0, u.copy)
	return nil
}

func TestAChangeThatIsUndoneBeforeItIsWrittenIsNoDrift(t *testing.T) {
	const insert, remove = "INSERT INTO items VALUES (1, 0)", "DELETE FROM items"
	written := sink.Copy{Address: sink.Address{ID: "1"}, Version: 1, Body: []byte(`{"n":0}`)}
	for name, u := range map[string]*undoing{
		"stale":   {do: "UPDATE items SET n = 1", undo: "UPDATE items SET n = 0", copy: written},
		"extra":   {do: remove, undo: insert, copy: written},
		"missing": {do: insert, undo: remove, copy: sink.Copy{Address: written.Address, Version: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			u.fixture, u.times, u.version = newFixture(t), quietRounds+1, 1
			u.exec(model.DefaultSource, "CREATE TABLE items (id int PRIMARY KEY, n int)")
			if u.copy.Body != nil {
				u.exec(model.DefaultSource, insert)
			}
			j, _ := u.join("table: items\ncolumns: [n]")
			r := &run{Subject: Subject{Pipeline: u, Target: u, Index: sink.Generation{Plan: j.index}}, join: j}
			requireEqual(t, r.look)
		})
	}
}

// twoIndexes has a copy that was written long ago, beside another pipeline's that shows a change for one look.
type twoIndexes struct {
	undoing
	theirs []string
}

func (*twoIndexes) Refresh(context.Context, sink.Generation) error { return nil }

func (x *twoIndexes) Find(_ context.Context, name string, _ []model.DocumentID, _ bool, visit func(sink.Copy)) error {
	found := sink.Copy{Address: sink.Address{ID: "1"}, Version: 1, Body: []byte(`{"n":0}`), IndexedAt: time.Now().Add(-2 * otherLag)}
	if name == "theirs" {
		found.Body, x.theirs = []byte(x.theirs[0]), x.theirs[1:]
	}
	visit(found)
	return nil
}

func TestAnotherPipelineIsGivenTimeToUndoAChangeToo(t *testing.T) {
	x := &twoIndexes{undoing: undoing{leftOut: time.Now()}, theirs: []string{`{"n":1}`, `{"n":0}`}}
	r := &run{Subject: Subject{Pipeline: x, Target: x}, Options: Options{Against: "theirs"}}
	requireEqual(t, r.lookAgainst)
}

func requireEqual(t *testing.T, again look) {
	var kinds []Verdict
	testenv.Must(t, confirm(t.Context(), []*suspect{{Address: sink.Address{ID: "1"}}}, again, func(o *observation) { kinds = append(kinds, o.Kind) }))
	if len(kinds) != 1 || kinds[0] != Equal {
		t.Errorf("it is found %v", kinds)
	}
}
