package preview

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// Sampled is what one root row comes to: a document, or why there is none.
type Sampled struct {
	ID       model.DocumentID `json:"id,omitempty"`
	Routing  string           `json:"routing,omitempty"`
	Document json.RawMessage  `json:"document,omitempty"`
	Absence  string           `json:"absence,omitempty"`
}

// sampledTenants is about how many schemas or databases a sample is spread over.
const sampledTenants = 10

// Sample builds the documents of up to n rows that it picks at random.
func (p *Preview) Sample(ctx context.Context, n int) ([]Sampled, error) {
	plans, samples := p.plans(), []Sampled{}
	rand.Shuffle(len(plans), func(i, j int) { plans[i], plans[j] = plans[j], plans[i] })
	for i := 0; i < len(plans) && len(samples) < n; i++ {
		share := (n-len(samples)-1)/max(1, min(len(plans), sampledTenants)-i) + 1
		more, err := p.sampleOf(ctx, plans[i], share)
		if err != nil {
			return nil, err
		}
		samples = append(samples, more...)
	}
	return samples, nil
}

// sampleOf is Sample for one plan.
func (p *Preview) sampleOf(ctx context.Context, index *plan.Index, n int) ([]Sampled, error) {
	s, err := p.openSession(ctx, index)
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
