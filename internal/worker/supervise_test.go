package worker

import (
	"math/rand/v2"
	"slices"
	"testing"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
)

func TestChangedAliasesAreThoseWithAGenerationInOnlyOneList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		var was, is []*raftstate.Generation
		var want []string
		for id := range model.GenerationID(random.IntN(8)) {
			g := &raftstate.Generation{ID: id, Plan: &plan.Index{Name: string(rune('a' + random.IntN(6)))}}
			switch random.IntN(6) {
			case 0:
				was = append(was, g)
			case 1:
				is = append(is, g)
			case 2:
				was, is = append(was, g), append(is, new(*g))
			default:
				was, is = append(was, g), append(is, g)
				continue
			}
			want = append(want, g.Alias())
		}
		slices.Sort(want)
		if got := changedAliases(was, is); !slices.Equal(got, slices.Compact(want)) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}
