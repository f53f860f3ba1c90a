package aggregate

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/big"
	"slices"

	"waldex/internal/model"
)

// Tally sums up some rows. The zero value is that of none. Copies share nothing that changes.
type Tally struct {
	// Count is of the rows that pass where and, but for count, have a value.
	Count int64
	// Flawed counts rows that could not be tallied. With any, the rest says nothing.
	Flawed int64

	NaN, Infinity, MinusInfinity int64
	// sum is that of the finite values.
	sum decimal
	// scales counts the values that have a fraction, by its length, ascending. A sum prints the longest.
	scales []scaleCount

	// Value is the least or the greatest, and has the lowest Rank.
	Rank  model.Key
	Value model.Value
}

type scaleCount struct{ scale, values int64 }

// Empty reports whether no row has left a trace.
func (t *Tally) Empty() bool { return t.Count == 0 && t.Flawed == 0 }

// Add takes in other rows.
func (t *Tally) Add(other *Tally) {
	t.combine(other, 1)
	if other.Rank != nil && (t.Rank == nil || bytes.Compare(other.Rank, t.Rank) < 0) {
		t.Rank, t.Value = other.Rank, other.Value
	}
}

// Remove takes out rows that were added. Rank and Value stay: only who has the other rows can find the next.
func (t *Tally) Remove(other *Tally) { t.combine(other, -1) }

func (t *Tally) combine(other *Tally, sign int64) {
	theirs := other.counters()
	for i, counter := range t.counters() {
		*counter += sign * *theirs[i]
	}
	t.sum = t.sum.plus(other.sum, sign)
	t.scales = slices.Clone(t.scales)
	for _, each := range other.scales {
		i, found := slices.BinarySearchFunc(t.scales, each, func(a, b scaleCount) int { return cmp.Compare(a.scale, b.scale) })
		if !found {
			t.scales = slices.Insert(t.scales, i, scaleCount{scale: each.scale})
		}
		t.scales[i].values += sign * each.values
	}
	t.scales = slices.DeleteFunc(t.scales, func(each scaleCount) bool { return each.values == 0 })
}

func (t *Tally) counters() [5]*int64 {
	return [...]*int64{&t.Count, &t.Flawed, &t.NaN, &t.Infinity, &t.MinusInfinity}
}

// exactSum drops the zeros that rows which are gone have left at the end.
func (t *Tally) exactSum() decimal {
	if len(t.scales) == 0 {
		return t.sum.withScale(0)
	}
	return t.sum.withScale(t.scales[len(t.scales)-1].scale)
}

// Append adds the stored form: varints, and byte strings after their lengths.
func (t *Tally) Append(out []byte) []byte {
	for _, counter := range t.counters() {
		out = binary.AppendVarint(out, *counter)
	}
	out = binary.AppendVarint(out, int64(len(t.scales)))
	for _, each := range t.scales {
		out = binary.AppendVarint(binary.AppendVarint(out, each.scale), each.values)
	}
	digits := t.sum.withScale(t.sum.scale).digits
	out = binary.AppendVarint(binary.AppendVarint(out, t.sum.scale), int64(digits.Sign()))
	for _, part := range [][]byte{digits.Bytes(), t.Rank, t.Value} {
		out = append(binary.AppendVarint(out, int64(len(part))), part...)
	}
	return out
}

// Parse is the inverse of Append, and gives the empty tally for nil. The tally refers to data.
func Parse(data []byte) (t Tally) {
	number := func() int64 {
		value, size := binary.Varint(data)
		data = data[size:]
		return value
	}
	part := func() (part []byte) {
		if size := number(); size > 0 {
			part, data = data[:size:size], data[size:]
		}
		return part
	}
	for _, counter := range t.counters() {
		*counter = number()
	}
	for range number() {
		t.scales = append(t.scales, scaleCount{number(), number()})
	}
	t.sum.scale = number()
	sign := big.NewInt(number())
	t.sum.digits = sign.Mul(sign, new(big.Int).SetBytes(part()))
	t.Rank = part()
	t.Value = part()
	return t
}
