package replication

import (
	"errors"
	"strconv"
	"strings"
)

// node is part of a pg_node_tree, the text in which Postgres stores and prints parsed
// SQL: {KIND :field value ...}, a (list), or a token. Fields differ between versions, so
// they are found by name, and one that is absent reads as nil, which has no fields.
type node struct {
	kind  string
	token string
	// items are a list's, or the values of the fields in names.
	items []*node
	names []string
}

var errNodeTree = errors.New("the parsed SQL that Postgres gave cannot be read")

func parseNodeTree(text string) (*node, error) {
	p := &nodeParser{rest: text}
	p.advance()
	tree := p.value()
	if p.truncated || p.token != "" {
		return nil, errNodeTree
	}
	return tree, nil
}

type nodeParser struct {
	// token is the next one, and empty at the end.
	token, rest string
	truncated   bool
}

func (p *nodeParser) advance() {
	const spaces, brackets = " \n\t", "(){}"
	rest, end := strings.TrimLeft(p.rest, spaces), 0
	for end < len(rest) && strings.IndexByte(spaces+brackets, rest[end]) < 0 {
		if rest[end] == '\\' {
			end++
		}
		end++
	}
	end = min(max(end, 1), len(rest))
	// A printed tree is wrapped at spaces, even at escaped ones.
	p.token, p.rest = strings.ReplaceAll(rest[:end], "\\\n", `\ `), rest[end:]
}

func (p *nodeParser) take() string {
	token := p.token
	p.truncated = p.truncated || token == ""
	p.advance()
	return token
}

func (p *nodeParser) value() *node {
	switch token := p.take(); token {
	case "<>":
		return nil
	case "(":
		list := &node{}
		for p.token != ")" && !p.truncated {
			list.items = append(list.items, p.value())
		}
		p.take()
		return list
	case "{":
		n := &node{kind: p.take()}
		for p.token != "}" && !p.truncated {
			name, value := strings.TrimPrefix(p.take(), ":"), p.value()
			// A constant's bytes follow its length.
			for value != nil && p.token != "}" && !strings.HasPrefix(p.token, ":") && !p.truncated {
				value.items = append(value.items, p.value())
			}
			n.names, n.items = append(n.names, name), append(n.items, value)
		}
		p.take()
		return n
	default:
		return &node{token: token}
	}
}

func (n *node) is(kind string) bool { return n != nil && n.kind == kind }

func (n *node) get(field string) *node {
	for i := 0; n != nil && i < len(n.names); i++ {
		if n.names[i] == field {
			return n.items[i]
		}
	}
	return nil
}

func (n *node) list(field string) []*node {
	if list := n.get(field); list != nil {
		return list.items
	}
	return nil
}

func (n *node) text(field string) string {
	if value := n.get(field); value != nil {
		return value.token
	}
	return ""
}

// number gives 0 for a field that is absent.
func (n *node) number(field string) int {
	number, _ := strconv.Atoi(n.text(field))
	return number
}

// numbers reads a set or an array of bytes, without the tokens that frame it.
func (n *node) numbers(field string) (numbers []int) {
	for _, item := range n.list(field) {
		if number, err := strconv.Atoi(item.token); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// nth counts from 1, as Postgres does, and gives nil past either end.
func nth[T any](items []*T, place int) *T {
	if place < 1 || place > len(items) {
		return nil
	}
	return items[place-1]
}
