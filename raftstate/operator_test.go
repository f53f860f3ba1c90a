package raftstate

import (
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// This file has the simulation's operator, and the reconciler that takes generations
// through their steps.

func (s *simulation) plan(x *simIndex) Planned {
	catalogs := plan.Catalogs{}
	for _, source := range s.sources {
		catalogs[source.name] = &plan.Catalog{Named: map[plan.TableName]*plan.Table{}, Tables: map[model.OID]*plan.Table{}}
		for _, t := range source.tables {
			catalogs[source.name].Named[plan.TableName{Name: t.Name}], catalogs[source.name].Tables[t.ID.OID] = t.Table, t.Table
		}
	}
	definition := x.definition()
	s.definitions[string(mustJSON(definition))] = x
	s.plans = append(s.plans, string(mustJSON(definition)))
	p, err := plan.Build(definition, catalogs)
	s.must(err)
	return Planned{Definition: definition, Plan: p}
}

func (s *simulation) definitionOf(g *Generation) *simIndex {
	return s.definitions[string(mustJSON(g.Definition))]
}

func (s *simulation) schemas(indexes ...*simIndex) (schemas []*plan.Table) {
	used := columnSet{}
	for _, x := range indexes {
		used.addIndex(x)
	}
	for _, t := range s.tables {
		if used[t] != nil {
			schemas = append(schemas, t.Table)
		}
	}
	return schemas
}

func (s *simulation) define(indexes ...*simIndex) {
	first := &Define{}
	for _, x := range indexes {
		first.First = append(first.First, s.plan(x))
	}
	first.Tables = s.schemas(indexes...)
	s.propose(first)
}

// operate gives a command to one line, if the leader would allow it.
func (s *simulation) operate() {
	state := s.member.State()
	line := pick(s.dice, state.Lines("")...)
	g, order := line.Main, Order{Basis: state.Operations}
	operate := func(operation Operation, g *Generation) {
		s.propose(&Operate{Order: order, Operation: operation, Generations: []model.GenerationID{g.ID}, Job: Job{Swap: true}})
	}
	switch choice := s.IntN(10); {
	case slices.ContainsFunc(state.Tables, func(t *Table) bool { return t.Lost }):
	case choice == 0:
		s.propose(&Rewrite{Generation: g.ID, All: true})
	case choice == 1:
		s.propose(&RetryRejects{Generation: g.ID})
	case choice == 2:
		operate(Pause, g)
	case line.Busy() == g:
	case line.Busy() != nil:
		operate(Cancel, line.Busy())
	case choice == 3:
		operate(Reindex, g)
	case choice < 6 && line.Previous != nil:
		operate(pick(s.dice, Rollback, Retire), line.Previous)
	default:
		next, action := s.index(g.Alias(), s.tables), Rebuild
		if was := s.definitionOf(g); !s.oneIn(3) {
			next.simSelection, next.id, next.routing, action = s.selection(s.tables, was.table, 2), was.id, was.routing, Backfill
		}
		s.apply(g, next, action)
	}
}

func (s *simulation) apply(g *Generation, next *simIndex, action Action) {
	p := s.plan(next)
	change := LineChange{Alias: g.Alias(), Target: g.Target, Action: action, Definition: p.Definition, Plan: p.Plan}
	s.propose(&Apply{Order: Order{Basis: s.member.State().Operations}, Changes: []LineChange{change}, Tables: s.schemas(next), Swap: true})
	s.saw["an apply"]++
}

// lose halts the generations that use a table, whose changes are then not streamed.
func (s *simulation) lose(t *simTable) {
	change := &Define{Lost: []model.TableID{t.ID}}
	for _, g := range s.member.State().Current() {
		if g.uses(t.ID) {
			change.Replanned = append(change.Replanned, Planned{Generation: g.ID, Halt: &model.Problem{Code: "lost"}})
		}
	}
	s.propose(change)
}

// regain lifts every halt.
func (s *simulation) regain() bool {
	state, change := s.member.State(), &Define{}
	for _, t := range state.Tables {
		if t.Lost {
			change.Tables = append(change.Tables, t.Schema)
		}
	}
	for _, g := range state.Current() {
		change.Replanned = append(change.Replanned, Planned{Generation: g.ID})
	}
	return s.propose(change)
}

// reconcile takes a generation one step on, and reports whether there was one to take.
func (s *simulation) reconcile(g *Generation) bool {
	switch state := s.member.State(); {
	case g.Phase.Retired():
		return !g.Phase.HasAliases() && s.propose(&Progress{Generation: g.ID, Step: Dropped})
	case g.Halt != nil:
		return s.regain()
	case g.Identity == "":
		return s.propose(&Progress{Generation: g.ID, Step: Created, Identity: "made"})
	case g.Paused:
		return s.propose(&Operate{Order: Order{Basis: state.Operations}, Operation: Resume, Generations: []model.GenerationID{g.ID}})
	case g.Job != nil && idle(state, g):
		return s.propose(&FinishJob{Generation: g.ID, Job: g.Job.ID})
	}
	return false
}
