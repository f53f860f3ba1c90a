package model

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"
)

// Folding is how one database lower-cases text before citext compares it. It holds
// the database's own tables, so no library or locale of this machine has a say.
// Foldings with equal rules are ==. The zero value maps each letter as Unicode 15 does.
type Folding struct{ table *caseTable }

// caseRules is what the log holds of a Folding.
type caseRules struct {
	// Shifts has four values for each run of letters that lie equally far from their
	// small forms: the first, the last, the second (or the first again), and the first's small form.
	Shifts runes `json:"shifts,omitempty"`
	// Expansions has the letters whose small form is not one character.
	Expansions map[rune]string `json:"expansions,omitempty"`

	// Σ becomes ς after a Cased letter and before none, passing over Ignorable ones.
	// With SigmaAtStart, Ignorable ones that start the text count as such a letter.
	Cased        runeSet `json:"cased,omitempty"`
	Ignorable    runeSet `json:"ignorable,omitempty"`
	SigmaAtStart bool    `json:"sigma_at_start,omitempty"`

	// In Turkish, I and a combining dot become i. In Lithuanian, I, J and Į keep
	// their dot under one of the accents Above. Other Marks may stand between.
	Turkish bool    `json:"turkish,omitempty"`
	Above   runeSet `json:"above,omitempty"`
	Marks   runeSet `json:"marks,omitempty"`
}

// caseTable is caseRules, made ready for use.
type caseTable struct {
	caseRules
	stored []byte
	small  map[rune]string
	// plainASCII is set if text that is all ASCII folds as it does in English.
	plainASCII bool
}

const dotAbove = '\u0307'

// caseTables has one table for each set of rules, by their JSON.
var caseTables sync.Map

func (r caseRules) folding() Folding {
	stored, _ := json.Marshal(r) // It has nothing that could fail.
	known, found := caseTables.Load(string(stored))
	if !found {
		known, _ = caseTables.LoadOrStore(string(stored), r.compile(stored))
	}
	return Folding{known.(*caseTable)}
}

func (r caseRules) compile(stored []byte) *caseTable {
	t := &caseTable{caseRules: r, stored: stored, small: map[rune]string{}}
	for run := r.Shifts; len(run) >= 4; run = run[4:] {
		first, last, step, shift := run[0], run[1], max(run[2]-run[0], 1), run[3]-run[0]
		for letter := first; letter <= last; letter += step {
			t.small[letter] = string(letter + shift)
		}
	}
	for letter, small := range r.Expansions {
		t.small[letter] = small
	}
	t.plainASCII = t.fold(allASCII) == strings.ToLower(allASCII)
	return t
}

var allASCII = string(Between(1, 0x7F))

