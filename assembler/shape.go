package assembler

import (
	"fmt"
	"slices"

	"waldex/internal/aggregate"
	"waldex/internal/expression"
	"waldex/internal/model"
	"waldex/internal/plan"
)

// An ordered embed puts off shaping its rows where that keeps at most about twice
// this many rows of this size.
const (
	maxDeferredRows = 1000
	maxDeferredRow  = 4 << 10
)

// shape is a plan.Node made ready to run.
type shape struct {
	*plan.Node
	number int
	// title names it in a reject.
	title string
	// limit is the most rows that it takes, or 0 for all.
	limit int

	// members are the fields of the object, and plucked is the one that stands for it.
	members []*member
	plucked *member
	// spread are the members whose keys follow the fields, which have fieldNames.
	spread     []*member
	fieldNames []string
	// names are what expressions see.
	names map[string]*member
	slots int
	where *expression.Program

	// sharedValue is set when several rows may embed the same value, and
	// sharedItems when their lists may have items in common.
	sharedValue, sharedItems bool
	// defers is set when shaping a row costs more than keeping it.
	defers bool
	// shortcut is nil unless the store may have one for it.
	shortcut   *plan.JoinIndex
	aggregator *aggregate.Aggregator
}

// member is a column, an embed, a field of a flattened embed, or a computed field.
type member struct {
	name string
	// label is the name as JSON, with its colon.
	label []byte
	// what names it in a reject.
	what string
	// slot is where a scope keeps its value.
	slot int
	expression.Type
	// named is set when an expression reads it, so that its value is worth keeping.
	named bool
	// seenAs is its type for those expressions.
	seenAs expression.Type

	column  model.ColumnNum
	embed   *shape
	within  *member
	program *expression.Program
	// rangeOf is the member whose text this one gives as a range.
	rangeOf *member
	// nulls is what a flattened embed adds for no row.
	nulls []byte
}

func (s *shape) firstEdge() model.Edge {
	if s.Through != 0 {
		return s.Through
	}
	return s.Edge
}

func (a *Assembler) compile(node *plan.Node, parent *shape) (*shape, error) {
	s := &shape{Node: node, number: a.shapes, title: "the document", limit: node.Limit, names: map[string]*member{}}
	a.shapes++
	if parent != nil {
		a.describeEmbed(s, parent)
	}
	if node.Aggregate != nil {
		var err error
		if s.aggregator, err = aggregate.New(node.Aggregate); err != nil {
			return nil, fmt.Errorf("aggregate of %s: %w", s.title, err)
		}
	}
	var all []*member
	for _, field := range node.Fields {
		all = append(all, s.newMember("field", field.Name, member{column: field.Column, Type: field.Type()}))
	}
	for _, child := range node.Embeds {
		embed, err := a.compile(child, s)
		if err != nil {
			return nil, err
		}
		all = append(all, s.embedMembers(embed)...)
	}
	for _, input := range node.Inputs {
		s.names[input.Name] = s.newMember("column", input.Name, member{column: input.Column, Type: input.Type()})
	}
	for _, computed := range node.Computed {
		program, err := s.program(computed.Expression)
		if err != nil {
			return nil, fmt.Errorf("computed field %s of %s: %w", computed.Name, s.title, err)
		}
		m := s.newMember("computed field", computed.Name, member{program: program, Type: program.Type})
		if all = append(all, m); s.names[m.name] == nil {
			s.names[m.name] = m
		}
	}
	if node.Where != "" {
		var err error
		if s.where, err = s.program(node.Where); err != nil {
			return nil, fmt.Errorf("where of %s: %w", s.title, err)
		}
	}
	return s, s.choose(all)
}

