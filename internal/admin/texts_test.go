package admin

import (
	"strconv"
	"testing"

	"waldex/internal/model"
)

func TestManyTextsAreEstimatedInBoundedMemory(t *testing.T) {
	const texts = mostTexts + mostTexts/4
	counter, changes := textCounter{found: map[uint64]countedText{}}, []IndexChange{{Embeds: new(Texts)}}
	for i := range texts + 1000 {
		counter.add(0, model.VectorSpace{}.Key(strconv.Itoa(i%texts)), "théière")
	}
	counter.sum(changes)
	sum := *changes[0].Embeds
	if len(counter.found) > mostTexts || !sum.Estimated || sum.Texts < texts*99/100 || sum.Texts > texts*101/100 || sum.Characters != 7*sum.Texts {
		t.Errorf("%d texts count as %+v, with %d in memory", texts, sum, len(counter.found))
	}
}
