package preview

import (
	"context"
	"encoding/json"
	"errors"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/replication"
)

// Sampled is what one root row comes to: a document, or why there is none.
type Sampled struct {
	ID       model.DocumentID `json:"id,omitempty"`
	Routing  string           `json:"routing,omitempty"`
	Document json.RawMessage  `json:"document,omitempty"`
	Absence  string           `json:"absence,omitempty"`
}

// sampleOf is Sample for one plan.
func sampleOf(ctx context.Context, sources map[string]*replication.Source, index *plan.Index, catalogs plan.Catalogs, n int) ([]Sampled, error) {
	s, err := openSession(ctx, sources, index, catalogs)
	if err != nil {
		return nil, err
	}
	defer s.rows.close()
	root, format := s.rows.tables[s.index.Key.Table], s.index.ByID.ID
	found, err := s.rows.snapshots[root.ID.Source].Sample(ctx, root.Table, root.used, n)
	if err != nil {
		return nil, err
	}
	samples := make([]Sampled, len(found))
	for i, values := range found {
		row := root.tuples.Row(values)
		id := format.Of(row)
		if key, unnamed := id.Unnamed(); unnamed {
			samples[i].Absence = "the row with key " + key + " has no id, since " + format.Lack(row)
			continue
		}
		document, err := s.document(ctx, id)
		samples[i] = Sampled{ID: id, Routing: document.Routing, Document: append([]byte(nil), document.Body...)}
		if absent, is := errors.AsType[*absence](err); is {
			samples[i].Absence = absent.reason
		} else if err != nil {
			return nil, err
		}
	}
	return samples, nil
}
