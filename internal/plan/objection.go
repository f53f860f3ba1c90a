package plan

import (
	"errors"
	"slices"

	"waldex/internal/model"
)

// refuse takes a mistake that an earlier release let pass. It gives the mistake back,
// unless the definition was applied with it: that keeps running, and its plan lists
// the objection. The caller then goes on as that release did.
func (b *builder) refuse(mistake error) error {
	if mistake == nil || b.earlier == nil {
		return mistake
	}
	if !b.earlier.Inherited && !slices.Contains(b.earlier.Objections, objection(mistake)) {
		return mistake
	}
	return b.refuseIfNew(mistake)
}

// refuseIfNew is refuse for a mistake that stops no applied definition, even if a schema change has brought it about.
func (b *builder) refuseIfNew(mistake error) error {
	if mistake == nil || b.earlier == nil {
		return mistake
	}
	b.index.Objections = appendNew(b.index.Objections, objection(mistake))
	return nil
}

func objection(mistake error) string {
	if placed, is := errors.AsType[*Error](mistake); is {
		return place(Position{}, placed.Path) + placed.Message
	}
	if problem, is := errors.AsType[*model.Problem](mistake); is {
		return problem.Message + ". " + problem.Fix
	}
	return mistake.Error()
}

// SameDocuments reports whether two plans differ only in what is said of them.
func (x *Index) SameDocuments(other *Index) bool {
	a, b := *x, *other
	a.Inherited, a.Objections = b.Inherited, b.Objections
	return model.SameJSON(a, b)
}
