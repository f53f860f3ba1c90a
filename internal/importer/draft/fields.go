package draft

import (
	"regexp"
	"slices"
	"strconv"

	"waldex/internal/plan"
)

// Field is one value of an object: a column, or else what Expression gives.
type Field struct {
	Name, Column string
	// Expression names columns only, never other fields, so fields may be renamed and dropped freely.
	Expression string
	// Type is the column's, or nil if that is not known.
	Type    *plan.Type
	Comment string
}

var (
	identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	keywords   = []string{"and", "contains", "else", "endsWith", "false", "if", "in", "let", "matches", "nil", "not", "or", "startsWith", "true"}
)

// Value is an expression for the field.
func (f Field) Value() string {
	switch {
	case f.Expression != "":
		return f.Expression
	case identifier.MatchString(f.Column) && !slices.Contains(keywords, f.Column):
		return f.Column
	}
	return "$env[" + strconv.Quote(f.Column) + "]"
}

// Is reports whether the field is known to come from a column of one of the classes.
func (f Field) Is(classes ...plan.Class) bool {
	return f.Type != nil && slices.Contains(classes, f.Type.Class)
}

// Fields are an object's values other than its embeds.
type Fields struct {
	List []Field
	// Rest stands for every further column, where the catalog is not at hand.
	Rest bool
	// gone are the columns that Rest no longer stands for.
	gone []string
	// terse writes the columns, and an embed that has them, on as few lines as fit. No field may have a comment.
	terse bool
}

// AllColumns gives a field for each column of the table, which may be nil if it is not known.
func AllColumns(table *Table) Fields {
	if table == nil {
		return Fields{Rest: true}
	}
	var fields Fields
	for _, column := range table.Columns {
		fields.List = append(fields.List, Field{Name: column.Name, Column: column.Name, Type: column.Type})
	}
	return fields
}

func (f *Fields) index(name string) int {
	return slices.IndexFunc(f.List, func(field Field) bool { return field.Name == name })
}

// Get finds a field. Under Rest, any name that was not dropped is taken for a column.
func (f *Fields) Get(name string) (Field, bool) {
	if i := f.index(name); i >= 0 {
		return f.List[i], true
	}
	return Field{Name: name, Column: name}, f.Rest && !slices.Contains(f.gone, name)
}

// Set adds a field, or replaces the one of its name.
func (f *Fields) Set(field Field) {
	if i := f.index(field.Name); i >= 0 {
		f.List[i] = field
	} else {
		f.List = append(f.List, field)
	}
}

// Drop removes a field, if it is there.
func (f *Fields) Drop(name string) {
	if field, found := f.Get(name); found && f.Rest && field.Column == name && !slices.Contains(f.gone, name) {
		f.gone = append(f.gone, name)
	}
	f.List = slices.DeleteFunc(f.List, func(field Field) bool { return field.Name == name })
}

// Keep removes all fields but the named ones.
func (f *Fields) Keep(names []string) {
	var kept Fields
	for _, name := range names {
		if field, found := f.Get(name); found {
			kept.Set(field)
		}
	}
	*f = kept
}

// Rename gives fields the names that the entries' values say, all at once, so that two may swap.
func (f *Fields) Rename(names Map) {
	for _, entry := range names {
		if field, found := f.Get(entry.Key); found && f.index(entry.Key) < 0 {
			f.List, f.gone = append(f.List, field), append(f.gone, entry.Key)
		} else if found && f.Rest && field.Column == entry.Key && !slices.Contains(f.gone, entry.Key) {
			f.gone = append(f.gone, entry.Key)
		}
	}
	before := f.List
	f.List = nil
	for _, field := range before {
		if name := names.Text(field.Name); name != "" {
			field.Name = name
		}
		f.Set(field)
	}
}

// Whole reports whether the fields are certain to show every column as it is.
func (f *Fields) Whole() bool {
	return f.Rest && !slices.ContainsFunc(f.List, func(field Field) bool { return field.Expression != "" && field.Column != "" }) &&
		!slices.ContainsFunc(f.gone, func(column string) bool {
			return !slices.ContainsFunc(f.List, func(field Field) bool { return field.Column == column })
		})
}

// Clone gives fields that change apart from these.
func (f *Fields) Clone() Fields {
	return Fields{List: slices.Clone(f.List), Rest: f.Rest, gone: slices.Clone(f.gone)}
}

// copies lists the renamed columns that go with `columns: all`, which only computed can add to.
func (f *Fields) copies() []string {
	var names []string
	for _, field := range f.List {
		if f.Rest && field.Expression == "" && field.Name != field.Column {
			names = append(names, field.Name)
		}
	}
	return names
}

func (f *Fields) entries(plucked bool) Map {
	var columns items
	var computed section
	for _, field := range f.List {
		entry := Entry{Key: field.Name, Value: field.Column, comment: field.Comment}
		switch {
		case field.Expression != "" || f.Rest && field.Name != field.Column:
			entry.Value = field.Value()
			computed = append(computed, entry)
		case field.Name != field.Column:
			entry.Value = Map{{Key: field.Name, Value: field.Column}}
			fallthrough
		default:
			columns = append(columns, entry)
		}
	}
	var m Map
	switch {
	case f.Rest:
		m = m.With("columns", "all")
	case plucked:
	case f.terse:
		m = m.With("columns", filled(columns))
	default:
		m = m.With("columns", columns)
	}
	if len(computed) > 0 {
		m = m.With("computed", computed)
	}
	if excluded := slices.DeleteFunc(slices.Clone(f.gone), func(name string) bool { return f.index(name) >= 0 }); f.Rest && len(excluded) > 0 {
		m = m.With("exclude", list(excluded))
	}
	return m
}

func list(texts []string) []any {
	values := make([]any, len(texts))
	for i, text := range texts {
		values[i] = text
	}
	return values
}
