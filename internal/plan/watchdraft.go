package plan

import (
	"fmt"
	"slices"
	"strings"
)

// watchDraft is a watch as an error proposes it. That of the index itself has only children.
type watchDraft struct {
	Embed
	children []*watchDraft
	// note says how it differs from the file.
	note string
}

func (d *watchDraft) copyChild(watch *Embed) *watchDraft {
	child := &watchDraft{Embed: *watch}
	child.Columns = slices.Clone(watch.Columns)
	d.children = append(d.children, child)
	return child
}

func (d *watchDraft) add(table TableName, links []link) *watchDraft {
	watch := &Embed{Name: table.Name, Selection: Selection{Table: TableRef{TableName: table}, All: true}, Unjoined: links == nil}
	taken := func(other *watchDraft) bool { return other.Name == watch.Name }
	for n := 2; slices.ContainsFunc(d.children, taken); n++ {
		watch.Name = fmt.Sprint(table.Name, "_", n)
	}
	for _, l := range links {
		watch.Join = append(watch.Join, Pair{From: Word{Text: l.from.Name}, To: Word{Text: l.to.Name}})
	}
	child := d.copyChild(watch)
	child.note = "new"
	if watch.Unjoined {
		child.note = "new: any change to it marks every document, unless you name a join"
	}
	return child
}

// lines writes the children as the file would.
func (d *watchDraft) lines(indent string) []string {
	lines := []string{indent + "watch:"}
	for _, child := range d.children {
		name, note := indent+"  "+Show(child.Name)+":", ""
		if child.note != "" {
			note = "  # " + child.note
		}
		if child.children == nil {
			lines = append(lines, name+" {"+strings.Join(child.keys(), ", ")+"}"+note)
			continue
		}
		lines = append(lines, name+note)
		for _, key := range child.keys() {
			lines = append(lines, indent+"    "+key)
		}
		lines = append(lines, child.lines(indent+"    ")...)
	}
	return lines
}

func (d *watchDraft) keys() (keys []string) {
	if d.Table.TableName != (TableName{Name: d.Name}) {
		keys = append(keys, "table: "+Show(d.Table.String()))
	}
	keys = append(keys, joinKeys(d.Source, d.Join)...)
	if d.Unjoined {
		keys = append(keys, "join: {}")
	}
	if !d.When.IsZero() {
		keys = append(keys, "when: "+scalar(d.When.Text))
	}
	if through := d.Through; through != nil {
		inner := append([]string{"table: " + Show(through.Table.String())}, joinKeys(through.Source, through.Join)...)
		if !through.Where.IsZero() {
			inner = append(inner, "where: "+scalar(through.Where.Text))
		}
		keys = append(keys, "through: {"+strings.Join(inner, ", ")+"}")
	}
	if d.Recurse != nil {
		keys = append(keys, "recurse: "+spellPairs(d.Recurse))
	}
	if !d.All {
		var names []string
		for _, ref := range d.Columns {
			names = append(names, Show(ref.Column.Text))
		}
		keys = append(keys, "columns: ["+strings.Join(names, ", ")+"]")
	}
	return keys
}

func joinKeys(source Word, join []Pair) (keys []string) {
	if !source.IsZero() {
		keys = append(keys, "source: "+Show(source.Text))
	}
	if join != nil {
		keys = append(keys, "join: "+spellPairs(join))
	}
	return keys
}

func spellPairs(pairs []Pair) string {
	var spelt []string
	for _, pair := range pairs {
		spelt = append(spelt, Show(pair.From.Text)+": "+Show(pair.To.Text))
	}
	return "{" + strings.Join(spelt, ", ") + "}"
}
