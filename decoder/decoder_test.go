package decoder

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// showRow gives a long value as its length.
func showRow(row model.Row) string {
	var columns []string
	for num, value := range row.All() {
		if _, unusable := value.Unusable(); unusable {
			value = model.Value("unusable")
		} else if len(value) > 1000 {
			value = fmt.Appendf(nil, "<%d>", len(value))
		}
		columns = append(columns, fmt.Sprintf("%d=%s", num, value))
	}
	return strings.Join(columns, " ")
}

func showChange(change model.Change) string {
	text := [...]string{
		model.Insert: "insert", model.Update: "update", model.Delete: "delete", model.Truncate: "truncate", model.Mismatch: "mismatch",
		model.UnknownPartition: "unknown partition", model.Copies: "copies",
	}[change.Op]
	if change.Old != nil {
		text += " old(" + showRow(change.Old) + ")"
	}
	if change.New != nil {
		text += " new(" + showRow(change.New) + ")"
	}
	return text
}

// message lays out fields in order, a string with a NUL after it.
func message(fields ...any) (out []byte) {
	for _, field := range fields {
		switch field := field.(type) {
		case rune:
			out = append(out, byte(field))
		case string:
			out = append(append(out, field...), 0)
		default:
			out, _ = binary.Append(out, binary.BigEndian, field)
		}
	}
	return out
}

func textCell(text string) []byte { return message('t', uint32(len(text)), []byte(text)) }

func sampleDecoder() *Decoder {
	return New([]Table{{
		Schema: &plan.Table{
			ID:       model.TableID{OID: 7},
			Columns:  []plan.Column{{Num: 1, Name: "doc", Type: jsonType}, {Num: 3, Name: "id", Type: intType}},
			Identity: []model.ColumnNum{3},
		},
		Columns: []model.ColumnNum{1, 3},
	}})
}

var (
	sampleRelation = message('R', uint32(7), "public", "t", 'd', uint16(3),
		uint8(0), "doc", uint32(114), uint32(0), uint8(0), "other", uint32(25), uint32(0), uint8(1), "id", uint32(23), uint32(0))
	sampleInsert = message('I', uint32(7), 'N', uint16(3), textCell(`{"b": 1, "a": 2}`), textCell("x"), textCell("1"))
	sampleStream = [][]byte{
		message('B', uint64(1), uint64(2), uint32(3)),
		sampleRelation,
		sampleInsert,
		message('U', uint32(7), 'K', uint16(3), 'n', 'n', textCell("1"), 'N', uint16(3), 'u', 'n', textCell("2")),
		message('D', uint32(7), 'O', uint16(3), textCell("[]"), 'n', textCell("2")),
		message('T', uint32(2), uint8(0), uint32(6), uint32(7)),
		message('M', uint8(1), uint64(1), "waldex", uint32(1), 'x'),
		message('C', uint8(0), uint64(1), uint64(2), uint64(3)),
	}
)

func describedDecoder(t *testing.T) *Decoder {
	t.Helper()
	d := sampleDecoder()
	if _, err := d.Decode(sampleRelation); err != nil {
		t.Fatal(err)
	}
	return d
}

func TestMalformedMessagesAreErrors(t *testing.T) {
	malformed := [][]byte{
		message('S', uint32(1), uint8(1)),
		message('I', uint32(7), 'N', uint16(1), textCell("1")),
		message('I', uint32(7), 'K', uint16(3), 'n', 'n', textCell("1")),
		message('I', uint32(7), 'N', uint16(3), 'n', 'n', 'b', uint32(1), 'x'),
		message('I', uint32(7), 'N', uint16(3), 'n', 'n', 't', ^uint32(0)),
		message('D', uint32(7), 'N'),
		message('T', ^uint32(0), uint8(0)),
	}
	for _, whole := range sampleStream {
		malformed = append(malformed, append(slices.Clone(whole), 0))
		for end := range whole {
			malformed = append(malformed, whole[:end])
		}
	}
	for _, bad := range malformed {
		if event, err := describedDecoder(t).Decode(bad); err == nil {
			t.Errorf("%q gave %+v", bad, event)
		}
	}
	if event, err := sampleDecoder().Decode(sampleInsert); err == nil {
		t.Errorf("a change before its table's description gave %+v", event)
	}
}

func TestChangeWithoutItsIdentityIsAMismatch(t *testing.T) {
	for _, id := range [][]byte{{'u'}, {'n'}, textCell("one")} {
		event, err := describedDecoder(t).Decode(message('U', uint32(7), 'N', uint16(3), 'n', 'n', id))
		if err != nil || len(event.Changes) != 1 || event.Changes[0].Op != model.Mismatch {
			t.Errorf("%q gave %+v (%v)", id, event, err)
		}
	}
}

func TestDecodeDoesNotAllocate(t *testing.T) {
	d := sampleDecoder()
	count := testing.AllocsPerRun(10, func() {
		for _, next := range sampleStream {
			if _, err := d.Decode(next); err != nil {
				t.Fatal(err)
			}
		}
	})
	if count > 0 {
		t.Errorf("%v allocations for a transaction", count)
	}
}

func FuzzDecode(f *testing.F) {
	for _, next := range sampleStream {
		f.Add(sampleRelation, next)
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		d := describedDecoder(t)
		for _, next := range [][]byte{first, second} {
			event, _ := d.Decode(next)
			for _, change := range event.Changes {
				for _, row := range []model.Row{change.Old, change.New} {
					if row != nil && !row.Get(3).Joins() {
						t.Fatalf("no identity in %s", showChange(change))
					}
					for _, value := range row.All() {
						checkValue(t, value)
					}
				}
			}
		}
	})
}

func BenchmarkTuples(b *testing.B) {
	tuples := NewTuples([]plan.Column{
		{Num: 1, Type: intType}, {Num: 2, Type: textType}, {Num: 3, Type: floatType}, {Num: 4, Type: timeType},
	})
	values := [][]byte{[]byte("1234567"), []byte(strings.Repeat("some words ", 20)), []byte("19.99"), []byte("2024-05-06 07:08:09.123456+00")}
	for b.Loop() {
		tuples.Row(values)
	}
}
