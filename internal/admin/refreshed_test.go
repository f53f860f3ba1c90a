package admin

import (
	"testing"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
)

func TestARefreshDoesNotCoverAMomentThatHasPassedSince(t *testing.T) {
	root := plan.Lookup{Table: model.TableID{Source: model.DefaultSource}}
	g := &raftstate.Generation{ID: 1, Phase: lifecycle.Serving, Identity: "made", Plan: &plan.Index{Key: root}}
	at := func(now model.Moment) *raftstate.State {
		return &raftstate.State{
			Layout:  &raftstate.Layout{Generations: []*raftstate.Generation{g}},
			Sources: map[string]*raftstate.Source{model.DefaultSource: {Clock: now}},
			Work:    map[model.GenerationID]*raftstate.Work{g.ID: {Due: 20}},
		}
	}
	var r refreshed
	r.record(at(10), g)
	if !r.holds(at(19), g) {
		t.Error("the index is refreshed again before its moment")
	}
	if r.holds(at(20), g) {
		t.Error("a wait would return before the documents of a moment are marked")
	}
}
