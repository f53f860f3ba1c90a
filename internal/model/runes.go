package model

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"slices"
	"unicode/utf8"
)

// Between lists the characters from first to last.
func Between(first, last rune) []rune {
	var chars []rune
	for char := first; char <= last; char++ {
		if utf8.ValidRune(char) {
			chars = append(chars, char)
		}
	}
	return chars
}

// runes is a list that is stored as the steps between its values, most of which take one byte.
type runes []rune

func (r runes) MarshalText() ([]byte, error) {
	var steps []byte
	var last rune
	for _, char := range r {
		steps = binary.AppendVarint(steps, int64(char-last))
		last = char
	}
	return base64.RawStdEncoding.AppendEncode(nil, steps), nil
}

func (r *runes) UnmarshalText(text []byte) error {
	steps, err := base64.RawStdEncoding.AppendDecode(nil, text)
	*r = nil
	var last rune
	for len(steps) > 0 {
		step, size := binary.Varint(steps)
		if size <= 0 {
			return errors.New("a list of characters is cut short")
		}
		last += rune(step)
		*r, steps = append(*r, last), steps[size:]
	}
	return err
}

// runeSet is a set of characters: the start and the end of each half-open range, ascending.
type runeSet = runes

// with adds a character that is above all in the set.
func (r runes) with(char rune) runeSet {
	if len(r) > 0 && r[len(r)-1] == char {
		r[len(r)-1]++
		return r
	}
	return append(r, char, char+1)
}

func (r runes) has(char rune) bool {
	place, _ := slices.BinarySearch(r, char+1)
	return place%2 == 1
}

// firstOther gives the first character that is not in the set, or -1.
func (r runes) firstOther(chars []rune) rune {
	for _, char := range chars {
		if !r.has(char) {
			return char
		}
	}
	return -1
}
