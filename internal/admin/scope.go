package admin

import (
	"fmt"
	"maps"
	"slices"

	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// Scope narrows a wait to one index, to one tenant, or to both.
type Scope struct {
	Index  string `json:"index,omitempty"`
	Tenant string `json:"tenant,omitempty"`
}

func (s Scope) has(g *raftstate.Generation) bool {
	return (s.Index == "" || s.Index == g.Alias()) && (s.Tenant == "" || g.Plan.Tenant != nil)
}

// parts lists those of a generation that are in the scope.
func (s Scope) parts(state *raftstate.State, g *raftstate.Generation) []*raftstate.Generation {
	if s.Tenant == "" {
		return state.Parts(g)
	} else if part := state.Part(g, s.Tenant); part != nil {
		return []*raftstate.Generation{part}
	}
	return nil
}

// sources lists those whose commits matter.
func (s Scope) sources(state *raftstate.State) []string {
	if s == (Scope{}) {
		return slices.Collect(maps.Keys(state.Sources))
	}
	var names []string
	for _, g := range state.Current() {
		if s.has(g) {
			names = append(names, g.Sources...)
			for _, part := range s.parts(state, g) {
				names = append(names, part.Sources...)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// servers lists those whose databases must be listed. One tenant that is followed needs none: its own stream tells.
func (s Scope) servers(state *raftstate.State) (names []string) {
	for _, g := range state.Current() {
		if !s.has(g) || !g.Definition.Tenant.ByDatabase() {
			continue
		}
		if part := state.Part(g, s.Tenant); part == nil || part.Sources == nil {
			names = append(names, model.ServerSource(g.Definition.SourceName()))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// alone gives each tenant in the scope as a generation of its own, so that only its own problems concern it.
func (s Scope) alone(state *raftstate.State, generations []*raftstate.Generation) (all []*raftstate.Generation) {
	for _, g := range generations {
		if !g.HasParts() {
			all = append(all, g)
			continue
		}
		bare := *g
		bare.Plan = new(*g.Plan)
		bare.Plan.Edges = nil // They are the model's.
		all = append(all, &bare)
		for _, part := range s.parts(state, g) {
			tenant := g.AsTenant(part)
			tenant.Sources, all = part.Sources, append(all, tenant)
		}
	}
	return all
}

// check fails if the scope names nothing, or has a tenant that is halted. The sources must have been reviewed.
func (s Scope) check(state *raftstate.State) error {
	lines, err := worker.FindLines(state, s.Index)
	if err != nil {
		return err
	}
	var unknown error
	if s.Tenant != "" {
		unknown = fmt.Errorf("%w tenant: no index that is waited for has tenant: in its definition", worker.ErrUnknown)
	}
	known := false
	for _, line := range lines {
		if !s.has(line.Main) {
			continue
		}
		parts := s.parts(state, line.Main)
		if known = known || !line.Main.HasParts() || len(parts) > 0; !known && s.Tenant != "" {
			unknown = worker.UnknownTenant(line.Main, s.Tenant)
		}
		for _, part := range parts {
			g := line.Main
			if next := line.Candidate; next != nil && slices.Contains(next.Tenants, part.Tenant) && state.Part(next, part.Tenant) != nil {
				g, part = next, state.Part(next, part.Tenant)
			}
			if part.Halt != nil && part.Halt.Code == worker.CodeTenantLocked {
				return worker.TenantHalted(g, part)
			} else if part.Halt != nil {
				return worker.Blocked{Problem: worker.TenantHalted(g, part)}
			}
		}
	}
	if known {
		return nil
	}
	return unknown
}
