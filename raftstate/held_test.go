package raftstate

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"waldex/testenv"
)

// So many keys have about ten pairs that share a hash.
func TestHeldKeysAreWrittenOnceAndInOrder(t *testing.T) {
	const keys = 300_000
	keyOf := func(i int) []byte { return fmt.Appendf(nil, "%06d", i) }
	h := &held{last: map[uint32]int32{}}
	for i := keys - 1; i >= 0; i-- {
		h.put(keyOf(i), []byte("first"), present)
		if i%3 == 0 {
			h.put(keyOf(i), nil, absent)
		} else {
			h.put(keyOf(i), keyOf(i+1), present)
		}
	}
	var batch pebble.Batch
	testenv.Must(t, h.writeTo(&batch))
	testenv.Must(t, h.writeTo(&batch))
	if batch.Count() != keys {
		t.Fatalf("%d keys made %d writes", keys, batch.Count())
	}
	for i, writes := 0, batch.Reader(); i < keys; i++ {
		kind, key, written, _, err := writes.Next()
		testenv.Must(t, err)
		value, state := h.get(keyOf(i))
		right := state == present && kind == pebble.InternalKeyKindSet && bytes.Equal(value, keyOf(i+1))
		if i%3 == 0 {
			right = state == absent && kind == pebble.InternalKeyKindDelete
		}
		if !right || !bytes.Equal(key, keyOf(i)) || !bytes.Equal(written, value) {
			t.Fatalf("write %d is %v of %q to %q, and %q is held", i, kind, key, written, value)
		}
	}
}

// The keys that are wanted, stored and deleted are each dense or sparse, and lie in files and in the memtable.
func TestWhatIsReadAheadIsWhatIsStored(t *testing.T) {
	const keys = 3000
	keyOf := func(i int) []byte { return fmt.Appendf(nil, "%06d", i) }
	random := rand.New(rand.NewPCG(1, 1))
	some := func(visit func(key []byte)) {
		oneIn, from := []int{1, 2, 7, 30}[random.IntN(4)], random.IntN(keys)
		for i := range random.IntN(keys) {
			if random.IntN(oneIn) == 0 {
				visit(keyOf((from + i) % keys))
			}
		}
	}
	db, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem(), DisableWAL: true})
	testenv.Must(t, err)
	defer db.Close()
	stored := map[string][]byte{}
	for round := range 60 {
		some(func(key []byte) {
			stored[string(key)] = fmt.Appendf(nil, "%s in round %d", key, round)
			testenv.Must(t, db.Set(key, stored[string(key)], pebble.NoSync))
		})
		some(func(key []byte) {
			delete(stored, string(key))
			testenv.Must(t, db.Delete(key, pebble.NoSync))
		})
		if round%5 == 0 {
			testenv.Must(t, db.Flush())
		}
		h := &held{last: map[uint32]int32{}}
		first, _ := h.place(keyOf(keys))
		wanted := []int32{first}
		some(func(key []byte) {
			at, _ := h.place(key)
			wanted = append(wanted, at)
		})
		testenv.Must(t, h.read(db, wanted))
		for _, s := range h.slots {
			key := h.bytes(s.key)
			want, there := stored[string(key)]
			if value, state := h.get(key); state == unread || (state == present) != there || !bytes.Equal(value, want) {
				t.Fatalf("in round %d, %s is read as %q and stored as %q", round, key, value, want)
			}
		}
	}
}
