package vector

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/sentences"
	"github.com/clipperhouse/uax29/v2/words"

	"waldex/internal/plan"
)

// boundary is how good a place is to split a text.
type boundary uint8

const (
	inWord boundary = iota
	// afterWord may be before a comma or a hyphen. Scripts without spaces have no better.
	afterWord
	afterSpace
	afterSentence
)

// boundaries has one for the place before each character, and for the end.
func boundaries(text string, length int) []boundary {
	found, at := make([]boundary, length+1), 0
	for word := words.FromString(text); word.Next(); {
		at += utf8.RuneCountInString(word.Value())
		found[at] = afterWord
		if last, _ := utf8.DecodeLastRuneInString(word.Value()); unicode.IsSpace(last) {
			found[at] = afterSpace
		}
	}
	at = 0
	for sentence := sentences.FromString(text); sentence.Next(); {
		at += utf8.RuneCountInString(sentence.Value())
		found[at] = afterSentence
	}
	return found
}

// split gives up once it has more than limit chunks. Each ends at the last of the best
// boundaries that fit, so it depends on nothing much further on in the text.
func split(text string, c plan.Chunking, limit int) (chunks []string) {
	characters := []rune(text)
	places := boundaries(text, len(characters))
	for start, covered := 0, 0; covered < len(characters) && len(chunks) <= limit; {
		end := min(start+c.Size, len(characters))
		for at := end - 1; at > covered; at-- {
			if places[at] > places[end] {
				end = at
			}
		}
		if strings.TrimSpace(string(characters[covered:end])) != "" {
			chunks = append(chunks, strings.TrimSpace(string(characters[start:end])))
		}
		next, best := end, inWord
		for at := max(start+1, end-c.Overlap); at < end; at++ {
			if places[at] > best && !unicode.IsSpace(characters[at]) && (places[at] > afterWord || !unicode.IsPunct(characters[at])) {
				next, best = at, places[at]
			}
		}
		start, covered = next, end
	}
	return chunks
}
