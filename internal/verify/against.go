package verify

import (
	"context"
	"errors"
	"fmt"
	"time"

	"waldex/internal/model"
	"waldex/sink"
)

// No fence shows how far another pipeline has come. It is taken to have a change
// that is otherLag old, and otherwise given otherRounds, otherPause apart.
const (
	otherLag    = 30 * time.Second
	otherRounds = 4
	otherPause  = time.Second
)

// compareOurs compares each of the generation's documents with the other index's.
func (r *run) compareOurs(ctx context.Context, start func(func() error)) error {
	if err := r.checkOther(ctx); err != nil {
		return err
	}
	if err := r.refresh(ctx); err != nil {
		return err
	}
	return r.Target.EachAddress(ctx, r.Index.Name(), sink.Routings{}, r.Sample, func(addresses []sink.Address) error {
		return inBatches(ctx, r, addresses, start, func(addresses []sink.Address) error {
			defer r.Progress(Comparing, len(addresses))
			suspects := make([]*suspect, len(addresses))
			for i, address := range addresses {
				suspects[i] = &suspect{Address: address}
			}
			seen, err := r.observeBoth(ctx, suspects, func() error { return nil })
			if err != nil {
				return err
			}
			return r.sift(ctx, suspects, seen)
		})
	})
}

func (r *run) checkOther(ctx context.Context) error {
	var one []sink.Address
	err := r.Target.EachAddress(ctx, r.Against, sink.Routings{}, 1, func(addresses []sink.Address) error {
		one = addresses
		return nil
	})
	if errors.Is(err, sink.ErrIndexMissing) {
		return &model.Problem{Code: "other_missing", Message: fmt.Sprintf("there is no index or alias %q to compare with", r.Against),
			Fix: "Give --against the name of an index in the same search cluster."}
	}
	same := false
	if err == nil {
		err = r.Target.Find(ctx, r.Against, idsOf(one), false, func(found sink.Copy) { same = same || found.Index == r.Index.Name() })
	}
	if same {
		return &model.Problem{Code: "other_is_ours", Message: fmt.Sprintf("%q is %s itself", r.Against, r.Index.Name()),
			Fix: "Give --against the index that the other pipeline writes to."}
	}
	return err
}

// listTheirs suspects each document that only the other index has.
func (r *run) listTheirs(ctx context.Context, start func(func() error)) error {
	return r.Target.EachAddress(ctx, r.Against, sink.Routings{}, r.Sample, func(addresses []sink.Address) error {
		start(func() error {
			defer r.Progress(Listing, len(addresses))
			ours, err := r.find(ctx, r.Index.Name(), addresses, false)
			for _, address := range addresses {
				if _, has := ours[address.ID]; !has && err == nil {
					err = r.suspect(ctx, &suspect{Address: address}, int(r.width.Load()))
				}
			}
			return err
		})
		return ctx.Err()
	})
}

// find goes by id alone, since the two indexes may route differently.
func (r *run) find(ctx context.Context, name string, addresses []sink.Address, bodies bool) (map[model.DocumentID]sink.Copy, error) {
	copies := make(map[model.DocumentID]sink.Copy, len(addresses))
	return copies, patiently(ctx, func() error {
		return r.Target.Find(ctx, name, idsOf(addresses), bodies, func(found sink.Copy) { copies[found.ID] = found })
	})
}

// observeBoth reads the other index, and after between the generation.
func (r *run) observeBoth(ctx context.Context, suspects []*suspect, between func() error) ([]observation, error) {
	addresses := addressesOf(suspects)
	theirs, err := r.find(ctx, r.Against, addresses, true)
	if err == nil {
		err = between()
	}
	if err != nil {
		return nil, err
	}
	ours, err := r.find(ctx, r.Index.Name(), addresses, true)
	seen, longAgo := make([]observation, len(suspects)), time.Now().Add(-otherLag)
	for i, s := range suspects {
		seen[i] = r.compare(s.Address, theirs[s.ID].Body, ours[s.ID].Body)
		seen[i].rounds = otherRounds
		if written := ours[s.ID].IndexedAt; !written.IsZero() && written.Before(longAgo) && !r.LeftOut(s.ID, longAgo) {
			seen[i].rounds = 1
		}
	}
	return seen, err
}

func (r *run) lookAgainst(ctx context.Context, suspects []*suspect) ([]observation, error) {
	if suspects[0].steady != nil {
		if err := sleep(ctx, otherPause); err != nil {
			return nil, err
		}
	}
	return r.observeBoth(ctx, suspects, func() error {
		if err := r.CatchUp(ctx); err != nil {
			return err
		}
		return r.refresh(ctx)
	})
}
