package model

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode"
)

func TestKeysAscend(t *testing.T) {
	// Each group holds equal values, and is above the one before.
	for kind, groups := range map[KeyKind][][]string{
		NumberKey: {
			{`"-Infinity"`}, {"-1e200"}, {"-10", "-10.00"}, {"-1.01"}, {"-1"}, {"-1e-200"}, {"0", "-0", "0.000"}, {"1e-200"},
			{"0.1"}, {"1", "1.0", "10e-1"}, {"9007199254740992"}, {"9007199254740993"}, {"1e200"}, {`"Infinity"`}, {`"NaN"`},
		},
		TextKey:   {{`""`}, {`"\u0001"`}, {`"\n"`, `"\u000a"`}, {`"A"`}, {`"a"`}, {`"a "`}, {`"null"`}, {`"é"`}},
		FoldedKey: {{`"a"`, `"A"`}, {`"B"`}, {`"é"`, `"É"`}},
		PaddedKey: {{`""`, `"  "`}, {`" a"`}, {`"a"`, `"a  "`}, {`"a\t"`}},
		TimeKey: {
			{`"-infinity"`}, {`"0200-01-01 BC"`}, {`"0001-01-01 BC"`, `"0001-01-01T00:00:00+00:00 BC"`}, {`"0001-12-31 BC"`},
			{`"0001-01-01"`}, {`"2024-05-06"`, `"2024-05-06T00:00:00"`, `"2024-05-06T00:00:00+00:00"`},
			{`"2024-05-06T00:00:00.5+00:00"`}, {`"2024-05-06T00:00:00.55"`}, {`"10000-01-01"`}, {`"infinity"`},
		},
	} {
		var below Key
		for _, group := range append(groups, []string{"null", "", string(Unusable("too large"))}) {
			key := Key{}.Append(kind, Value(group[0]))
			if bytes.Compare(below, key) >= 0 {
				t.Errorf("%s: %s is not above the value before it", kind, group[0])
			}
			for _, equal := range group[1:] {
				if !bytes.Equal(key, Key{}.Append(kind, Value(equal))) {
					t.Errorf("%s: %s and %s have different keys", kind, group[0], equal)
				}
			}
			below = key
		}
	}
}

func randomText(random *rand.Rand, alphabet string, longest int) string {
	letters := []rune(alphabet)
	text := make([]rune, random.IntN(longest+1))
	for i := range text {
		text[i] = letters[random.IntN(len(letters))]
	}
	return string(text)
}

// checkOrder also checks that no next column could change the order.
func checkOrder(t *testing.T, kind KeyKind, a, b Value, want int) {
	t.Helper()
	keyA, keyB := Key{}.Append(kind, a), Key{}.Append(kind, b)
	if got := bytes.Compare(keyA, keyB); got != want {
		t.Fatalf("the keys of %s and %s compare as %d, want %d", a, b, got, want)
	}
	if want != 0 && (bytes.HasPrefix(keyA, keyB) || bytes.HasPrefix(keyB, keyA)) {
		t.Fatalf("of the keys of %s and %s, one starts the other", a, b)
	}
}

func TestNumberKeysCompareByValue(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	draw := func() (Value, *big.Rat) {
		text := randomText(random, "-", 1) + "0" + randomText(random, "019", 3)
		if fraction := randomText(random, "019", []int{3, 40}[random.IntN(2)]); fraction != "" {
			text += "." + fraction
		}
		if random.IntN(2) == 0 {
			text += fmt.Sprintf("e%d", []int{-300, -101, 0, 99, 300}[random.IntN(5)]+random.IntN(3))
		}
		exact, _ := new(big.Rat).SetString(text)
		return Value(text), exact
	}
	for range 20000 {
		a, exactA := draw()
		b, exactB := draw()
		checkOrder(t, NumberKey, a, b, exactA.Cmp(exactB))
	}
}

func TestAnIntegerHasOneKeyHoweverItIsWritten(t *testing.T) {
	for _, plain := range []string{"1", "10", "105", "1200", "9223372036854775807", "1" + strings.Repeat("0", 200)} {
		checkOrder(t, NumberKey, Value(plain), Value(plain+".0"), 0)
	}
}

func TestTextKeysCompareByBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 20000 {
		a, b := randomText(random, "\x00\x01\x02\"\\aé", 4), randomText(random, "\x00\x01\x02\"\\aé", 4)
		jsonA, _ := json.Marshal(a)
		jsonB, _ := json.Marshal(b)
		checkOrder(t, TextKey, jsonA, jsonB, strings.Compare(a, b))
		if text, rest := (Key{}).AppendText(a).AppendText(b).CutText(); text != a || !bytes.Equal(rest, Key{}.AppendText(b)) {
			t.Fatalf("%q then %q were read back as %q and %q", a, b, text, rest)
		}
	}
}

// Stored keys were made with Go's tables for Unicode 15. Later ones only add letters.
func TestTheZeroFoldingIsThatOfUnicode15(t *testing.T) {
	for _, char := range Between(1, unicode.MaxRune) {
		got, want := Folding{}.Fold(string(char)), string(unicode.ToLower(char))
		if got != want && (got != string(char) || unicode.Version == "15.0.0") {
			t.Fatalf("%U folds to %+q, not %+q", char, got, want)
		}
	}
}