// MarshalJSON gives the rules.
func (f Folding) MarshalJSON() ([]byte, error) {
	if f.table == nil {
		return []byte("null"), nil
	}
	return f.table.stored, nil
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (f *Folding) UnmarshalJSON(data []byte) error {
	var rules *caseRules
	if err := json.Unmarshal(data, &rules); err != nil {
		return err
	}
	*f = Folding{}
	if rules != nil {
		*f = rules.folding()
	}
	return nil
}

// Fold gives what the database's lower() does under its default collation.
func (f Folding) Fold(text string) string {
	t := f.table
	if t == nil {
		t = unicode15()
	}
	if t.plainASCII && !strings.ContainsFunc(text, func(r rune) bool { return r > 0x7F }) {
		return strings.ToLower(text)
	}
	return t.fold(text)
}

func (t *caseTable) fold(text string) string {
	var folded strings.Builder
	folded.Grow(len(text))
	chars, absorbed := []rune(text), -1
	for i, char := range chars {
		small, changes := t.small[char]
		before, after := chars[:i], chars[i+1:]
		switch {
		case i == absorbed:
		case !changes:
			folded.WriteRune(char)
		case char == 'Σ' && t.endsWord(before, after):
			folded.WriteRune('ς')
		case char == 'I' && t.Turkish && t.Marks.firstOther(after) == dotAbove:
			folded.WriteRune('i')
			absorbed = i + 1 + slices.Index(after, dotAbove)
		case strings.ContainsRune("IJĮ", char) && t.Above.has(t.Marks.firstOther(after)):
			folded.WriteString(small + string(dotAbove))
		default:
			folded.WriteString(small)
		}
	}
	return folded.String()
}

func (t *caseTable) endsWord(before, after []rune) bool {
	if len(before) == 0 || t.Cased.has(t.Ignorable.firstOther(after)) {
		return false
	}
	for _, char := range slices.Backward(before) {
		if !t.Ignorable.has(char) {
			return t.Cased.has(char)
		}
	}
	return t.SigmaAtStart
}

// unicode15 serves the zero Folding. Go's own table changes with the compiler.
var unicode15 = sync.OnceValue(func() *caseTable {
	var rules caseRules
	_ = rules.Shifts.UnmarshalText([]byte(unicode15Shifts)) // A test reads it.
	return rules.compile(nil)
})

const unicode15Shifts = "" +
	"ggEyLz6+ASwpPg8MCT4QXFcBXgAAjQOSAwgDAQwcFwEgWFMBWgAA8QH0AQgDAQ4AAKQDoQMEAAEGAACcA5kDAAACAgIAmAOVAwAAAgQAAJ4BmwEAAJQDkQMA" +
	"AJYDkwMAAAICAACaA5cDAACeA5kDAACmA6MDAACiA58DAAACBgAApgOjAwAAqgOlAwAArAOpAwgDAQoAALQDsQMAAAICAAC0A60DAAACAgAAtAOxAwAAAgIC" +
	"ALADrQMEAAEGAAC2A7MDCAAFFgAABAEAAAICAAAEAQAAAgIAAAQBIBsBJCAbASQAAAQBBAABBgAAwQHEAQAAb3JMRwFOAACDAogCIBsBLgAA1qgB06gBAAAC" +
	"AgAAxQLIAgAA0KgByagBAAACAgAAhQOIAwAAigGHAQAAjgGLARALAdIEBAABCgAAAhAAAOgB2QEAAExHBAFIQQAAgAF7AgB8dyAdPhsQDT4YAAAQAiwnATYA" +
	"AHd+AAACAgAADRAAAAIEBAGFAooCHhueAX8+Oz5gQDsBUmhjAWoAAB4bGBMBHLwBtwEBwAFKR17+LEpHvnHxcAwAtHGNZp4BmwGe3wT/3QQKBw6wIlRRgS/a" +
	"LwQBgS+GNKgCowIBugIAAP12gne8AbcBAc4BDgsRMAoHETAOCxEwDgsRMAoHETIMBxMuDgsRUA4LETAOCxEwDgsRMAIAERQCAJUBmAEAABEqBgOtAbQBAAAR" +
	"KgIAERQCAMkB5AECABEUAgDhAeQBAAANJgIAgQKEAgIA/QGAAgAAEeYEAAC5dcJ1AAD9ggGAgwEAAIuBAZqBAQAAOCQeGx4mAAAC5AwyLzLgHF5bXmAAAAIC" +
	"AADtpwHwpwEAAMs7zjsAAM2nAdSnAQgDAQoAALeoAbqoAQAA+acB/KcBAAC9qAHAqAEAALuoAcCoAQYAAxYCAP+oAYKpAcQBvwEB1AEEAAEMnOUDAJnlA57l" +
	"A1RPAXo0LwHCAhgTAR54cwGMAQQAAQYAAIeoBIqoBBALARgAAAICAADPlAXWlAUEAAEKJB8BJgAAh5UFipUFAACdlQWglQUAAJWVBZiVBQAAgZUFhJUFAACH" +
	"lQWMlQUAAKOUBaaUBQAA05QF1pQFAACplAWslAUAAMAOvQ4cFwEeAABfYgAAhZUFiJUFAADvqATyqAQEAAEQDAAJDjoAN5DdAjIvPv4STktOkAJGQ06wAhQR" +
	"TDUcGUwtDAlMPQIATIobZGF+wC8+Oz6A1gI+Oz7A6gNCP0I"
