package raftstate

import (
	"encoding/json"
	"fmt"

	"waldex/internal/lifecycle"
)

// This file has the layout as format 1 stores it. A member of that release may be sent
// this store as a snapshot, so it is written in that way until the format is raised.

// phaseFlags is how format 1 spells a phase.
type phaseFlags struct {
	Role     format1Role `json:"role,omitempty"`
	Waiting  bool        `json:"waiting,omitempty"`
	Fed      bool        `json:"fed,omitempty"`
	Partial  bool        `json:"partial,omitempty"`
	Rewrites bool        `json:"rewrites,omitempty"`
	Serving  bool        `json:"serving,omitempty"`
	Retired  bool        `json:"retired,omitempty"`
}

type format1Role string

const (
	candidateRole format1Role = "candidate"
	previousRole  format1Role = "previous"
	amendmentRole format1Role = "amendment"
)

var format1Phases = map[lifecycle.Phase]phaseFlags{
	lifecycle.MainLoading:        {Waiting: true},
	lifecycle.MainSyncing:        {Fed: true},
	lifecycle.MainReloading:      {Fed: true, Waiting: true},
	lifecycle.Serving:            {Serving: true, Fed: true},
	lifecycle.ServingReloading:   {Serving: true, Fed: true, Waiting: true},
	lifecycle.CandidateLoading:   {Role: candidateRole, Waiting: true},
	lifecycle.CandidateSyncing:   {Role: candidateRole, Fed: true},
	lifecycle.CandidateReloading: {Role: candidateRole, Fed: true, Waiting: true},
	lifecycle.PartialLoading:     {Role: candidateRole, Partial: true, Waiting: true},
	lifecycle.PartialSyncing:     {Role: candidateRole, Partial: true, Fed: true},
	lifecycle.PartialReloading:   {Role: candidateRole, Partial: true, Fed: true, Waiting: true},
	lifecycle.PreviousSyncing:    {Role: previousRole, Fed: true},
	lifecycle.PreviousReloading:  {Role: previousRole, Fed: true, Waiting: true},
	lifecycle.Amending:           {Role: amendmentRole, Waiting: true},
	lifecycle.AmendingToBackfill: {Role: amendmentRole, Waiting: true, Rewrites: true},
	lifecycle.Outgoing:           {Retired: true, Serving: true},
	lifecycle.Retired:            {Retired: true},
}

func (f phaseFlags) phase() (lifecycle.Phase, error) {
	if f.Retired { // That release leaves the other flags as they were.
		f = phaseFlags{Retired: true, Serving: f.Serving}
	}
	for phase, flags := range format1Phases {
		if flags == f {
			return phase, nil
		}
	}
	return lifecycle.Gone, fmt.Errorf("the store has a generation in no known phase: %s", mustJSON(f))
}

type format1Generation struct {
	Generation
	phaseFlags
	Adopts   bool `json:"adopts,omitempty"`
	Replaces bool `json:"replaces,omitempty"`
}

type format1Layout struct {
	Generations []format1Generation `json:"generations"`
	*Layout
}

func encodeFormat1(l *Layout) []byte {
	stored := format1Layout{Layout: l}
	for _, g := range l.Generations {
		old := format1Generation{*g, format1Phases[g.Phase], g.Takeover.Allows(FromWaldex), g.Takeover.Allows(FromAnything)}
		old.Phase, old.Takeover = lifecycle.Gone, 0 // which JSON leaves out
		stored.Generations = append(stored.Generations, old)
	}
	return mustJSON(stored)
}

func decodeFormat1(data []byte, l *Layout) (err error) {
	stored := format1Layout{Layout: l}
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	for _, old := range stored.Generations {
		g := &old.Generation
		if g.Phase, err = old.phase(); err != nil {
			return err
		}
		if old.Adopts {
			g.Takeover |= FromWaldex
		}
		if old.Replaces {
			g.Takeover |= FromAnything
		}
		l.Generations = append(l.Generations, g)
	}
	return nil
}
