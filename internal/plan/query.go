package plan

import (
	"errors"
	"slices"
	"strings"
	"time"

	"waldex/internal/model"
)

// QueryKeys is the most keys that an index's query is asked for at once.
const QueryKeys = 500

// NeverRefresh is the Definition.Refresh of refresh: never.
const NeverRefresh time.Duration = -1

// query plans a root whose documents come from SQL, and gives their fields.
func (s *site) query() ([]member, error) {
	sql := s.def.Query
	result := s.catalogs[s.table.ID.Source].Queries[sql.Text]
	if result.Error != "" {
		return nil, s.errorf(sql.At, "query: %s", result.Error)
	}
	keys, err := s.queryKeys(result)
	if err != nil {
		return nil, err
	}
	var members []member
	for i := range result.Columns {
		column := &result.Columns[i]
		if memberNamed(members, column.Name) != nil {
			return nil, s.errorf(sql.At, "query returns two columns named %s; rename one with AS", Show(column.Name))
		}
		if err := s.requireWGS84(sql.At, column); err != nil {
			return nil, err
		}
		m := member{name: column.Name, at: sql.At, typ: column.valueType(), mapping: column.fieldType()}
		m.mapping.origin = "column " + column.described() + " of the query"
		members = append(members, m)
	}
	if s.earlier != nil {
		for _, was := range s.earlier.Query.Columns {
			m := memberNamed(members, was.Name)
			if m == nil {
				return nil, s.errorf(sql.At, "query no longer returns the column %s", Show(was.Name))
			}
			m.mapping.was = was.fieldType()
		}
	}
	s.index.Query = &Query{
		SQL: sql.Text, Key: keys[0].Column, KeyColumn: keys[0].Result, MoreKeys: keys[1:], Columns: result.Columns, Digest: result.Reads.Digest,
	}
	s.given = s.givenRoot()
	s.index.Query.Ranges = s.ranges(members)
	s.index.Refresh = max(0, s.def.Refresh)
	s.index.Edges[s.edge].AnyChange = true
	drafts := map[model.Edge]*watchDraft{s.edge: {}}
	if err := s.watch(s.def.Embeds, drafts); err != nil {
		return nil, err
	}
	return members, errors.Join(s.refuseIfNew(s.unwatched(result.Reads, drafts)), s.refuseIfNew(s.unrefreshed(result.Reads)))
}

// unwatched refuses a query that reads rows or columns whose changes would mark no document.
func (s *site) unwatched(reads Reads, drafts map[model.Edge]*watchDraft) error {
	c := newCoverage(s, reads, drafts)
	c.complete()
	if c.lacks == nil {
		return nil
	}
	return s.errorf(s.def.Query.At, "query reads what watch lacks, so changes to it would not reach the documents: %s; write:\n%s",
		strings.Join(c.lacks, ", "), strings.Join(drafts[s.edge].lines("    "), "\n"))
}

// unrefreshed refuses a query whose result can change with nothing in any stream, unless the definition has an answer to that.
func (s *site) unrefreshed(reads Reads) error {
	causes := slices.Clone(reads.Unknown)
	for _, use := range reads.Uses {
		if table := s.catalogs[s.table.ID.Source].Tables[use.Table]; table != nil && table.Unfit != nil {
			causes = appendNew(causes, "reads "+table.String()+", which cannot be watched ("+table.Unfit.Message+")")
		}
	}
	if causes == nil || s.def.Refresh != 0 {
		return nil
	}
	return s.errorf(s.def.Query.At, "query %s, so its documents can go out of date unseen; add one of:\n"+
		"    refresh: 1h     # asks for every document again that often\n"+
		"    refresh: never  # declares that changes to the watched tables are all that matters", strings.Join(causes, ", and "))
}

// watch adds the edges of some watches, and for each edge a draft of its watch.
func (s *site) watch(watches []*Embed, drafts map[model.Edge]*watchDraft) error {
	for _, watch := range watches {
		var edges Node
		first := len(s.index.Edges)
		own, err := s.attach("watch", watch, &edges)
		if err != nil {
			return err
		}
		draft := drafts[s.edge].copyChild(watch)
		for edge := first; edge < len(s.index.Edges); edge++ {
			drafts[model.Edge(edge)] = draft
		}
		s.index.Edges[own.edge].AnyChange = watch.All
		if edges.Through != 0 {
			s.index.Edges[edges.Through].AnyChange = watch.All
		}
		for _, ref := range watch.Columns {
			column, err := own.column(ref.Column)
			if err == nil {
				err = own.use(ref.Column.At, column)
			}
			if err != nil {
				return err
			}
		}
		if err := own.watch(watch.Embeds, drafts); err != nil {
			return err
		}
	}
	return nil
}
