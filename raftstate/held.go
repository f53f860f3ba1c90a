package raftstate

import (
	"bytes"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// held has the keys that an entry has lately written or read ahead. Looking one up here
// costs far less than in an indexed batch, and the writes reach Pebble once each and in key order.
type held struct {
	// data has the keys and values, so that the collector finds no pointer in the rest.
	data  []byte
	slots []slot
	// last has, for each hash, one more than the place of the last slot that has it.
	last map[uint32]int32
	// unwritten are the slots that no batch has yet, and unwrittenBytes what was put into them.
	unwritten      []int32
	unwrittenBytes int
	// fetched are the buffers of those who read ahead.
	fetched [mostReaders][]byte
}

type slot struct {
	key, value extent
	// previous is as held.last, for the slot before with the same hash.
	previous  int32
	state     presence
	unwritten bool
}

// extent is a part of held.data.
type extent struct{ start, end uint32 }

type presence uint8

const (
	unread presence = iota
	absent
	present
)

var (
	heldSeed  = maphash.MakeSeed()
	spareHeld = sync.Pool{New: func() any { return &held{last: map[uint32]int32{}} }}
)

func hashOf(key []byte) uint32 { return uint32(maphash.Bytes(heldSeed, key)) }

func (h *held) keep(data []byte) extent {
	h.data = append(h.data, data...)
	return extent{uint32(len(h.data) - len(data)), uint32(len(h.data))}
}

func (h *held) bytes(e extent) []byte { return h.data[e.start:e.end] }

// find gives the place of a key's slot, or -1.
func (h *held) find(hash uint32, key []byte) int32 {
	at := h.last[hash] - 1
	for at >= 0 && !bytes.Equal(h.bytes(h.slots[at].key), key) {
		at = h.slots[at].previous - 1
	}
	return at
}

// place finds a key's slot, or adds one that is unread.
func (h *held) place(key []byte) (at int32, added bool) {
	hash := hashOf(key)
	if at = h.find(hash, key); at >= 0 {
		return at, false
	}
	h.slots = append(h.slots, slot{key: h.keep(key), previous: h.last[hash]})
	h.last[hash] = int32(len(h.slots))
	return int32(len(h.slots) - 1), true
}

// get gives a value that is valid until the next reset.
func (h *held) get(key []byte) ([]byte, presence) {
	at := h.find(hashOf(key), key)
	if at < 0 {
		return nil, unread
	}
	return h.bytes(h.slots[at].value), h.slots[at].state
}

func (h *held) put(key, value []byte, state presence) {
	at, _ := h.place(key)
	s := &h.slots[at]
	if !s.unwritten {
		h.unwritten = append(h.unwritten, at)
	}
	s.value, s.state, s.unwritten = h.keep(value), state, true
	h.unwrittenBytes += len(key) + len(value)
}

func (h *held) sort(places []int32) {
	slices.SortFunc(places, func(a, b int32) int { return bytes.Compare(h.bytes(h.slots[a].key), h.bytes(h.slots[b].key)) })
}

// writeTo leaves the keys held.
func (h *held) writeTo(batch *pebble.Batch) (err error) {
	h.sort(h.unwritten)
	for _, at := range h.unwritten {
		s := &h.slots[at]
		switch s.unwritten = false; {
		case err != nil:
		case s.state == present:
			err = batch.Set(h.bytes(s.key), h.bytes(s.value), nil)
		default:
			err = batch.Delete(h.bytes(s.key), nil)
		}
	}
	h.unwritten, h.unwrittenBytes = h.unwritten[:0], 0
	return err
}

// reset forgets all keys. None may be unwritten.
func (h *held) reset() {
	h.data, h.slots = h.data[:0], h.slots[:0]
	clear(h.last)
}
