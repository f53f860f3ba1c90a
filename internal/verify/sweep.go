package verify

import (
	"context"
	"slices"

	"waldex/internal/model"
	"waldex/sink"
)

// keysAtOnce is how many root keys one read by keyset lists.
const keysAtOnce = 10 * largestBatch

// compareRows compares the document of each root row with the index's copy.
func (r *run) compareRows(ctx context.Context, start func(func() error)) error {
	if r.Among.Not != nil {
		return nil
	}
	compare := func(keys []rowKey) error {
		defer r.Progress(Comparing, len(keys))
		return r.join.documents(ctx, keys, r.Began, func(documents []document) error {
			suspects := make([]*suspect, len(documents))
			for i, doc := range documents {
				suspects[i] = &suspect{Address: doc.Address, key: doc.key}
			}
			seen, err := r.observe(ctx, suspects, documents)
			if err != nil {
				return err
			}
			return r.sift(ctx, suspects, seen)
		})
	}
	if r.Sample > 0 {
		keys, err := r.join.sample(ctx, r.Sample, r.Rows, r.Began)
		if err != nil {
			return err
		}
		return inBatches(ctx, r, keys, start, compare)
	}
	for after := []string(nil); ; {
		keys, next, err := r.join.keysAfter(ctx, after, keysAtOnce, r.Began)
		if err == nil {
			err = inBatches(ctx, r, keys, start, compare)
		}
		if after = next; after == nil || err != nil {
			return err
		}
	}
}

// listDocuments suspects each document of the index that compareRows may not have come to.
func (r *run) listDocuments(ctx context.Context, start func(func() error)) error {
	if !r.Unrefreshed {
		if err := r.refresh(ctx); err != nil {
			return err
		}
	}
	return r.Target.EachAddress(ctx, r.Index.Name(), r.Among, r.Sample, func(addresses []sink.Address) error {
		if r.Among.Not != nil {
			addresses = slices.DeleteFunc(addresses, func(at sink.Address) bool { return r.IsTenant(at.Routing) })
		}
		start(func() error {
			defer r.Progress(Listing, len(addresses))
			holders, err := r.join.holders(ctx, idsOf(addresses), r.Began)
			for _, address := range addresses {
				elsewhere := func(holder root) bool { return holder.Address != address }
				if rows := holders[address.ID]; err == nil && (rows == nil || slices.ContainsFunc(rows, elsewhere)) {
					err = r.suspect(ctx, &suspect{Address: address, listed: true}, int(r.width.Load()))
				}
			}
			return err
		})
		return ctx.Err()
	})
}

func (r *run) refresh(ctx context.Context) error {
	return patiently(ctx, func() error { return r.Target.Refresh(ctx, r.Index) })
}

func idsOf(addresses []sink.Address) []model.DocumentID {
	ids := make([]model.DocumentID, len(addresses))
	for i, address := range addresses {
		ids[i] = address.ID
	}
	return ids
}

func addressesOf(suspects []*suspect) []sink.Address {
	addresses := make([]sink.Address, len(suspects))
	for i, s := range suspects {
		addresses[i] = s.Address
	}
	return addresses
}
