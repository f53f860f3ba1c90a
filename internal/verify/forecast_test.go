package verify

import (
	"hash/maphash"
	"strconv"
	"testing"

	"waldex/internal/model"
)

func TestDistinctIDsAreCountedInBoundedMemory(t *testing.T) {
	d := distinct{seed: maphash.MakeSeed(), hashes: map[uint64]bool{}}
	for _, c := range []struct{ ids, slack int64 }{{1000, 0}, {3 * mostHashes, mostHashes / 5}} {
		for i := range c.ids {
			d.add(model.DocumentID(strconv.FormatInt(i, 10)))
		}
		if got := d.count(); got < c.ids-c.slack || got > c.ids+c.slack || len(d.hashes) > mostHashes {
			t.Errorf("counted %d of %d ids, with %d hashes", got, c.ids, len(d.hashes))
		}
	}
}
