package verify

import (
	"context"
	"slices"

	"waldex/internal/plan"
	"waldex/internal/vector"
)

// withVectors makes a join give its documents the vectors that lend has. No embedder is asked.
func (j *join) withVectors(lend func(use func(vector.Lookup) error) error) error {
	if j.index.Vectors == nil {
		return nil
	}
	filler, err := vector.NewFiller(j.index)
	j.finish = func(documents []document) error {
		return lend(func(lookup vector.Lookup) error {
			for i := range documents {
				if doc := &documents[i]; doc.body != nil {
					filled, err := filler.Fill(doc.body, lookup)
					if doc.body = filled.Body; err != nil {
						return err
					}
				}
			}
			return nil
		})
	}
	return err
}

func (r *run) storedVectors(use func(vector.Lookup) error) error {
	return r.Inspect(func(store Store) error { return use(store.Vectors()) })
}

func noVectors(use func(vector.Lookup) error) error { return use(vector.None) }

// allowForWaiting lets a document lack vectors while it waits for some. The store may have a part of them already.
func (r *run) allowForWaiting(seen []observation) error {
	if r.Index.Plan.Vectors == nil {
		return nil
	}
	return r.Inspect(func(store Store) error {
		for i := range seen {
			o := &seen[i]
			for place := 0; place < len(r.Index.Plan.Vectors) && o.Kind == Stale && o.Reason == ""; place++ {
				waits, err := store.Waits(place, o.ID)
				if err != nil {
					return err
				}
				name := r.Index.Plan.Vectors[place].Name
				o.Differences = slices.DeleteFunc(o.Differences, func(d Difference) bool {
					return waits && d.Indexed == nil && (d.name == name || d.name == name+"."+plan.ChunkVector)
				})
				if len(o.Differences) == 0 {
					o.Kind, o.Differences, o.indexedIn = Equal, nil, o.expectedIn
				}
			}
		}
		return nil
	})
}

// SameButForVectors reports whether two documents are equal in all that has no k-NN mapping.
func SameButForVectors(index *plan.Index, a, b []byte) bool {
	return differences(a, b, index.Types.VectorPaths()) == nil
}

// bodies visits all documents, as they are before they get their vectors.
func (j *join) bodies(ctx context.Context, visit func([][]byte) error) error {
	for after := []string(nil); ; {
		keys, next, err := j.keysAfter(ctx, after, largestBatch, nil)
		if err != nil {
			return err
		}
		err = j.documents(ctx, keys, nil, func(documents []document) error {
			var bodies [][]byte
			for _, doc := range documents {
				if doc.body != nil {
					bodies = append(bodies, doc.body)
				}
			}
			return visit(bodies)
		})
		if after = next; after == nil || err != nil {
			return err
		}
	}
}
