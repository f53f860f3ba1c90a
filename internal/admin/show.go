package admin

import (
	"fmt"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// Applied gives the definitions of one index or of all: those that have the aliases,
// or those that a rollback would give them to. The notes say what these leave out.
func Applied(state *raftstate.State, index string, previous bool) (definitions []*plan.Definition, notes []string, err error) {
	lines, err := worker.FindLines(state, index)
	if err != nil {
		return nil, nil, err
	}
	for _, line := range lines {
		shown := line.Main
		if previous {
			shown = rolledBackTo(line)
		} else if next := line.Busy(); next != nil && !model.SameJSON(next.Definition, shown.Definition) {
			notes = append(notes, fmt.Sprintf("Index %s is being changed. This is the definition that it has until that is done.", shown.Alias()))
		}
		if shown == nil {
			continue
		}
		if i := len(definitions) - 1; i < 0 || definitions[i].Name != shown.Alias() {
			definitions = append(definitions, shown.Definition)
		} else if !model.SameJSON(definitions[i], shown.Definition) {
			notes = append(notes, fmt.Sprintf("Index %s has another definition on target %s.", shown.Alias(), shown.Target))
		}
	}
	switch {
	case len(definitions) > 0:
		return definitions, slices.Compact(notes), nil
	case previous:
		return nil, nil, model.Problemf(nothingToDo, "Only a rebuild keeps one. To go back further, apply an earlier file.", "there is no earlier generation to go back to")
	}
	return nil, nil, model.Problemf(nothingToDo, "`waldex status` shows what it waits for.", "the cluster has no index yet")
}

// rolledBackTo is nil if a rollback would be refused for want of a generation.
func rolledBackTo(line raftstate.Line) *raftstate.Generation {
	switch {
	case line.Candidate != nil && line.Candidate.Tenants != nil:
		return line.Main
	case line.Previous != nil && line.Previous.Number < line.Main.Number:
		return line.Previous
	}
	return nil
}
