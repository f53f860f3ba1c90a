package preview

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"waldex/assembler"
	"waldex/decoder"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/replication"
)

// ErrNoDocument is in the error for an id that the index would not hold: no row has
// it, a filter or the query leaves it out, or it is a reject. That may quote row data.
var ErrNoDocument = errors.New("no document")

// Preview is a definition, resolved against the catalogs of its sources.
type Preview struct {
	plan.Built
	sources  map[string]*replication.Source
	catalogs plan.Catalogs
}

// New reads the catalogs, and no row.
func New(ctx context.Context, sources map[string]*replication.Source, def *plan.Definition) (*Preview, error) {
	catalogs, requests := plan.Catalogs{}, plan.Requests([]*plan.Definition{def})
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		source := sources[name]
		if source == nil {
			return nil, fmt.Errorf("index %s reads the source %s, which the config lacks; add it under sources", def.Name, name)
		}
		var err error
		if catalogs[name], err = source.Catalog(ctx, requests[name]); err != nil {
			return nil, err
		}
	}
	built, err := plan.BuildAll(def, catalogs)
	if err != nil {
		return nil, err
	}
	return &Preview{Built: built, sources: sources, catalogs: plan.WithDatabases(catalogs)}, nil
}

// Document builds one document. Its body lacks _waldex.
func (p *Preview) Document(ctx context.Context, id model.DocumentID) (model.Document, error) {
	index := p.Model
	if p.Tenants != nil {
		if index = plan.TenantOfID(p.plans(), id); index == nil {
			return model.Document{}, &absence{id: id, index: p.Model.Name, reason: plan.ErrNoTenant.Error() + ". `waldex check` names the tenants that do not fit"}
		}
	}
	s, err := p.openSession(ctx, index)
	if err != nil {
		return model.Document{}, err
	}
	defer s.rows.close()
	return s.document(ctx, id)
}

// plans gives those of all schemas or databases that fit, or else the one that there is.
func (p *Preview) plans() []*plan.Index {
	if p.Tenants == nil {
		return []*plan.Index{p.Model}
	}
	return slices.Collect(maps.Values(p.Tenants))
}

// session builds the documents of one definition, until its rows are closed.
type session struct {
	index     *plan.Index
	assembler *assembler.Assembler
	rows      *rows
	source    *replication.Source
}

func (p *Preview) openSession(ctx context.Context, index *plan.Index) (s *session, err error) {
	s = &session{index: index, source: replication.Find(p.sources, index.Key.Table.Source)}
	if s.assembler, err = assembler.New(index); err != nil {
		return nil, err
	}
	s.rows, err = openRows(ctx, p.sources, index, p.catalogs)
	return s, err
}

func (s *session) document(ctx context.Context, id model.DocumentID) (model.Document, error) {
	document, err := s.assembler.Document(s.rows, id)
	if err == nil && document.Action == model.Query {
		document, err = runQuery(ctx, s.source, s.index.Query, document)
	}
	switch {
	case errors.Is(err, assembler.ErrNoRow), errors.Is(err, assembler.ErrFiltered), errors.Is(err, errNotReturned):
		err = &absence{id: id, index: s.index.Name, reason: err.Error()}
	case err == nil && document.Reject != "":
		document.Body = nil
		err = &absence{id: id, index: s.index.Name, reason: "it is a reject: " + document.Reject}
	}
	return document, err
}

// absence is ErrNoDocument with its reason.
type absence struct {
	id            model.DocumentID
	index, reason string
}

func (a *absence) Error() string {
	return fmt.Sprintf("%v %q in index %s: %s", ErrNoDocument, a.id, a.index, a.reason)
}

func (*absence) Unwrap() error { return ErrNoDocument }

var errNotReturned = errors.New("the query returns no row for it")

func runQuery(ctx context.Context, source *replication.Source, query *plan.Query, asked model.Document) (model.Document, error) {
	var claims []*model.Claim
	for i := range asked.Claims {
		claims = append(claims, &asked.Claims[i])
	}
	keys := model.KeysOf(claims)
	err := source.Ask(ctx, replication.Asking{
		Query: query, Keys: keys,
		Attempt: func(from, to int) func([][]byte) error {
			return decoder.Answers(query, keys[from:to], model.AnswerAnew(claims[from:to]))
		},
		Reject: func(place int, reason string) { claims[place].Reject(reason) },
	})
	document, _ := asked.Resolve()
	if err == nil && document.Action == model.Remove && document.Reject == "" {
		err = errNotReturned
	}
	return document, err
}
