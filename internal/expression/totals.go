package expression

import (
	"slices"
	"strings"

	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser/lexer"
)

// Total is a len or a sum over a list.
type Total struct {
	// Summand is the parts of what a sum adds up for each element. It is nil for len.
	Summand []Part
}

// Part is an operator, a bracket or an integer, or else the element or a field of it.
type Part struct {
	Text    string
	Element bool
	Field   string
}

// ReplaceTotals rewrites each len(list), sum(list) and sum(list, arithmetic) in a source.
// It reports false if the list is read in any other way, or if replace declines one.
func ReplaceTotals(source, list string, replace func(Total) (text string, ok bool)) (string, bool) {
	tokens, err := lexer.Lex(file.NewSource(source))
	if err != nil {
		return source, false
	}
	var out strings.Builder
	runes, copied := []rune(source), 0
	for i, token := range tokens {
		if !token.Is(lexer.Identifier, list) || i > 0 && tokens[i-1].Is(lexer.Operator, ".", "?.") {
			continue
		}
		total, end, found := totalAt(tokens, i)
		if !found {
			return source, false
		}
		text, ok := replace(total)
		if !ok {
			return source, false
		}
		out.WriteString(string(runes[copied:tokens[i-2].From]) + text)
		copied = tokens[end].To
	}
	return out.String() + string(runes[copied:]), true
}

// totalAt reads the call whose first argument is the token at a place, and gives the place of its closing bracket.
func totalAt(tokens []lexer.Token, at int) (_ Total, end int, found bool) {
	piped := at > 2 && tokens[at-3].Is(lexer.Operator, "|", ".", "?.")
	if at < 2 || piped || !tokens[at-1].Is(lexer.Bracket, "(") {
		return Total{}, 0, false
	}
	function, alone := tokens[at-2], tokens[at+1].Is(lexer.Bracket, ")")
	switch {
	case function.Is(lexer.Identifier, "len"):
		return Total{}, at + 1, alone
	case !function.Is(lexer.Identifier, "sum"):
		return Total{}, 0, false
	case alone:
		return Total{Summand: []Part{{Element: true}}}, at + 1, true
	case !tokens[at+1].Is(lexer.Operator, ","):
		return Total{}, 0, false
	}
	summand, length := readSummand(tokens[at+2:])
	return Total{Summand: summand}, at + 2 + length, summand != nil
}

// readSummand reads up to the bracket that ends the call. It gives nil for more than exact arithmetic.
func readSummand(tokens []lexer.Token) (parts []Part, length int) {
	depth := 0
	for i := 0; i < len(tokens); i++ {
		switch token := tokens[i]; {
		case token.Is(lexer.Bracket, ")") && depth == 0:
			return parts, i
		case token.Is(lexer.Bracket, "("):
			depth, parts = depth+1, append(parts, Part{Text: "("})
		case token.Is(lexer.Bracket, ")"):
			depth, parts = depth-1, append(parts, Part{Text: ")"})
		case token.Is(lexer.Operator, "#") && tokens[i+1].Is(lexer.Operator, "."):
		case token.Is(lexer.Operator, "#"):
			parts = append(parts, Part{Element: true})
		case token.Is(lexer.Operator, ".") && tokens[i+1].Is(lexer.Identifier):
			i++
			parts = append(parts, Part{Element: true, Field: tokens[i].Value})
		case token.Is(lexer.Operator) && slices.Contains([]string{"+", "-", "*", "??"}, token.Value),
			token.Is(lexer.Number) && strings.Trim(token.Value, "0123456789") == "":
			parts = append(parts, Part{Text: token.Value})
		default:
			return nil, 0
		}
	}
	return nil, 0
}
