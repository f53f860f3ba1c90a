package verify

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"waldex/internal/model"
	"waldex/sink"
)

// observation is one look at one address.
type observation struct {
	Finding
	// expected is set if there should be a document.
	expected bool
	// found is what lies there, without its body.
	found     sink.Copy
	tombstone bool
	size      int
	// expectedIn and indexedIn are the groups of Options.CountBy.
	expectedIn, indexedIn []string
	// rounds is how many in a row must see the same difference before it is drift.
	rounds int
	// foreign is set if another suspect answers for the address.
	foreign bool
}

// compare is the verdict on two bodies, either of which may be nil.
func (r *run) compare(at sink.Address, expected, indexed []byte) observation {
	o := observation{Finding: Finding{Kind: Equal, ID: at.ID, Routing: at.Routing}, expected: expected != nil, size: max(len(expected), len(indexed))}
	switch {
	case expected != nil && indexed != nil:
		if o.Differences = differences(expected, indexed, r.ignored, r.rounded...); o.Differences != nil {
			o.Kind = Stale
		}
	case expected != nil:
		o.Kind = Missing
	case indexed != nil:
		o.Kind = Extra
	}
	o.expectedIn = groupsOf(expected, r.CountBy)
	if o.indexedIn = o.expectedIn; o.Kind != Equal {
		o.indexedIn = groupsOf(indexed, r.CountBy)
	}
	return o
}

// observe compares what lies at each suspect's address with the document of its id.
func (r *run) observe(ctx context.Context, suspects []*suspect, documents []document) ([]observation, error) {
	seen := make([]observation, len(suspects))
	err := patiently(ctx, func() error {
		return r.Target.Get(ctx, r.Index, addressesOf(suspects), func(i int, found sink.Copy) {
			seen[i] = r.judge(suspects[i].Address, documents[i], found)
		})
	})
	if err != nil || !slices.ContainsFunc(seen, func(o observation) bool { return o.expected && o.Kind != Equal }) {
		return seen, err
	}
	if err := r.allowForWaiting(seen); err != nil {
		return nil, err
	}
	if err := r.markRejects(seen); err != nil {
		return nil, err
	}
	return seen, r.allowForPipelines(ctx, seen, documents)
}

func (r *run) markRejects(seen []observation) error {
	return r.Inspect(func(store Store) error {
		for i := range seen {
			if o := &seen[i]; o.expected && o.Kind != Equal {
				if reject, err := store.Reject(o.ID); err != nil {
					return err
				} else if reject != nil && !reject.Indexed {
					o.Kind, o.Reason = Rejected, reject.Reason
				}
			}
		}
		return nil
	})
}

func (r *run) judge(at sink.Address, want document, found sink.Copy) observation {
	if want.Address != at {
		want = document{}
	}
	indexed := found.Body
	if found.Routing != at.Routing { // It only shares the shard.
		indexed = nil
	}
	o := r.compare(at, want.body, indexed)
	o.found, o.found.Body, o.tombstone = found, nil, found.Body == nil
	switch {
	case errors.Is(want.flaw, errUnknowable):
		o.Kind, o.Reason, o.expected = Unchecked, want.flaw.Error(), true
	case want.flaw != nil:
		o.Kind, o.Reason, o.expected = Stale, "it should be a reject: "+want.flaw.Error(), true
	case o.expected && indexed != nil && r.ahead(found):
		o.Kind, o.Reason = Stale, "its version is above waldex's, so changes to it are lost"
		o.Differences = append(o.Differences, Difference{
			Field: "_version", name: "_version", Expected: versionJSON(r.Version()), Indexed: versionJSON(found.Version),
		})
	}
	return o
}

// ahead reports whether something else has given a copy a version that waldex has not reached.
func (r *run) ahead(found sink.Copy) bool { return found.Version > r.Version() }

func versionJSON(version model.Version) []byte { return strconv.AppendInt(nil, int64(version), 10) }
