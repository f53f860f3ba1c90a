package admin

import (
	"fmt"
	"testing"

	"waldex/internal/plan"
	"waldex/raftstate"
)

func TestAnApplyMayNotPassTheLimitOnIndexes(t *testing.T) {
	var full []raftstate.Line
	for i := range plan.MaxIndexes {
		full = append(full, raftstate.Line{Main: &raftstate.Generation{Plan: &plan.Index{Name: fmt.Sprint("index", i)}}})
	}
	add := IndexChange{Name: "new", Action: raftstate.Add}
	for name, c := range map[string]struct {
		changes []IndexChange
		refused bool
	}{
		"one more":                  {[]IndexChange{add}, true},
		"one in place of another":   {[]IndexChange{add, {Name: "index0", Action: raftstate.Prune}}, false},
		"one more target for index": {[]IndexChange{{Name: "index0", Target: "other", Action: raftstate.Add}}, false},
	} {
		if err := admitCount(full, c.changes); (err != nil) != c.refused {
			t.Errorf("%s: %v", name, err)
		}
	}
}
