package admin

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"math/bits"
	"slices"
	"unicode/utf8"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/vector"
	"waldex/raftstate"
)

// Texts is what a change sends to embedders. It leaves out what is stored, and what an earlier change of the plan sends.
type Texts struct {
	Texts      int64 `json:"texts"`
	Characters int64 `json:"characters"`
	// Estimated is set where there are too many to count each.
	Estimated bool `json:"estimated"`
	// Uncounted says why the numbers are not known, if they are not.
	Uncounted string `json:"uncounted,omitempty"`
}

func (a *Admin) requireEmbedders(p *plan.Index) error {
	for _, field := range p.Vectors {
		if !slices.Contains(a.workers.Embedders, field.Embedder) {
			return model.Problemf("embedder_missing", "Add it under embedders on every member, and run `waldex reload` on each.",
				"index %s: the leader's file has no embedder %s", p.Name, plan.Show(field.Embedder))
		}
	}
	return nil
}

// mostTexts is how many different ones are counted exactly, in about 20 MB.
const mostTexts = 1 << 19

// textCounter counts different texts in bounded memory: beyond mostTexts, from the
// share of them whose keys end in so many zeros.
type textCounter struct {
	zeros int
	found map[uint64]countedText
}

type countedText struct{ change, characters int32 }

func (c *textCounter) add(change int, key model.VectorKey, text string) {
	hash := binary.BigEndian.Uint64(key[:])
	if _, counted := c.found[hash]; !counted && bits.TrailingZeros64(hash) >= c.zeros {
		c.found[hash] = countedText{int32(change), int32(utf8.RuneCountInString(text))}
	}
	if len(c.found) > mostTexts {
		c.zeros++
		maps.DeleteFunc(c.found, func(hash uint64, _ countedText) bool { return bits.TrailingZeros64(hash) < c.zeros })
	}
}

func (c *textCounter) sum(changes []IndexChange) {
	for _, text := range c.found {
		sum := changes[text.change].Embeds
		sum.Texts, sum.Characters = sum.Texts+1<<c.zeros, sum.Characters+int64(text.characters)<<c.zeros
		sum.Estimated = c.zeros > 0
	}
}

// countTexts builds every document of the changes that write some with vectors.
func (a *Admin) countTexts(ctx context.Context, changes []IndexChange) error {
	counter := textCounter{found: map[uint64]countedText{}}
	var counted *plan.Index
	for i := range changes {
		c := &changes[i]
		if c.change.Plan == nil || c.change.Plan.Vectors == nil || c.Action == raftstate.InPlace || c.Action == raftstate.Swap {
			continue
		}
		// An index's targets are next to each other, and share its vectors.
		if c.Embeds = new(Texts); c.change.Plan == counted {
			continue
		}
		counted = c.change.Plan
		if err := a.eachMissing(ctx, c, func(key model.VectorKey, text string) { counter.add(i, key, text) }); err != nil {
			c.Embeds.Uncounted = err.Error()
		}
	}
	counter.sum(changes)
	return context.Cause(ctx)
}

func (a *Admin) eachMissing(ctx context.Context, c *IndexChange, visit func(model.VectorKey, string)) error {
	filler, err := vector.NewFiller(c.change.Plan)
	if err != nil {
		return err
	} else if c.forecast.Bodies == nil {
		return errors.New("its documents could not be read")
	}
	return c.forecast.Bodies(ctx, func(bodies [][]byte) error {
		view, err := a.term.View()
		if err != nil {
			return err
		}
		defer view.Close()
		for _, body := range bodies {
			filled, _ := filler.Fill(body, vector.None) // None gives no error.
			for field, need := range filled.Needs {
				for _, text := range need.Missing {
					key := c.change.Plan.Vectors[field].Key(text)
					if answered, err := view.Answered(key); err != nil {
						return err
					} else if !answered {
						visit(key, text)
					}
				}
			}
		}
		return nil
	})
}
