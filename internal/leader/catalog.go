package leader

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
	"waldex/replication"
)

// survey is what one source was last found to be like.
type survey struct {
	// definitions are those whose tables the catalog was asked for.
	definitions []*plan.Definition
	catalog     *plan.Catalog
	// format is the cluster's, and catalog has nothing of a later one.
	format model.Format
	// lacks is what its publication leaves out.
	lacks map[model.OID]*replication.Lack
}

// review brings the publication and the layout up to date with the catalog as it
// is at the call.
func (s *source) review(ctx context.Context) error {
	return s.reviews.do(ctx, func() error {
		if !s.trusted.Load() {
			return errNotConnected
		}
		found, uses, err := s.survey(ctx)
		if err != nil {
			return err
		}
		uses = slices.DeleteFunc(uses, func(use replication.Use) bool {
			lack := found.lacks[use.Table.ID.OID]
			return lack == nil || !lack.Mendable
		})
		if len(uses) > 0 {
			if s.stored().Slot == raftstate.Made {
				s.Logger.Warn("mending the publication", "source", s.name, "reason", found.lacks[uses[0].Table.ID.OID].Message)
			}
			// Publishing changes the tables' stamps, which is what has them loaded.
			if err = s.db.Publish(ctx, uses); err == nil {
				found, _, err = s.survey(ctx)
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
		if err := s.define(found); err != nil {
			return err
		}
		return cmp.Or(s.release(ctx), err)
	})
}

// survey reads the catalog, and the publication as far as the definitions would use it.
func (s *source) survey(ctx context.Context) (found survey, uses []replication.Use, err error) {
	state := s.Store.State()
	for _, g := range state.Current() {
		found.definitions = append(found.definitions, g.Definition)
	}
	request := plan.Requests(found.definitions)[s.name]
	for _, t := range state.TablesOf(s.name) {
		request.OIDs = append(request.OIDs, t.Schema.ID.OID)
	}
	if found.catalog, err = s.db.Catalog(ctx, request); err != nil {
		return found, nil, err
	}
	if found.format = state.Format(); found.format < raftstate.Format {
		found.catalog = model.InFormat(found.format, found.catalog)
	}

	s.planning.Lock()
	surveys := maps.Clone(s.surveys)
	s.planning.Unlock()
	surveys[s.name] = found
	var plans []*plan.Index
	for _, g := range state.Current() {
		if p, err := replan(found.format, g, surveys); err == nil {
			plans = append(plans, p)
		}
	}
	uses = usesOf(s.name, found.catalog, plans)
	found.lacks, err = s.db.Unpublished(ctx, uses)
	return found, uses, err
}

// usesOf lists the tables of one source that plans read.
func usesOf(source string, catalog *plan.Catalog, plans []*plan.Index) []replication.Use {
	var uses []replication.Use
	for id, columns := range plan.Uses(plans...) {
		if table := catalog.Tables[id.OID]; id.Source == source && table != nil {
			uses = append(uses, replication.Use{Table: table, Columns: columns})
		}
	}
	slices.SortFunc(uses, func(a, b replication.Use) int { return int(a.Table.ID.OID) - int(b.Table.ID.OID) })
	return uses
}

// canPublish gives what the publication lacks and only someone else can add.
func (s *source) canPublish(ctx context.Context, uses []replication.Use) error {
	lacks, err := s.db.Unpublished(ctx, uses)
	var told []model.Problem
	for _, use := range uses {
		if lack := lacks[use.Table.ID.OID]; lack != nil && !lack.Mendable && !slices.Contains(told, lack.Problem) {
			told, err = append(told, lack.Problem), errors.Join(err, &lack.Problem)
		}
	}
	return err
}

// surveyed reports whether each of a generation's sources has been asked about its
// definition in this term. A survey from before an apply lacks the tables that it added.
func surveyed(format model.Format, g *raftstate.Generation, surveys map[string]survey) bool {
	same := func(definition *plan.Definition) bool {
		return definition == g.Definition || sameJSON(definition, g.Definition)
	}
	return !slices.ContainsFunc(g.Plan.Sources(), func(name string) bool {
		return surveys[name].format != format || !slices.ContainsFunc(surveys[name].definitions, same)
	})
}

// replan gives what a generation's definition comes to now. Without all of its
// catalogs, that is the plan that it has.
func replan(format model.Format, g *raftstate.Generation, surveys map[string]survey) (*plan.Index, error) {
	if !surveyed(format, g, surveys) {
		return g.Plan, nil
	}
	catalogs, earlier := plan.Catalogs{}, map[model.TableID]*plan.Table{}
	for name, found := range surveys {
		catalogs[name] = found.catalog
	}
	for _, table := range g.Tables {
		earlier[table.ID] = table
	}
	return replanIn(format, g, earlier, catalogs)
}

// define proposes whatever the layout lacks of the surveys.
func (s *source) define(found survey) error {
	s.planning.Lock()
	defer s.planning.Unlock()
	s.surveys[s.name] = found
	state, change := s.Store.State(), &raftstate.Define{}
	if found.format != state.Format() {
		return raftstate.ErrStale
	}
	for _, t := range state.TablesOf(s.name) {
		switch now := found.catalog.Tables[t.Schema.ID.OID]; {
		case now != nil && now.Unfit == nil:
			if t.Lost || !sameJSON(now, t.Schema) {
				change.Tables = append(change.Tables, now)
			}
		case !t.Lost:
			change.Lost = append(change.Lost, t.Schema.ID)
		}
	}
	for _, g := range state.Current() {
		if !surveyed(found.format, g, s.surveys) {
			continue
		}
		p, err := replan(found.format, g, s.surveys)
		next := raftstate.Planned{Generation: g.ID, Halt: s.haltFor(p, err)}
		if next.Halt == nil && !sameJSON(p, g.Plan) {
			next.Plan, next.Rebuild = p, !sameJSON(p.Mappings, g.Plan.Mappings)
			for _, edge := range p.Edges {
				table := s.surveys[edge.Table.Source].catalog.Tables[edge.Table.OID]
				if state.Table(edge.Table) == nil && !slices.Contains(change.Tables, table) {
					change.Tables = append(change.Tables, table)
				}
			}
		}
		if next.Plan != nil || !sameJSON(next.Halt, g.Halt) {
			change.Replanned = append(change.Replanned, next)
			s.logReplanned(g, next)
		}
	}
	if change.Tables == nil && change.Lost == nil && change.Replanned == nil {
		return nil
	}
	return s.term.Propose(raftstate.EncodeIn(found.format, change, time.Now()))()
}

// haltFor gives the reason why a generation cannot be kept right, if there is one.
func (t *tenure) haltFor(p *plan.Index, err error) *model.Problem {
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
	for _, edge := range p.Edges {
		if lack := t.surveys[edge.Table.Source].lacks[edge.Table.OID]; lack != nil {
			return &lack.Problem
		}
	}
	return nil
}

func (t *tenure) logReplanned(g *raftstate.Generation, next raftstate.Planned) {
	if next.Halt != nil {
		t.Logger.Error("index "+g.Alias()+" is halted: "+next.Halt.Message, "code", next.Halt.Code, "fix", next.Halt.Fix)
	} else {
		t.Logger.Info("the definition holds under the changed schema", "index", g.Alias())
	}
}

// release takes out of our publication the tables that are out of use, and those
// that became unfit: a published table without a key fails its updates.
func (s *source) release(ctx context.Context) error {
	state := s.Store.State()
	released := slices.DeleteFunc(slices.Clone(state.Released), func(id model.TableID) bool { return id.Source != s.name })
	var oids []model.OID
	for _, id := range released {
		oids = append(oids, id.OID)
	}
	for _, t := range state.TablesOf(s.name) {
		if t.Lost {
			oids = append(oids, t.Schema.ID.OID)
		}
	}
	if oids == nil {
		return nil
	}
	if err := s.db.Unpublish(ctx, oids); err != nil || len(released) == 0 {
		return err
	}
	return s.propose(&raftstate.Unpublished{Tables: released})
}

// sameJSON compares values as the log would hold them.
func sameJSON(a, b any) bool {
	first, errFirst := json.Marshal(a)
	second, errSecond := json.Marshal(b)
	return errFirst == nil && errSecond == nil && bytes.Equal(first, second)
}
