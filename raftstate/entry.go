package raftstate

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"time"

	"waldex/internal/model"
)

// ErrStale refuses a command that was made for a state that has passed.
var ErrStale = errors.New("the cluster's state changed meanwhile")

// Command is one entry of the log.
type Command interface {
	// apply refuses, if it does, before it has written anything.
	apply(*application) (refusal error)
}

// commands are known in the log by their place here, so the list only grows.
var commands = []reflect.Type{
	reflect.TypeFor[Transactions](), reflect.TypeFor[Part](), reflect.TypeFor[Advance](),
	reflect.TypeFor[ClaimSlot](), reflect.TypeFor[SlotMade](), reflect.TypeFor[Follow](),
	reflect.TypeFor[Define](), reflect.TypeFor[Unpublished](), reflect.TypeFor[Resync](), reflect.TypeFor[TearDown](),
	reflect.TypeFor[StartLoad](), reflect.TypeFor[Chunk](), reflect.TypeFor[Sweep](),
	reflect.TypeFor[Drained](), reflect.TypeFor[RetryRejects](), reflect.TypeFor[Progress](),
	reflect.TypeFor[Apply](), reflect.TypeFor[Operate](), reflect.TypeFor[FinishJob](), reflect.TypeFor[Rewrite](),
	reflect.TypeFor[Announce](), reflect.TypeFor[Delivered](), reflect.TypeFor[ForgetSource](), reflect.TypeFor[Trim](),
	reflect.TypeFor[Verified](),
	reflect.TypeFor[Reload](),
	// From format 2 on:
	reflect.TypeFor[Raise](),
	reflect.TypeFor[BeginWriteEpoch](), reflect.TypeFor[Owe](), reflect.TypeFor[Repay](), reflect.TypeFor[TombstonesGone](), reflect.TypeFor[Retry](),
	reflect.TypeFor[ShardsChecked](), reflect.TypeFor[Counted](),
	reflect.TypeFor[Lapse](),
	reflect.TypeFor[List](), reflect.TypeFor[ListRows](),
	reflect.TypeFor[Maintain](),
	reflect.TypeFor[Tick](), reflect.TypeFor[LetGo](),
	reflect.TypeFor[Uses](), reflect.TypeFor[Embedded](), reflect.TypeFor[Collect](),
}

// withRows is a command whose rows follow its JSON as bytes.
type withRows interface{ rows() *Changes }

// EncodeIn makes an entry: the format, the command's number, the leader's time, the length
// of the command's JSON, that JSON, and any rows. It leaves out what the format lacks.
func EncodeIn(format model.Format, command Command, now time.Time) []byte {
	if format < Format {
		command = model.InFormat(format, command)
	}
	header := mustJSON(command)
	var rows Changes
	if c, ok := command.(withRows); ok {
		rows = *c.rows()
	}
	entry := make([]byte, 0, entryHead+len(header)+len(rows))
	entry = append(entry, byte(format), byte(slices.Index(commands, reflect.TypeOf(command).Elem())))
	entry = binary.BigEndian.AppendUint64(entry, uint64(now.UnixMicro()))
	entry = binary.BigEndian.AppendUint32(entry, uint32(len(header)))
	return append(append(entry, header...), rows...)
}

const entryHead = 14

func decode(entry []byte) (Command, time.Time, error) {
	if len(entry) < entryHead || entry[0] < byte(model.FirstFormat) || entry[0] > Format || int(entry[1]) >= len(commands) {
		return nil, time.Time{}, fmt.Errorf("the log has an entry that is not of format %d or earlier; run the version of waldex that the leader runs", Format)
	}
	command := reflect.New(commands[entry[1]]).Interface().(Command)
	end := entryHead + int(binary.BigEndian.Uint32(entry[10:]))
	header := json.NewDecoder(bytes.NewReader(entry[entryHead:end]))
	// A member that left out what a later version means would hold other rows than the rest.
	header.DisallowUnknownFields()
	if err := header.Decode(command); err != nil {
		return nil, time.Time{}, fmt.Errorf("reading a log entry: %w; run the version of waldex that the leader runs", err)
	}
	if c, ok := command.(withRows); ok {
		*c.rows() = entry[end:]
	}
	return command, time.UnixMicro(int64(binary.BigEndian.Uint64(entry[2:]))).UTC(), nil
}

// mustJSON is for this package's own types, which always have a JSON form.
func mustJSON(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

// Changes is a sequence of changes as the log holds it.
type Changes []byte

// Append adds a change.
func (c Changes) Append(change model.Change) Changes {
	c = binary.AppendUvarint(append(c, byte(change.Op)), uint64(change.Table))
	c = append(binary.AppendUvarint(c, uint64(len(change.Old))), change.Old...)
	c = append(binary.AppendUvarint(c, uint64(len(change.New))), change.New...)
	if change.Op == model.Copies {
		c = binary.AppendUvarint(c, uint64(change.XID))
	}
	return c
}

func (c Changes) all() iter.Seq[model.Change] {
	return func(yield func(model.Change) bool) {
		rest := c
		number := func() uint64 {
			value, size := binary.Uvarint(rest)
			rest = rest[size:]
			return value
		}
		row := func() (row model.Row) {
			if size := number(); size > 0 {
				row, rest = model.Row(rest[:size:size]), rest[size:]
			}
			return row
		}
		for len(rest) > 0 {
			change := model.Change{Op: model.Op(number()), Table: model.OID(number()), Old: row(), New: row()}
			if change.Op == model.Copies {
				change.XID = uint32(number())
			}
			if !yield(change) {
				return
			}
		}
	}
}
