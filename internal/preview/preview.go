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

// Plan resolves a definition against the catalogs of its sources.
func Plan(ctx context.Context, sources map[string]*replication.Source, def *plan.Definition) (*plan.Index, error) {
	index, _, err := resolve(ctx, sources, def)
	return index, err
}

func resolve(ctx context.Context, sources map[string]*replication.Source, def *plan.Definition) (*plan.Index, plan.Catalogs, error) {
	catalogs, requests := plan.Catalogs{}, plan.Requests([]*plan.Definition{def})
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		source := sources[name]
		if source == nil {
			return nil, nil, fmt.Errorf("index %s reads the source %s, which the config lacks; add it under sources", def.Name, name)
		}
		var err error
		if catalogs[name], err = source.Catalog(ctx, requests[name]); err != nil {
			return nil, nil, err
		}
	}
	index, err := plan.Build(def, catalogs)
	return index, plan.WithDatabases(catalogs), err
}

// Document gives the JSON of one document, without _waldex.
func Document(ctx context.Context, sources map[string]*replication.Source, def *plan.Definition, id model.DocumentID) ([]byte, error) {
	document, err := assemble(ctx, sources, def, id)
	return document.Body, err
}

func assemble(ctx context.Context, sources map[string]*replication.Source, def *plan.Definition, id model.DocumentID) (model.Document, error) {
	index, catalogs, err := resolve(ctx, sources, def)
	if err == nil {
		index, err = planOfID(def, index, catalogs, id)
	}
	if err != nil {
		return model.Document{}, err
	}
	s, err := openSession(ctx, sources, index, catalogs)
	if err != nil {
		return model.Document{}, err
	}
	defer s.rows.close()
	return s.document(ctx, id)
}

// session builds the documents of one definition, until its rows are closed.
type session struct {
	index     *plan.Index
	assembler *assembler.Assembler
	rows      *rows
	source    *replication.Source
}

func openSession(ctx context.Context, sources map[string]*replication.Source, index *plan.Index, catalogs plan.Catalogs) (s *session, err error) {
	s = &session{index: index, source: replication.Find(sources, index.Key.Table.Source)}
	if s.assembler, err = assembler.New(index); err != nil {
		return nil, err
	}
	s.rows, err = openRows(ctx, sources, index, catalogs)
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
