package model

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"
)

// LearnFolding finds a database's rules by having it lower-case each character of its
// alphabet, alone and wherever a neighbour can matter. The alphabet is ascending.
func LearnFolding(alphabet []rune, lower func(string) (string, error)) (Folding, error) {
	// Newlines part the trials, and no rule looks past one.
	l := &learner{lower: lower, alphabet: slices.DeleteFunc(slices.Clone(alphabet), func(char rune) bool { return char == '\n' })}
	rules, usual := l.letters()
	if l.try("AΣ") == "aς" {
		usual = false
		final := func(_ rune, small string) bool { return strings.HasSuffix(small, "ς") }
		rules.Cased = l.those("0", "Σ", final)
		rules.Ignorable = l.those("A", "Σ", func(char rune, small string) bool { return final(char, small) && !rules.Cased.has(char) })
		rules.SigmaAtStart = l.try("'Σ") == "'ς"
	}
	dotted := func(_ rune, small string) bool { return strings.HasPrefix(small, "j\u0307") }
	switch {
	case l.try("I\u0307") == "i":
		usual, rules.Turkish = false, true
		rules.Marks = l.those("I", "\u0307", func(char rune, small string) bool { return small[0] == 'i' && char != dotAbove })
	case l.try("J\u0300") == "j\u0307\u0300":
		usual = false
		rules.Above = l.those("J", "", dotted)
		rules.Marks = l.those("J", "\u0300", func(char rune, small string) bool { return dotted(char, small) && !rules.Above.has(char) })
	}
	if usual || l.err != nil {
		return Folding{}, l.err
	}
	return rules.folding(), nil
}

// learner keeps the first error, and then gives empty answers.
type learner struct {
	alphabet []rune
	lower    func(string) (string, error)
	err      error
}

// try gives "" for a text that the alphabet cannot spell.
func (l *learner) try(text string) (small string) {
	foreign := func(char rune) bool {
		_, found := slices.BinarySearch(l.alphabet, char)
		return !found && char != '\n'
	}
	if l.err == nil && !strings.ContainsFunc(text, foreign) {
		small, l.err = l.lower(text)
	}
	return small
}

// each lower-cases every character between a prefix and a suffix.
func (l *learner) each(prefix, suffix string, visit func(char rune, small string)) {
	trials := make([]string, len(l.alphabet))
	for i, char := range l.alphabet {
		trials[i] = prefix + string(char) + suffix
	}
	answers := strings.Split(l.try(strings.Join(trials, "\n")), "\n")
	if l.err == nil && (len(answers) != len(trials) || slices.Contains(answers, "")) {
		l.err = errors.New("the database's lower() drops characters")
	}
	if l.err != nil {
		return
	}
	for i, char := range l.alphabet {
		visit(char, answers[i])
	}
}

func (l *learner) those(prefix, suffix string, match func(char rune, small string) bool) (set runeSet) {
	l.each(prefix, suffix, func(char rune, small string) {
		if match(char, small) {
			set = set.with(char)
		}
	})
	return set
}

// letters learns each character's small form, and whether all are those of the zero Folding.
func (l *learner) letters() (rules caseRules, usual bool) {
	usual, rules.Expansions = true, map[rune]string{}
	l.each("", "", func(char rune, small string) {
		usual = usual && small == Folding{}.Fold(string(char))
		switch one, size := utf8.DecodeRuneInString(small); {
		case size < len(small):
			rules.Expansions[char] = small
		case one != char:
			rules.shift(char, one)
		}
	})
	return rules, usual
}

// shift adds a letter that is above all that the rules have.
func (r *caseRules) shift(letter, small rune) {
	if len(r.Shifts) > 0 {
		run := r.Shifts[len(r.Shifts)-4:]
		first, last, second := run[0], run[1], run[2]
		if first == last {
			second = letter
		}
		if small-letter == run[3]-first && letter-last == second-first {
			run[1], run[2] = letter, second
			return
		}
	}
	r.Shifts = append(r.Shifts, letter, letter, letter, small)
}
