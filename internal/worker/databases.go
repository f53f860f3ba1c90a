package worker

import (
	"slices"

	"waldex/internal/model"
	"waldex/raftstate"
)

// CutOff reports whether a part's tenant is a database that cannot be read at the moment.
func (p *Problems) CutOff(part *raftstate.Generation) bool {
	return slices.ContainsFunc(part.Sources, p.DatabaseCutOff)
}

// DatabaseCutOff is CutOff for a source.
func (p *Problems) DatabaseCutOff(source string) bool {
	return model.DatabaseOf(source) != "" && p.Any(func(r Report) bool { return r.Task.Source == source })
}