func (a *Assembler) describeEmbed(s, parent *shape) {
	if s.title = "embed " + s.Name; parent.number != 0 {
		s.title = parent.title + "." + s.Name
	}
	if !s.List {
		s.limit = 1
	}
	from := &a.index.Edges[s.firstEdge()].From
	s.sharedValue = parent.number != 0 || !a.index.Key.PrefixOf(from)
	s.sharedItems = (s.Through != 0 || from.Multiple()) && !s.RanksByJoin()
	s.shortcut = a.index.Shortcut(s.Node)
	s.defers = s.limit > 0 && s.limit <= maxDeferredRows && len(s.Embeds)+len(s.Computed) > 0
}

func (s *shape) newMember(sort, name string, m member) *member {
	m.name, m.label, m.slot = name, append(quote(name), ':'), s.slots
	m.what = fmt.Sprintf("%s %s of %s", sort, name, s.title)
	s.slots++
	return &m
}

// embedMembers makes an embed known to expressions, and gives what it adds to the object.
func (s *shape) embedMembers(embed *shape) []*member {
	whole := s.newMember("embed", embed.Name, member{embed: embed, Type: embed.valueType()})
	s.names[whole.name] = whole
	if !embed.Flatten {
		return []*member{whole}
	}
	var parts []*member
	for _, field := range embed.fields() {
		part := s.newMember("field", field.name, member{within: whole, Type: field.Type})
		s.names[part.name], parts = part, append(parts, part)
		whole.nulls = append(append(whole.nulls, part.label...), "null,"...)
	}
	if slices.Contains(s.Exclude, whole.name) && s.names[whole.name] == whole {
		return nil
	}
	apart := func(part *member) bool {
		return slices.Contains(s.Exclude, part.name) || slices.Contains(s.Spread, part.name)
	}
	if s.Pluck != "" || slices.ContainsFunc(parts, apart) {
		return parts
	}
	if len(parts) == 0 {
		return nil
	}
	whole.nulls = whole.nulls[:len(whole.nulls)-len(",")]
	return []*member{whole}
}

// choose decides which members are written.
func (s *shape) choose(all []*member) error {
	s.spread = make([]*member, len(s.Spread))
	for _, m := range all {
		if m.nulls == nil && slices.Contains(s.Ranges, m.name) {
			m = s.newMember("field", m.name, member{rangeOf: m})
		}
		if place := slices.Index(s.Spread, m.name); place >= 0 && m.nulls == nil {
			s.spread[place] = m
			continue
		}
		if m.name == s.Pluck {
			s.plucked = m
		}
		if !slices.Contains(s.Exclude, m.name) {
			s.members = append(s.members, m)
		}
	}
	for _, m := range s.fields() {
		s.fieldNames = append(s.fieldNames, m.name)
	}
	if s.Pluck != "" && s.plucked == nil {
		return fmt.Errorf("%s has no field %s to pluck", s.title, s.Pluck)
	}
	return nil
}

// fields are the members, with a flattened embed's in its place.
func (s *shape) fields() []*member {
	var fields []*member
	for _, m := range s.members {
		if m.nulls != nil {
			fields = append(fields, m.embed.fields()...)
		} else {
			fields = append(fields, m)
		}
	}
	return fields
}

func (s *shape) program(source string) (*expression.Program, error) {
	env := map[string]expression.Type{}
	for name, m := range s.names {
		env[name] = s.TypeOf(name, m.Type)
	}
	program, err := expression.CompileWithClock(source, env)
	if err != nil {
		return nil, err
	}
	for _, name := range program.Names {
		s.names[name].named, s.names[name].seenAs = true, env[name]
	}
	return program, nil
}

func (s *shape) valueType() expression.Type {
	if s.Aggregate != nil {
		return s.Aggregate.Type
	}
	fields := map[string]expression.Type{}
	for _, m := range s.fields() {
		fields[m.name] = m.Type
	}
	t := expression.ObjectOf(fields)
	if s.plucked != nil {
		t = s.plucked.Type
	}
	if s.List {
		return expression.ListOf(t)
	}
	return t
}
