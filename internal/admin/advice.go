package admin

import (
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// Advise points out what could be defined more cheaply, given what Plan made of the same definitions.
func (a *Admin) Advise(definitions []*plan.Definition, changes []IndexChange) (advice []model.Problem) {
	state := a.term.State()
	for _, definition := range definitions {
		main := state.Line(definition.Name, definition.Targets()[0]).Main
		if i := slices.IndexFunc(changes, func(c IndexChange) bool { return c.change.Definition == definition }); i >= 0 {
			advice = append(advice, plan.Advise(definition, changes[i].change.Plan)...)
		} else if main != nil && model.SameJSON(main.Definition, definition) {
			advice = append(advice, plan.Advise(definition, main.Plan)...)
		}
	}
	return advice
}
