package expression

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/expr-lang/expr/file"
)

func TestFindAllIsRegexps(t *testing.T) {
	parts := []string{"a", "b", "é", "ab", ".", "^", "$", `\b`, `\B`, "(?m:^)", "(?m:$)", "a*", "b*?", "(a)?", "(?P<n>b|)", "|", `\pL+`, "(?i)", `\s`, `\Qa`}
	letters := []string{"a", "b", "A", "é", " ", "\n", "\xff"}
	dice := rand.New(rand.NewPCG(1, 2))
	draw := func(from []string, most int) (text string) {
		for range dice.IntN(most) {
			text += from[dice.IntN(len(from))]
		}
		return text
	}
	for range 1000 {
		p := compilePattern(file.Location{}, draw(parts, 5))
		for range 20 {
			text := draw(letters, 9)
			got := p.findAll(&machine{steps: maxSteps, bytes: maxBytes}, text)
			if want := p.FindAllStringSubmatchIndex(text, -1); !reflect.DeepEqual(got, want) {
				t.Fatalf("%s in %q gives %v, want %v", p, text, got, want)
			}
		}
	}
}

func TestPatternsHaveABudget(t *testing.T) {
	for source, want := range map[string]string{
		`replaceAll(repeat("a", 100000), "a", repeat("b", 100000))`: "MiB",
		`matchAll(repeat("a", 1500), "a.*b{900}|a")`:                "an earlier end",
		`replaceAll(repeat("a", 1500), "a(.*b{900})?", "")`:         "an earlier end",
	} {
		_, err := evaluate(source)
		expectError(t, source, err, want)
	}
	expectValue(t, `len(matchAll(repeat("#tea or ", 100000), "#(\\pL+)"))`, "100000")
}

func TestALoneBackslashIsExplained(t *testing.T) {
	for source, want := range map[string]string{
		`matchAll(title, "\\s#\w+")`:  `written twice: \\w`,
		`title matches 'a\.b'`:        `written twice: \\.`,
		`match(title, "\bRed")`:       `write \\b`,
		`match(title, "\\w") IS NULL`: "for IS NULL",
	} {
		_, err := evaluate(source)
		expectError(t, source, err, want)
	}
}
