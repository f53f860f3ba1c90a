package raftstate

import (
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/testenv"
)

var smallModel = model.VectorSpace{Model: "small", Dimensions: 1}

// newEmbedding gives the first generation one vector, behind the log's back.
func newEmbedding(t *testing.T) *clocked {
	c := newClocked(t)
	c.g.Plan.Vectors = []plan.Embedding{{Name: "embedding", VectorSpace: smallModel}}
	return c
}

func keyOf(text string) []byte {
	key := smallModel.Key(text)
	return key[:]
}

func (c *clocked) want(version model.Version, lane model.Lane, id model.DocumentID, text string) {
	c.apply(&Uses{Generation: c.g.ID, Lane: lane, Version: version, Uses: []Use{{Waiter: Waiter{ID: id, Texts: []string{text}}, Keys: keyOf(text)}}})
}

func (c *clocked) embed(text string, value byte, ids ...model.DocumentID) {
	entry := &Embedded{Queue: Queue{Generation: c.g.ID}, Documents: ids}
	entry.Add(smallModel.Key(text), model.Vector{Values: []byte{value, 0, 0, 0}})
	c.apply(entry)
}

// requireVector takes zero for none.
func (c *clocked) requireVector(text string, value byte) {
	c.Helper()
	view, err := c.View()
	testenv.Must(c.T, err)
	defer view.Close()
	found, err := view.Vectors(c.g)(smallModel.Key(text))
	if testenv.Must(c.T, err); append(found.Values, 0)[0] != value {
		c.Fatalf("%s has the vector %v, want %d", text, found.Values, value)
	}
}

func TestAVectorShowsOnlyAtTheNextVersion(t *testing.T) {
	c := newEmbedding(t)
	c.want(10, model.Live, "1", "kettle")
	c.embed("kettle", 7, "1")
	c.requireVector("kettle", 0)
	if epoch := c.State().Work[c.g.ID].Lanes[model.Live].Sealed; epoch.Marks != 1 || epoch.Floor != c.State().Version(c.g) {
		t.Errorf("the document is marked as %+v", epoch)
	}
	c.commit(time.Second)
	c.embed("kettle", 8)
	c.commit(time.Second)
	c.requireVector("kettle", 7)
}

func TestTheLatestViewDecidesWhatADocumentWaitsFor(t *testing.T) {
	c := newEmbedding(t)
	require := func(live, bulk int64, passed uint64) {
		t.Helper()
		if q := c.State().Work[c.g.ID].Vectors[0]; q.Waiting != [2]int64{live, bulk} || !q.Passed(Places{passed, passed}) || live+bulk > 0 && q.Passed(Places{passed + 1, passed + 1}) {
			t.Fatalf("the queues are %+v, want %d and %d, and %d passed", q, live, bulk, passed)
		}
	}
	c.want(10, model.Bulk, "1", "old")
	c.want(20, model.Live, "1", "old") // as after a change of price
	require(0, 1, 0)
	c.want(30, model.Live, "1", "new")
	c.want(25, model.Bulk, "1", "old")
	c.embed("old", 1, "1")
	require(1, 0, 1)
	c.embed("new", 2, "1")
	require(0, 0, 2)
}

func TestAVectorIsDroppedAfterADayWithoutUse(t *testing.T) {
	c := newEmbedding(t)
	c.embed("unused", 1)
	c.embed("used again", 2)
	c.commit(time.Second)
	collect := func(after time.Duration) {
		_, err := c.Apply(c.Applied()+1, Encode(&Collect{Unused: append(keyOf("unused"), keyOf("used again")...)}, noon.Add(after)))
		testenv.Must(t, err)
	}
	collect(0)
	collect(23 * time.Hour)
	c.requireVector("unused", 1)
	c.want(10, model.Live, "1", "used again")
	collect(24 * time.Hour)
	c.requireVector("unused", 0)
	c.requireVector("used again", 2)
}
