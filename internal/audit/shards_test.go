package audit

import (
	"testing"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/raftstate"
)

func TestCompareShards(t *testing.T) {
	was := model.Shard{History: "h", Last: 100, Safe: 90, Copy: "a/1", Deletes: 7}
	for name, c := range map[string]struct {
		is      model.Shard
		written bool
		want    shardChange
	}{
		"at rest":                         {is: was},
		"written to":                      {model.Shard{History: "h", Last: 150, Copy: "a/1", Deletes: 27}, true, shardChange{deletes: 20}},
		"restarted at rest":               {model.Shard{History: "h", Last: 100, Copy: "a/2", Reopened: true}, false, shardChange{}},
		"restarted under writes":          {model.Shard{History: "h", Last: 120, Copy: "a/2", Reopened: true}, true, shardChange{unsynced: true, uncounted: true}},
		"restarted without its last ones": {model.Shard{History: "h", Last: 95, Copy: "a/2", Reopened: true}, false, shardChange{unsynced: true, uncounted: true}},
		"relocated":                       {model.Shard{History: "h", Last: 100, Copy: "b/2"}, false, shardChange{}},
		"a promoted replica lacks writes that were under way": {model.Shard{History: "h", Last: 95, Copy: "b/1", Deletes: 900}, true, shardChange{uncounted: true}},
		"allocated empty, and written past where it was":      {model.Shard{History: "new", Last: 500, Copy: "a/2"}, true, shardChange{lost: true}},
		"its disk was put back":                               {model.Shard{History: "h", Last: 50, Copy: "a/2", Reopened: true}, false, shardChange{lost: true}},
	} {
		if got := compareShards(model.Shards{0: was}, model.Shards{0: c.is}, c.written); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestABuildMayHaveWrittenBeforeItsFirstPageIsLogged(t *testing.T) {
	work := &raftstate.Work{}
	work.Lanes[model.Bulk].Sealed.Marks = 1
	state := &raftstate.State{Work: map[model.GenerationID]*raftstate.Work{1: work}}
	for phase, want := range map[lifecycle.Phase]bool{lifecycle.MainLoading: false, lifecycle.MainTrailing: true, lifecycle.MainSyncing: true} {
		if got := (reading{}).writtenSince(state, &raftstate.Generation{ID: 1, Identity: "made", Phase: phase}); got != want {
			t.Errorf("%v: got %v", phase, got)
		}
	}
}

func TestANodeThatIsCutOffShowsNoLoss(t *testing.T) {
	at := func(copy string, last int64) model.Shards {
		return model.Shards{0: {History: "h", Copy: copy, Last: last, Safe: last}}
	}
	var r reading
	for _, shards := range []model.Shards{at("a/1", 100), at("b/1", 120), at("b/1", 150)} {
		r = r.next(raftstate.ShardStats{Shards: shards})
	}
	if !r.stale(at("a/1", 101)) {
		t.Error("the deposed primary is believed")
	}
	if r.stale(at("a/2", 101)) || r.stale(at("b/1", 101)) {
		t.Error("a primary that has gone back is not believed")
	}
	// A new leader may meet the two in the other order.
	r = reading{}.next(raftstate.ShardStats{Shards: at("b/1", 150)}).next(raftstate.ShardStats{Shards: at("a/1", 101)})
	if r.stale(at("b/1", 160)) {
		t.Error("the true primary is not believed")
	}
}
