package health

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// File is what a member's own config file says.
type File struct {
	// Slots has each source's.
	Slots map[string]string
	// Definitions are those that it had at the start, and Reread gives those that it has now.
	Definitions []*plan.Definition
	Reread      func() ([]*plan.Definition, error)
	Matches     *Matches
}

// Matches remembers, by index, a definition of the file and one of the cluster that were
// found equal. Neither ever changes, and comparing them all is most of what a status costs.
type Matches struct{ found sync.Map }

func (m *Matches) same(inFile, running *plan.Definition) bool {
	pair := [2]*plan.Definition{inFile, running}
	if known, _ := m.found.Load(inFile.Name); known == pair {
		return true
	}
	same := model.SameJSON(inFile, running)
	if same {
		m.found.Store(inFile.Name, pair)
	}
	return same
}

// Jobs is the part of Status that the node's log follows each second.
func (m *Monitor) Jobs() []model.Job {
	r := &reporter{state: m.term.State(), monitor: m}
	r.loads()
	asked := map[string]bool{}
	for _, g := range r.state.Current() {
		if g.Phase.Role() != lifecycle.Amendment {
			r.job(g)
		}
		if !asked[g.Alias()] {
			asked[g.Alias()] = true
			r.status.Jobs = append(r.status.Jobs, m.verifier.Jobs(g.Alias())...)
		}
	}
	return m.paces.measure(r.status.Jobs)
}

// Status gives the sources, indexes and jobs, and their problems. A member that
// does not lead has no monitor. It knows only what the log says, and that nothing has been read
// for as long as there has been no leader.
func Status(state *raftstate.State, file File, monitor *Monitor, leaderless time.Duration) model.Status {
	r := &reporter{file: file, state: state, monitor: monitor, leaderless: leaderless}
	r.status = model.Status{
		Health: model.Healthy, Problems: []model.Problem{}, Members: []model.MemberStatus{},
		Sources: []model.SourceStatus{}, Indexes: []model.IndexStatus{}, Jobs: []model.Job{},
	}
	if r.state.TornDown {
		r.status.Report(model.Stalled, *worker.TornDown())
	}
	if r.monitor != nil {
		for _, report := range r.monitor.term.Problems.List() {
			r.worker(report)
		}
	}
	if !r.state.Started() {
		r.unstarted()
		return r.status
	}
	lags := map[string]time.Duration{}
	for _, name := range slices.Sorted(maps.Keys(r.state.Sources)) {
		behind, versioned := r.source(name), model.VersionSource(name)
		lags[versioned] = max(lags[versioned], behind)
		r.slotLosses(name)
	}
	r.loads()
	for _, line := range r.state.Lines("") {
		if last := len(r.status.Indexes) - 1; last < 0 || r.status.Indexes[last].Name != line.Main.Alias() {
			r.status.Indexes = append(r.status.Indexes, r.index(line.Main.Alias(), lags))
			r.verification(&r.status.Indexes[last+1])
		}
	}
	if r.monitor != nil {
		r.status.Jobs = r.monitor.paces.measure(r.status.Jobs)
	}
	r.definitions()
	return r.status
}

type reporter struct {
	file       File
	state      *raftstate.State
	monitor    *Monitor // nil unless leading
	leaderless time.Duration
	status     model.Status
}

// unstarted shows the file's sources and indexes until the log has them.
func (r *reporter) unstarted() {
	for _, name := range slices.Sorted(maps.Keys(r.file.Slots)) {
		r.status.Sources = append(r.status.Sources, model.SourceStatus{Name: name, Slot: r.file.Slots[name]})
	}
	for _, definition := range r.file.Definitions {
		r.status.Indexes = append(r.status.Indexes, model.IndexStatus{Name: definition.Name, State: model.Building, Generations: []model.GenerationStatus{}})
	}
}

// definitions compares this member's file with what the cluster runs, or is building.
func (r *reporter) definitions() {
	if r.state.Format() < raftstate.Format {
		return // the file is read with defaults that the cluster does not have yet
	}
	definitions, err := r.file.Reread()
	if err != nil {
		r.status.Report(model.Degraded, model.Problem{
			Code: "definitions_differ", Message: "the file has changed and cannot be read: " + err.Error(),
			Fix: "Correct it, or this member will not start again. `waldex check` tests it.",
		})
		return
	}
	if len(definitions) == 0 {
		return // they come by apply alone
	}
	var differing []string
	inFile := map[string]bool{}
	for _, definition := range definitions {
		inFile[definition.Name] = true
		if !slices.ContainsFunc(r.state.GenerationsOf(definition.Name), func(g *raftstate.Generation) bool {
			return !g.Phase.Retired() && g.Phase.Role() != lifecycle.Previous && r.file.Matches.same(definition, g.Definition)
		}) {
			differing = append(differing, definition.Name)
		}
	}
	for _, index := range r.status.Indexes {
		if !inFile[index.Name] {
			differing = append(differing, index.Name)
		}
	}
	if differing != nil {
		r.status.Report(model.Degraded, model.Problem{
			Code:    "definitions_differ",
			Message: "the file differs from the definitions that the cluster runs, for " + strings.Join(differing, ", "),
			Fix:     "`waldex plan` shows how. Run `waldex apply`, or put in the file what `waldex show` prints. If they are applied from elsewhere, leave indexes out of this file.",
		})
	}
}
