package verify

import (
	"cmp"
	"context"
	"hash/maphash"
	"math/rand/v2"
	"slices"
	"time"

	"waldex/internal/plan"
	"waldex/sink"
)

const (
	// quietRounds are for a document that no change touched during the round. One
	// would do, but a query may read a commit that the stream has yet to bring.
	quietRounds = 2
	// busyRounds are for one that may have changed. A field that flips between two
	// values at random shows the same difference so often once in 10^9 times.
	busyRounds = 16
	// mostJitter keeps rounds out of step with a writer.
	mostJitter = 20 * time.Millisecond
)

// suspect is an address that differed when it was first looked at.
type suspect struct {
	sink.Address
	// key is that of the row that led here, and listed is set if the index did. With
	// neither, the suspect answers for its address whatever the rows say.
	key    rowKey
	listed bool
	size   int
	// steady has the digests of the differences that every round has seen.
	steady map[uint64]bool
}

// look is one round: an observation for each suspect.
type look func(ctx context.Context, suspects []*suspect) ([]observation, error)

// recheck takes as many suspects at a time as have gathered, and counts or repairs them.
func (r *run) recheck(ctx context.Context, again look) error {
	for first := range r.suspects {
		batch := []*suspect{first}
		for size := first.size; len(r.suspects) > 0 && len(batch) < largestBatch && size < 4*batchBytes; {
			batch = append(batch, <-r.suspects)
			size += batch[len(batch)-1].size
		}
		var wrong []observation
		err := confirm(ctx, batch, again, func(o *observation) {
			if r.add(o); o.Kind.drift() {
				wrong = append(wrong, *o)
			}
		})
		if err == nil && r.Repair && wrong != nil {
			err = r.mendIndex(ctx, wrong)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// confirm looks at suspects until each is cleared or has been wrong for long enough.
func confirm(ctx context.Context, suspects []*suspect, again look, decided func(*observation)) error {
	for round := 1; len(suspects) > 0; round++ {
		seen, err := again(ctx, suspects)
		if err != nil {
			return err
		}
		var open []*suspect
		for i, s := range suspects {
			o := &seen[i]
			if o.Kind.drift() && !s.narrow(o, round) {
				o.Kind, o.Differences, o.Reason, o.indexedIn = Equal, nil, "", o.expectedIn
			}
			switch {
			case o.foreign:
			case o.Kind.drift() && round < o.rounds:
				open = append(open, s)
			default:
				decided(o)
			}
		}
		if suspects = open; round >= quietRounds && open != nil {
			if err := sleep(ctx, rand.N(mostJitter)); err != nil {
				return err
			}
		}
	}
	return nil
}

// narrow keeps of an observation what the rounds before it saw too, and reports
// whether that is anything.
func (s *suspect) narrow(o *observation, round int) bool {
	earlier := s.steady
	s.steady = map[uint64]bool{}
	keep := func(digest uint64) bool {
		if round == 1 || earlier[digest] {
			s.steady[digest] = true
		}
		return s.steady[digest]
	}
	if o.Differences == nil {
		keep(maphash.String(digestSeed, string(o.Kind)+o.Routing))
	}
	o.Differences = slices.DeleteFunc(o.Differences, func(d Difference) bool { return !keep(d.digest) })
	return len(s.steady) > 0
}

// look is the round that doc.go describes.
func (r *run) look(ctx context.Context, suspects []*suspect) ([]observation, error) {
	began := time.Now()
	version, at, err := r.Position(ctx)
	if err != nil {
		return nil, err
	}
	expected, err := r.join.expect(ctx, idsOf(addressesOf(suspects)), at)
	if err == nil {
		err = r.CatchUp(ctx)
	}
	if err != nil {
		return nil, err
	}
	documents := make([]document, len(suspects))
	for i, s := range suspects {
		documents[i] = expected[s.ID].document
		// A row whose routing has changed is still owed a look, in its new place.
		if s.key != "" && s.key == documents[i].key {
			s.Address = documents[i].Address
		}
	}
	seen, err := r.observe(ctx, suspects, documents)
	if err != nil {
		return nil, err
	}
	index := r.Index.Plan
	removalsShow := !index.HardDeletes && time.Since(began) < cmp.Or(index.PurgeAfter, plan.DefaultPurgeAfter)
	for i, s := range suspects {
		o, itsPlace := &seen[i], documents[i].Address == s.Address
		o.foreign = s.listed && itsPlace || s.key != "" && s.key != documents[i].key
		touched := (o.found.Version > version || r.LeftOut(s.ID, began)) && !r.ahead(o.found)
		if o.rounds = quietRounds; touched || o.found.Version == 0 && !removalsShow {
			o.rounds = busyRounds
		}
	}
	return seen, nil
}
