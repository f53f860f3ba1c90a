package raftstate

import (
	"errors"
	"fmt"
	"maps"

	"github.com/cockroachdb/pebble/v2"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
)

// This file has the state as format 1 stores it: whole, under stateKey and layoutKey. A member of that
// release may be sent this store as a snapshot, so it is written in that way until the format is raised.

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

type format1State struct {
	*State
	Contents map[space]*Contents          `json:"contents"`
	Work     map[model.GenerationID]*Work `json:"work"`
}

type format1Layout struct {
	Generations []format1Generation       `json:"generations"`
	Tables      []*Table                  `json:"tables"`
	Outbox      []model.Event             `json:"outbox,omitempty"`
	Verified    map[string]*Verifications `json:"verified,omitempty"`
	LastNumbers map[string]int            `json:"last_numbers,omitempty"`
	*Layout
}

// encodeFormat1State writes no null for a map, which that release would take for nil and write to.
func encodeFormat1State(s *State) []byte {
	stored := format1State{s, map[space]*Contents{}, map[model.GenerationID]*Work{}}
	maps.Copy(stored.Contents, s.Contents)
	maps.Copy(stored.Work, s.Work)
	return mustJSON(stored)
}

func encodeFormat1Layout(l *Layout) []byte {
	stored := format1Layout{Layout: l, Tables: l.Tables, Outbox: l.Outbox, Verified: l.Verified, LastNumbers: l.LastNumbers}
	for _, g := range l.Generations {
		old := format1Generation{*g, format1Phases[g.Phase], g.Takeover.Allows(FromWaldex), g.Takeover.Allows(FromAnything)}
		old.Phase, old.Takeover = lifecycle.Gone, 0 // which JSON leaves out
		stored.Generations = append(stored.Generations, old)
	}
	return mustJSON(stored)
}

func readFormat1(db *pebble.DB, s *State) error {
	progress, stored := format1State{State: s}, format1Layout{Layout: s.Layout}
	err := errors.Join(readJSON(db, stateKey, &progress), readJSON(db, layoutKey, &stored))
	if err != nil {
		return err
	}
	s.Contents, s.Work = progress.Contents, progress.Work
	s.Tables, s.Outbox, s.Verified, s.LastNumbers = stored.Tables, stored.Outbox, stored.Verified, stored.LastNumbers
	for _, old := range stored.Generations {
		g := &old.Generation
		g.Phase, err = old.phase()
		if err != nil {
			return err
		}
		if old.Adopts {
			g.Takeover |= FromWaldex
		}
		if old.Replaces {
			g.Takeover |= FromAnything
		}
		s.Generations = append(s.Generations, g)
	}
	return nil
}
