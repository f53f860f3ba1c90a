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
	return index, catalogs, err
}

// Document gives the JSON of one document, without _waldex.
func Document(ctx context.Context, sources map[string]*replication.Source, def *plan.Definition, id model.DocumentID) ([]byte, error) {
	document, err := assemble(ctx, sources, def, id)
	return document.Body, err
}

func assemble(ctx context.Context, sources map[string]*replication.Source, def *plan.Definition, id model.DocumentID) (model.Document, error) {
	index, catalogs, err := resolve(ctx, sources, def)
	if err != nil {
		return model.Document{}, err
	}
	a, err := assembler.New(index)
	if err != nil {
		return model.Document{}, err
	}
	rows, err := openRows(ctx, sources, index, catalogs)
	if err != nil {
		return model.Document{}, err
	}
	defer rows.close()

	document, err := a.Document(rows, id)
	if err == nil && document.Action == model.Query {
		document, err = runQuery(ctx, sources[index.Key.Table.Source], index.Query, document)
	}
	switch {
	case errors.Is(err, assembler.ErrNoRow), errors.Is(err, assembler.ErrFiltered), errors.Is(err, errNotReturned):
		err = fmt.Errorf("%w %q in index %s: %w", ErrNoDocument, id, def.Name, err)
	case err == nil && document.Reject != "":
		document.Body = nil
		err = fmt.Errorf("%w %q in index %s: it is a reject: %s", ErrNoDocument, id, def.Name, document.Reject)
	}
	return document, err
}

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
	document, _ := asked.Settle()
	if err == nil && document.Action == model.Remove && document.Reject == "" {
		err = errNotReturned
	}
	return document, err
}
