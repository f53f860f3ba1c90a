package model

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// Key is a sequence of encoded values. Keys compare as bytes the way their
// values compare, values that Postgres holds equal have equal keys, and no
// value's encoding is a prefix of another's, so the key of the first columns is
// a prefix of the key of all.
type Key []byte

// KeyKind is how a column's values compare.
type KeyKind string

const (
	// TextKey compares the text by bytes. It serves every type with no other kind.
	TextKey KeyKind = "text"
	// NumberKey compares integers, numerics and floats by value.
	NumberKey KeyKind = "number"
	// FoldedKey compares text after a Folding, as citext does.
	FoldedKey KeyKind = "folded"
	// PaddedKey ignores trailing spaces, as char(n) does.
	PaddedKey KeyKind = "padded"
	// TimeKey compares dates and timestamps, BC and infinite ones included.
	TimeKey KeyKind = "time"
)

// The first byte of an encoded value. NULL is last, as in ORDER BY.
const (
	tagMinusInfinity byte = iota + 1
	tagNegative
	tagZero
	tagPositive
	tagInfinity
	tagNaN
	tagText
	tagNull
)

// Append adds a value. One that is NULL, absent or unusable is added as NULL.
func (k Key) Append(kind KeyKind, v Value) Key { return k.AppendFolded(kind, Folding{}, v) }

// AppendFolded is Append for a kind that may be FoldedKey.
func (k Key) AppendFolded(kind KeyKind, folding Folding, v Value) Key {
	if !v.Joins() {
		return append(k, tagNull)
	}
	if kind == NumberKey && (v[0] == '-' || v[0] >= '0' && v[0] <= '9') {
		return k.appendNumber(v)
	}
	if kind == TextKey && len(v) >= 2 && v[0] == '"' && !slices.ContainsFunc(v, needsEscape) {
		return append(append(append(k, tagText), v[1:len(v)-1]...), 0)
	}
	text := v.Text()
	switch kind {
	case NumberKey, TimeKey:
		switch text {
		case "-Infinity", "-infinity":
			return append(k, tagMinusInfinity)
		case "Infinity", "infinity":
			return append(k, tagInfinity)
		case "NaN":
			return append(k, tagNaN)
		}
		return k.appendTime(text)
	case FoldedKey:
		text = folding.Fold(text)
	case PaddedKey:
		text = strings.TrimRight(text, " ")
	}
	return k.AppendText(text)
}

// needsEscape reports whether a byte of a JSON string may not stand in a key as it is.
func needsEscape(b byte) bool { return b == '\\' || b <= 1 }

// Joins reports whether v can equal another value.
func (v Value) Joins() bool { return len(v) > 0 && v[0] != unusableMark && !v.IsNull() }

// Text is a JSON string's content, and any other value as it stands.
func (v Value) Text() string {
	if len(v) < 2 || v[0] != '"' {
		return string(v)
	}
	if bytes.IndexByte(v, '\\') < 0 {
		return string(v[1 : len(v)-1])
	}
	var text string
	if json.Unmarshal(v, &text) != nil {
		return string(v)
	}
	return text
}

var (
	escapeText   = strings.NewReplacer("\x00", "\x01\x01", "\x01", "\x01\x02")
	unescapeText = strings.NewReplacer("\x01\x01", "\x00", "\x01\x02", "\x01")
)

// AppendText adds text, to be compared by bytes.
func (k Key) AppendText(text string) Key {
	return append(append(append(k, tagText), escapeText.Replace(text)...), 0)
}

// CutText is the inverse of AppendText, for the first value of k.
func (k Key) CutText() (string, Key) {
	text, rest, _ := bytes.Cut(k[1:], []byte{0})
	return unescapeText.Replace(string(text)), rest
}

// appendNumber writes 0.digits × 10^exponent as the exponent and then the digits
// in pairs, all inverted for a negative number.
func (k Key) appendNumber(v Value) Key {
	if v[0] != '0' && !slices.ContainsFunc(v, func(b byte) bool { return b < '0' || b > '9' }) {
		return k.appendPositive(v, len(v)) // as nearly all keys are
	}
	number, negative := bytes.CutPrefix(v, []byte("-"))
	exponent := 0
	if at := bytes.IndexAny(number, "eE"); at >= 0 {
		exponent, _ = strconv.Atoi(string(number[at+1:]))
		number = number[:at]
	}
	whole, fraction, _ := bytes.Cut(number, []byte("."))
	var room [32]byte
	all := append(append(room[:0], whole...), fraction...)
	digits := bytes.TrimLeft(all, "0")
	exponent += len(whole) - (len(all) - len(digits))
	if len(digits) == 0 {
		return append(k, tagZero)
	}
	start := len(k)
	if k = k.appendPositive(digits, exponent); negative {
		k[start] = tagNegative
		for i := start + 1; i < len(k); i++ {
			k[i] = ^k[i]
		}
	}
	return k
}

// appendPositive takes digits of which the first is not zero.
func (k Key) appendPositive(digits []byte, exponent int) Key {
	for digits[len(digits)-1] == '0' {
		digits = digits[:len(digits)-1]
	}
	k = append(k, tagPositive).appendSigned(exponent)
	for i := 0; i < len(digits); i += 2 {
		pair := (digits[i] - '0') * 10
		if i+1 < len(digits) {
			pair += digits[i+1] - '0'
		}
		k = append(k, pair+1)
	}
	return append(k, 0)
}

// appendSigned spends one byte on the exponents that nearly all numbers have.
func (k Key) appendSigned(n int) Key {
	switch {
	case n < -100:
		k = append(k, 0)
	case n > 100:
		k = append(k, 255)
	default:
		return append(k, byte(n+128))
	}
	return binary.BigEndian.AppendUint32(k, uint32(n)+1<<31)
}

// appendTime writes the year as a number. After it, ISO text in UTC is in order.
func (k Key) appendTime(text string) Key {
	digits, rest, _ := strings.Cut(text, "-")
	year, err := strconv.Atoi(digits)
	if err != nil {
		return k.AppendText(text)
	}
	rest, beforeChrist := strings.CutSuffix(rest, " BC")
	if beforeChrist {
		year = -year
	}
	// A date equals its midnight, with or without the zone.
	rest = strings.TrimSuffix(strings.TrimSuffix(rest, "+00:00"), "T00:00:00")
	return append(k, tagPositive).appendSigned(year).AppendText(rest)
}

// Probe is what a lookup asks for: a key for the store, and the values that it
// was made of for a reader that asks Postgres.
type Probe struct {
	Key    Key
	Values []Value
	// Place is where an array first has the value, counting from 0.
	Place int
}
