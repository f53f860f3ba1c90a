package raftstate

import (
	"encoding/binary"

	"waldex/internal/model"
)

// space numbers a table's rows, or one of its indexes, and is never used twice.
type space uint32

// area is the first byte of a key.
type area byte

const (
	areaBundle  area = 'b' // space, run, an entry of a join index: it and some that follow, during a load
	areaVoid    area = 'c' // space, such an entry: nothing, if it was deleted
	areaDebt    area = 'd' // generation, debt, document id, routing: nothing
	areaListed  area = 'h' // generation, document id, routing: the version at which it was listed
	areaIndex   area = 'i' // space, and what its joinIndex says
	areaLacking area = 'l' // space, row key: the values that a load has yet to find
	areaMark    area = 'm' // generation, lane, epoch, edge, value: nothing
	areaNote    area = 'n' // generation, kind, document id: a model.Reject
	areaPart    area = 'p' // source, number: changes of a transaction that has not committed
	areaRow     area = 'r' // space, row key: a model.Row
	areaMoment  area = 't' // generation, and then as moments.go says
	areaParked  area = 'k' // generation, tenant, document id, routing: nothing
	areaSeen    area = 's' // space, row key: who confirmed it during a load
	areaUsage   area = 'u' // generation, field, document id: a usage
	areaVector  area = 'v' // key of a text: a vectorHead
	areaWaiter  area = 'w' // generation, field, priority, number: a Waiter
	areaValues  area = 'x' // number: a vector's values
)

var (
	formatKey = []byte("#format")
	layoutKey = []byte("#layout")
	stateKey  = []byte("#state")
)

func (a area) prefix(number uint32) []byte {
	return binary.BigEndian.AppendUint32(append(make([]byte, 0, 48), byte(a)), number)
}

// appendKey builds the key of a row, or of something kept beside it, in buffer.
func (a area) appendKey(buffer []byte, s space, key model.Key) []byte {
	return append(binary.BigEndian.AppendUint32(append(buffer, byte(a)), uint32(s)), key...)
}

func (a area) key(s space, key model.Key) []byte { return append(a.prefix(uint32(s)), key...) }

func appendEpochPrefix(buffer []byte, generation model.GenerationID, lane model.Lane, epoch Epoch) []byte {
	buffer = binary.BigEndian.AppendUint32(append(buffer, byte(areaMark)), uint32(generation))
	return binary.BigEndian.AppendUint64(append(buffer, byte(lane)), uint64(epoch))
}

func appendMark(prefix []byte, mark model.Mark) []byte {
	return append(binary.BigEndian.AppendUint16(prefix, uint16(mark.Edge)), mark.Value...)
}

func parseMark(suffix []byte) model.Mark {
	return model.Mark{Edge: model.Edge(binary.BigEndian.Uint16(suffix)), Value: suffix[2:]}
}

func noteKey(generation model.GenerationID, kind NoteKind, id model.DocumentID) []byte {
	return append(append(areaNote.prefix(uint32(generation)), byte(kind)), id...)
}

func partPrefix(source string) []byte { return model.Key{byte(areaPart)}.AppendText(source) }

func partKey(source string, number int) []byte {
	return binary.BigEndian.AppendUint64(partPrefix(source), uint64(number))
}

// prefixEnd is the first key after all that start with prefix.
func prefixEnd(prefix []byte) []byte {
	end := append([]byte(nil), prefix...)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return end
}
