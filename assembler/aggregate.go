package assembler

import (
	"errors"

	"waldex/internal/aggregate"
	"waldex/internal/model"
	"waldex/internal/plan"
)

// appendAggregate adds the value of an embed with an aggregate.
func (b *builder) appendAggregate(out []byte, s *shape, probes []model.Probe) ([]byte, error) {
	var total aggregate.Tally
	for _, probe := range probes {
		if err := b.tally(&total, s, s.firstEdge(), probe); err != nil {
			return nil, s.aggregateFlaw(err)
		}
	}
	value, err := s.aggregator.Value(&total)
	return append(out, value...), s.aggregateFlaw(err)
}

// tally adds the rows that a probe leads to from one of the embed's edges. Where no
// tally is kept, or one of the rows has a flaw to be named, it reads them.
func (b *builder) tally(total *aggregate.Tally, s *shape, edge model.Edge, probe model.Probe) error {
	if b.shortcuts != nil && edge == s.firstEdge() {
		kept, served, err := b.shortcuts.Tally(s.shortcut, probe.Key)
		if err != nil || served && kept.Flawed == 0 {
			total.Add(&kept)
			return err
		}
	}
	return b.rows.Each(&b.index.Edges[edge].To, probe, nil, func(_ model.Key, row model.Row) (bool, error) {
		if edge == s.Edge {
			one, err := s.aggregator.Of(row)
			total.Add(&one)
			return true, err
		}
		onward, err := b.onward(s, row)
		for i := 0; i < len(onward) && err == nil; i++ {
			err = b.tally(total, s, s.Edge, onward[i])
		}
		return true, err
	})
}

func (s *shape) aggregateFlaw(err error) error {
	flaw, flawed := errors.AsType[*aggregate.Flaw](err)
	switch {
	case errors.Is(err, plan.ErrAbsent):
		return errIncomplete
	case !flawed:
		return err
	case flaw.InWhere:
		return &rejection{reason: "where of " + s.title + ": " + flaw.Reason, inFilter: true}
	}
	return reject("aggregate of %s: %s", s.title, flaw.Reason)
}
