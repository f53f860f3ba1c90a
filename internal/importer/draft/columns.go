package draft

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// maxBrief is the most columns, besides the key, that stand for a row of another table.
const maxBrief = 3

// object lists a table's columns, less those that lead back to the enclosing table.
func (d Database) object(table *Table, back []model.ColumnNum) Object {
	object := Object{Table: d.Shorten(table.Schema, table.Name), Fields: Fields{terse: true}}
	var omitted omissions
	for _, column := range table.Columns {
		if slices.Contains(back, column.Num) || notDeleted(column) != "" {
			continue
		}
		if reason := unwanted(column); reason != "" {
			omitted.add(reason, column.Name)
			continue
		}
		field := Field{Name: column.Name, Column: column.Name, Type: column.Type}
		// OpenSearch reads a dot as nesting, and keeps names that start with _ for itself.
		if plain := cmp.Or(strings.TrimLeft(strings.ReplaceAll(column.Name, ".", "_"), "_ "), "field"); plain != column.Name {
			field.Name = unused(plain, func(name string) bool {
				return object.index(name) >= 0 || slices.ContainsFunc(table.Columns, func(c plan.Column) bool { return c.Name == name })
			})
		}
		object.Set(field)
	}
	var reasons []string
	for _, group := range omitted {
		reasons = append(reasons, Names(group.names)+" ("+group.reason+")")
	}
	if reasons != nil {
		object.columnNotes.Addf("Left out: %s.", strings.Join(reasons, "; "))
	}
	return object
}

var naming = regexp.MustCompile(`^((display|full|first|last|short|user|nick)_?)?name$|^(title|label|subject|slug|handle|code|sku|number)$`)

// brief lists a table's key and what names its rows, or else its first columns.
func (d Database) brief(table *Table) Object {
	object := d.object(table, nil)
	var key, names, others []Field
	for _, field := range object.List {
		switch name := words(field.Column); {
		case slices.Contains(ColumnNames(table, table.PrimaryKey), field.Column):
			key = append(key, field)
		case naming.MatchString(name):
			names = append(names, field)
		case !bookkeeping.MatchString(name) && !keySuffix.MatchString(field.Column) && Private(name) == "" && !field.Is(plan.JSON, plan.Hstore):
			others = append(others, field)
		}
	}
	if names == nil {
		names = others
	}
	object.List, object.columnNotes = slices.Concat(key, names[:min(len(names), maxBrief)]), nil
	return object
}

func unwanted(column plan.Column) string {
	kind := cmp.Or(column.Type.Element, column.Type)
	// email_verified and password_changed_at give no secret away.
	harmless := kind.Class == plan.Boolean || strings.HasPrefix(kind.Name, "timestamp") && !strings.Contains(words(column.Name), "birth")
	switch private := Private(column.Name); {
	case private != "" && !harmless:
		return "looks like " + private
	case column.Unfit != nil:
		return column.Unfit.Message
	case kind.Name == "bytea":
		return "binary data"
	case kind.Name == "tsvector":
		return "for Postgres's own text search"
	}
	return ""
}

var (
	deletionTime = regexp.MustCompile(`^(soft_)?(deleted|discarded)(_at|_on)?$`)
	deletionFlag = regexp.MustCompile(`^(is_)?deleted$`)
	hiding       = regexp.MustCompile(`^(is_)?(visibility|private|public|confidential|hidden|draft|published|suspended)(_at)?$`)
)

// notDeleted gives the condition for rows that the column does not mark as deleted, or "" if it is no such mark.
func notDeleted(column plan.Column) string {
	switch name := words(column.Name); {
	case column.Unfit != nil:
	case deletionTime.MatchString(name) && column.Type.KeyKind() == model.TimeKey:
		return Field{Column: column.Name}.Value() + " == nil"
	case deletionFlag.MatchString(name) && column.Type.Class == plan.Boolean:
		return Field{Column: column.Name}.Value() + " != true"
	}
	return ""
}

// alive gives the condition for a table's rows that are not marked as deleted, after any others. It may be "".
func alive(table *Table, conditions ...string) string {
	for _, column := range table.Columns {
		conditions = append(conditions, notDeleted(column))
	}
	return strings.Join(slices.DeleteFunc(conditions, func(condition string) bool { return condition == "" }), " && ")
}

// hidingColumns may keep a row from some readers. Only the application knows by which values.
func hidingColumns(table *Table) (names []string) {
	for _, column := range table.Columns {
		if hiding.MatchString(words(column.Name)) {
			names = append(names, column.Name)
		}
	}
	return names
}
