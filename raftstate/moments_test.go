package raftstate

import (
	"fmt"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/testenv"
)

// clocked is a settled store whose first generation's moments a test sets by hand.
type clocked struct {
	*testing.T
	*Store
	g      *Generation
	source string
}

var noon = time.Date(2025, 5, 2, 12, 0, 0, 0, time.UTC)

func afterNoon(d time.Duration) model.Moment { return model.MomentOf(noon.Add(d)) }

func newClocked(t *testing.T) *clocked {
	store := settledSimulation(t).twin.Store
	g := store.State().Generations[0]
	return &clocked{T: t, Store: store, g: g, source: g.Plan.Key.Table.Source}
}

func (c *clocked) apply(command Command) {
	c.Helper()
	refusal, failure := c.Apply(c.Applied()+1, Encode(command, noon))
	testenv.Must(c.T, failure)
	testenv.Must(c.T, refusal)
}

func (c *clocked) commit(after time.Duration) {
	source := c.State().Sources[c.source]
	place := Place{Source: c.source, Revision: source.Revision, After: source.Commit.End}
	c.apply(&Transactions{Place: place, Last: model.Commit{End: source.Position + 1, XID: 7, Time: noon.Add(after)}})
}

// drain ends the live lane's epochs with pages of a version, of which the first has the dues.
func (c *clocked) drain(version model.Version, dues ...Due) (marks int64) {
	if dues != nil {
		c.apply(&Rewrite{Generation: c.g.ID, Marks: []model.Mark{model.IDMark("any", "")}})
	}
	for lane := range model.Lane(model.Lanes) {
		for work := c.State().Work[c.g.ID]; work.Lanes[lane].Sealed.Marks > 0; work = c.State().Work[c.g.ID] {
			marks += work.Lanes[lane].Sealed.Marks
			c.apply(&Drained{Generation: c.g.ID, Revision: c.g.Revision, Lane: lane, Epoch: work.Lanes[lane].Epoch - 1, Version: version, Dues: dues})
			dues = nil
		}
	}
	return marks
}

func (c *clocked) requireLapse(marks int64, next model.Moment) {
	c.Helper()
	c.apply(&Lapse{Generation: c.g.ID})
	if got, due := c.drain(0), c.State().Work[c.g.ID].Due; got != marks || due != next {
		c.Fatalf("%d are marked and the next is due at %v, want %d and %v", got, due.Time(), marks, next.Time())
	}
}

func TestTheLatestViewDecidesADocumentsMoment(t *testing.T) {
	c := newClocked(t)
	c.drain(10, Due{ID: "moved", At: afterNoon(1e9)}, Due{ID: "gone", At: afterNoon(1e9)})
	c.drain(30, Due{ID: "moved", At: afterNoon(2e9)}, Due{ID: "gone"}, Due{ID: "kept", At: afterNoon(3e9)})
	c.drain(20, Due{ID: "moved", At: afterNoon(9e9)}, Due{ID: "kept"})
	c.commit(time.Second)
	c.requireLapse(0, afterNoon(2e9))
	c.commit(2 * time.Second)
	c.requireLapse(1, afterNoon(3e9))
	c.commit(time.Hour)
	c.requireLapse(1, 0)
}

func TestManyMomentsLapseInSeveralEntries(t *testing.T) {
	c := newClocked(t)
	dues := make([]Due, momentsPerEntry+5)
	for i := range dues {
		dues[i] = Due{ID: model.DocumentID(fmt.Sprint(i)), At: afterNoon(0)}
	}
	c.drain(1, dues...)
	c.commit(0)
	c.requireLapse(momentsPerEntry, afterNoon(0))
	c.requireLapse(5, 0)
}

func TestNowGoesBackOnlyWithAResync(t *testing.T) {
	c := newClocked(t)
	require := func(now time.Duration, why string) {
		t.Helper()
		if got := c.State().Now(c.source); got != afterNoon(now) {
			t.Fatalf("%s, now() is %v", why, got.Time())
		}
	}
	resync := func(clock model.Moment) { c.apply(&Resync{Clocks: map[string]model.Moment{c.source: clock}}) }
	c.commit(time.Hour)
	c.commit(0)
	require(time.Hour, "after an earlier commit time")
	resync(0)
	resync(afterNoon(time.Hour - time.Second))
	require(time.Hour, "after a resync that finds no clock wrong")

	c.commit(2 * time.Hour)
	resync(afterNoon(time.Minute))
	require(time.Minute, "after a resync, with the wrong time in the last commit")
	c.commit(2 * time.Minute)
	require(2*time.Minute, "after the next commit")

	c.apply(&ClaimSlot{Source: c.source})
	source := c.State().Sources[c.source]
	c.apply(&SlotMade{Source: c.source, Revision: source.Revision, At: source.Position + 1})
	require(2*time.Minute, "with a new slot")
}
