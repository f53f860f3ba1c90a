package schema

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/replication"
)

// Database is what planning takes of a *replication.Source.
type Database interface {
	Catalog(context.Context, plan.Request) (*plan.Catalog, error)
	Unpublished(context.Context, []replication.Use) (map[model.OID]*replication.Lack, error)
	Publish(context.Context, []replication.Use) error
	PublishAtOnce(context.Context, []replication.Use) error
	Unpublish(context.Context, []model.OID) error
	UnpublishAtOnce(context.Context, []model.OID) error
	SchemaStamps(ctx context.Context, tables, roots, schemas []string) (_ []replication.SchemaStamp, common string, _ error)
}

// Planner is for all sources, since one definition may use several.
type Planner struct {
	term      *worker.Term
	databases map[string]Database
	targets   *worker.Targets

	// mutex is held to compare snapshots with the layout and to propose the difference.
	mutex     worker.Mutex
	snapshots map[string]snapshot
	surveys   map[string]survey
}

// New asks no database.
func New(term *worker.Term, databases map[string]Database, targets *worker.Targets) *Planner {
	return &Planner{term: term, databases: databases, targets: targets, snapshots: map[string]snapshot{}, surveys: map[string]survey{}}
}

// source is the planner at work on one database.
type source struct {
	*Planner
	name string
	db   Database
}

func (p *Planner) source(name string) *source {
	return &source{Planner: p, name: name, db: p.database(name)}
}

// Review brings a source's publication, and the layout, up to date with its catalog as it
// is at the call. Calls for one source must not overlap.
func (p *Planner) Review(ctx context.Context, name string) error {
	s := p.source(name)
	if model.DatabaseOf(name) != "" {
		return s.reviewDatabase(ctx)
	}
	err := s.reviewTables(ctx)
	if err != nil && !errors.Is(err, replication.ErrLocked) {
		return err
	}
	if err := s.reviewSchemas(ctx); err != nil {
		return err
	}
	return cmp.Or(s.release(ctx), err)
}

// reviewTables is for the generations that use tables themselves.
func (s *source) reviewTables(ctx context.Context) error {
	found, err := s.takeSnapshot(ctx)
	if err != nil || found.agrees {
		return err
	}
	uses := found.repairable()
	if len(uses) > 0 {
		if stored := s.term.State().Sources[s.name]; stored != nil && stored.Slot == raftstate.Made {
			s.term.Logger.Warn("repairing the publication", "source", s.name, "reason", found.lacks[uses[0].Table.ID.OID].Message)
		}
		// Publishing changes the tables' stamps, which is what has them loaded.
		if err = s.db.Publish(ctx, uses); err == nil {
			found, err = s.takeSnapshot(ctx)
		}
	}
	if errors.Is(err, replication.ErrLocked) {
		// That passes, so it halts nothing, and the other tables must not wait for it.
		// No load starts until a review succeeds.
		for _, use := range uses {
			delete(found.lacks, use.Table.ID.OID)
		}
	} else if err != nil {
		return err
	}
	return cmp.Or(s.define(found, len(uses) == 0), err)
}

// Agrees reports whether a review would find nothing to do, if the catalog is as at the last one.
func (p *Planner) Agrees(name string) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if model.DatabaseOf(name) != "" {
		return p.databaseAgrees(name)
	}
	return p.snapshots[name].agreesWith(p.term.State()) && p.surveyed(name)
}

// define proposes whatever the layout lacks of the snapshots. published is set if the
// publication needed no repair.
func (s *source) define(found snapshot, published bool) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.snapshots[s.name] = found
	state, change := s.term.State(), &raftstate.Define{}
	if found.format != state.Format() {
		return raftstate.ErrStale
	}
	for _, t := range state.TablesOf(s.name) {
		if !t.TenantsOnly() {
			describeTable(change, t, found.catalog)
		}
	}
	for _, g := range withoutParts(state) {
		if !covered(found.format, g, s.snapshots) {
			continue
		}
		p, err := s.replan(found.format, g, s.snapshots)
		next := raftstate.Planned{Generation: g.ID, Halt: s.haltFor(p, err)}
		if next.Halt == nil && !model.SameJSON(p, g.Plan) {
			next.Plan, next.Rebuild = p, !p.SameMappings(g.Plan)
			for _, edge := range p.Edges {
				table := s.snapshots[edge.Table.Source].catalog.Tables[edge.Table.OID]
				if state.Table(edge.Table) == nil && !slices.Contains(change.Tables, table) {
					change.Tables = append(change.Tables, table)
				}
			}
		}
		if next.Plan != nil || !model.SameJSON(next.Halt, g.Halt) {
			change.Replanned = append(change.Replanned, next)
			s.logReplanned(g, next)
		}
	}
	if change.Tables == nil && change.Lost == nil && change.Replanned == nil {
		found.agrees = published && sameLayout(found.state, state)
		s.snapshots[s.name] = found
		return nil
	}
	return s.term.ProposeIn(found.format, change)
}

// describeTable adds to a change how a stored table differs from the catalog.
func describeTable(change *raftstate.Define, t *raftstate.Table, catalog *plan.Catalog) {
	switch now := catalog.Tables[t.Schema.ID.OID]; {
	case now != nil && now.Unfit == nil:
		if t.Lost || !model.SameJSON(now, t.Schema) {
			change.Tables = append(change.Tables, now)
		}
	case !t.Lost:
		change.Lost = append(change.Lost, t.Schema.ID)
	}
}

// withoutParts lists the generations that use tables themselves.
func withoutParts(state *raftstate.State) []*raftstate.Generation {
	return slices.DeleteFunc(state.Current(), (*raftstate.Generation).HasParts)
}

// haltFor gives the reason why a generation cannot be kept right, if there is one.
func (p *Planner) haltFor(index *plan.Index, err error) *model.Problem {
	if problem, ok := errors.AsType[*model.Problem](err); ok {
		return problem
	}
	if mistake, ok := errors.AsType[*plan.Error](err); ok {
		err = errors.New(mistake.Message)
	}
	if err != nil {
		return &model.Problem{
			Code:    "schema_changed",
			Message: fmt.Sprintf("its definition no longer fits the schema: %v", err),
			Fix:     "Change the file to fit and run `waldex apply`, or undo the schema change. Until then the index keeps its documents as they were.",
		}
	}
	for _, edge := range index.Edges {
		if lack := p.snapshots[edge.Table.Source].lacks[edge.Table.OID]; lack != nil {
			return &lack.Problem
		}
	}
	return nil
}

func (p *Planner) logReplanned(g *raftstate.Generation, next raftstate.Planned) {
	if next.Halt != nil {
		p.term.Logger.Error("index "+g.Alias()+" is halted: "+next.Halt.Message, "code", next.Halt.Code, "fix", next.Halt.Fix)
	} else {
		p.term.Logger.Info("the definition holds under the changed schema", "index", g.Alias())
	}
}
