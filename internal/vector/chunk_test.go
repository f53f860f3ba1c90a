package vector

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"waldex/internal/plan"
)

func TestTextsAreSplitAtTheBestBoundary(t *testing.T) {
	for _, c := range []struct {
		text          string
		size, overlap int
		want          string
	}{
		{"It costs 3.50 now. Buy two of them.", 30, 0, "It costs 3.50 now.|Buy two of them."},
		{"a well-known long-winded text", 16, 0, "a well-known|long-winded text"},
		{"One two. Go on. Three four.", 20, 8, "One two. Go on.|Go on. Three four."},
		{"one two three four five", 14, 7, "one two three|three four|four five"},
		{"今日は晴れ。明日は雨です。", 8, 0, "今日は晴れ。|明日は雨です。"},
		{"ééééééé", 3, 0, "ééé|ééé|é"},
		{"a\n\n\n\n\n\n\n\nb", 3, 1, "a|b"},
	} {
		if got := strings.Join(split(c.text, plan.Chunking{Size: c.size, Overlap: c.overlap}, MaxChunks), "|"); got != c.want {
			t.Errorf("%q gives %q, want %q", c.text, got, c.want)
		}
	}
}

func TestChunksFitLoseNothingAndOutlastAnAddition(t *testing.T) {
	pieces := rapid.SliceOfN(rapid.SampledFrom([]string{"word ", "Ünï ", "end. The ", "\n", "語", "a-b, ", "unbrokenunbroken"}), 1, 80)
	rapid.Check(t, func(t *rapid.T) {
		text, size := strings.Join(pieces.Draw(t, "text"), ""), rapid.IntRange(1, 60).Draw(t, "size")
		c := plan.Chunking{Size: size, Overlap: rapid.IntRange(0, size/2).Draw(t, "overlap")}
		chunks := split(text, c, 10*MaxChunks)
		for _, chunk := range chunks {
			if chunk == "" || utf8.RuneCountInString(chunk) > size || !strings.Contains(text, chunk) {
				t.Fatalf("a chunk is %q", chunk)
			}
		}
		plain := split(text, plan.Chunking{Size: size}, 10*MaxChunks)
		if letters := func(s string) string { return strings.Join(strings.Fields(s), "") }; letters(strings.Join(plain, "")) != letters(text) {
			t.Fatalf("the chunks are %q", plain)
		}
		kept := chunks[:max(0, len(chunks)-2)]
		if longer := split(text+" More.", c, 10*MaxChunks); !slices.Equal(longer[:len(kept)], kept) {
			t.Fatalf("%q became %q", chunks, longer)
		}
	})
}
