package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"waldex/internal/expression"
	"waldex/internal/model"
)

// Advise points out the embeds that are left out of the documents and only counted or
// summed. Each fix has lines that give the same values with aggregate.
func Advise(def *Definition, index *Index) (advice []model.Problem) {
	var visit func(path string, selection *Selection, node *Node, urgent []Word)
	visit = func(path string, selection *Selection, node *Node, urgent []Word) {
		r := &rewrite{Selection: *selection, node: node, urgent: urgent}
		for i, embed := range selection.Embeds {
			r.try(embed, node.Embeds[i])
		}
		if r.replaced != nil {
			advice = append(advice, model.Problem{
				Code: "aggregate_cheaper",
				Message: fmt.Sprintf("%sall rows of the embed %s are read for each document, only to be counted or summed",
					place(selection.At, path), strings.Join(r.replaced, " and ")),
				Fix: "With aggregate, the cost does not grow with their number. These lines give the same values, in place of those with the same names:\n    " +
					strings.Join(r.lines(selection), "\n    "),
			})
		}
		for i, embed := range selection.Embeds {
			visit(path+": embed "+Show(embed.Name), &embed.Selection, node.Embeds[i], nil)
		}
	}
	if index.Root != nil {
		visit("index "+Show(def.Name), &def.Selection, index.Root, def.Urgent)
	}
	return advice
}

// rewrite is a selection in which aggregates take the place of lists.
type rewrite struct {
	Selection
	node   *Node
	urgent []Word
	// replaced names the lists, and added has the lines of the aggregates.
	replaced, added []string
	names           []string
	urgentChanged   bool
}

// try replaces a list if its expressions allow. The first aggregate takes its name.
func (r *rewrite) try(embed *Embed, node *Node) {
	plainRows := node.List && node.Limit == 0 && node.Recurse == 0 && node.Embeds == nil && node.Computed == nil
	timed := readsClock.MatchString(embed.Where.Text) || embed.Through != nil && readsClock.MatchString(embed.Through.Where.Text)
	if !plainRows || !excludes(&r.Selection, embed.Name) || timed {
		return
	}
	var calls, names []string
	replace := func(total expression.Total) (string, bool) {
		call, ok := aggregateFor(total, embed, node)
		if !ok {
			return "", false
		}
		if !slices.Contains(calls, call) {
			calls, names = append(calls, call), append(names, r.freeName(embed.Name, names))
		}
		name := names[slices.Index(calls, call)]
		if total.Summand == nil {
			return name, true
		}
		return "(" + name + " ?? 0)", true // SQL's sum of no rows is NULL.
	}
	where, computed := r.Where, slices.Clone(r.Computed)
	sources := []*Word{&where}
	for i := range computed {
		sources = append(sources, &computed[i].Expression)
	}
	for _, source := range sources {
		text, ok := expression.ReplaceTotals(source.Text, embed.Name, replace)
		if !ok {
			return
		}
		if text != source.Text {
			source.Text = onlyDefaulted.ReplaceAllString(text, "$1")
		}
	}
	if calls == nil {
		return
	}
	r.Where, r.Computed, r.replaced, r.names = where, computed, append(r.replaced, Show(embed.Name)), append(r.names, names...)
	for i, name := range names {
		r.added = append(r.added, aggregateLine(embed, name, calls[i]))
		if i == 0 {
			continue
		}
		r.Exclude = append(slices.Clip(r.Exclude), Word{Text: name})
		if slices.Contains(wordTexts(r.urgent), embed.Name) {
			r.urgent, r.urgentChanged = append(slices.Clip(r.urgent), Word{Text: name}), true
		}
	}
}

var (
	readsClock    = regexp.MustCompile(`\bnow\s*\(`)
	onlyDefaulted = regexp.MustCompile(`^\((\w+ \?\? 0)\)$`)
	plainName     = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)
)

// freeName gives the list's own name, and then ones that hide nothing.
func (r *rewrite) freeName(list string, taken []string) string {
	if taken == nil {
		return list
	}
	taken = slices.Concat(taken, r.names, wordTexts(r.Exclude))
	for _, field := range slices.Concat(r.node.Fields, r.node.Inputs) {
		taken = append(taken, field.Name)
	}
	for _, embed := range r.Embeds {
		taken = append(taken, embed.Name)
	}
	for _, formula := range r.Computed {
		taken = append(taken, formula.Name)
	}
	n := 2
	for slices.Contains(taken, fmt.Sprint(list, "_", n)) {
		n++
	}
	return fmt.Sprint(list, "_", n)
}

// aggregateFor spells a total as an aggregate. Floats are left alone: added up in order, they round otherwise.
func aggregateFor(total expression.Total, embed *Embed, node *Node) (string, bool) {
	if total.Summand == nil {
		return string(Count), true
	}
	var texts []string
	for _, part := range total.Summand {
		if !part.Element {
			texts = append(texts, part.Text)
			continue
		}
		name := cmp.Or(part.Field, node.Pluck)
		i := slices.IndexFunc(node.Fields, func(f Field) bool { return f.Name == name })
		if i < 0 || node.Fields[i].Class != Integer && node.Fields[i].Class != Numeric {
			return "", false
		}
		if j := slices.IndexFunc(embed.Columns, func(c ColumnRef) bool { return c.Field == name }); j >= 0 {
			name = embed.Columns[j].Column.Text
		}
		if len(total.Summand) > 1 && !plainName.MatchString(name) {
			return "", false
		}
		texts = append(texts, name)
	}
	return "sum(" + strings.NewReplacer("( ", "(", " )", ")").Replace(strings.Join(texts, " ")) + ")", true
}

func aggregateLine(list *Embed, name, call string) string {
	draft := watchDraft{Embed: *list}
	draft.Name, draft.All = name, true
	keys := draft.keys()
	if !list.Where.IsZero() {
		keys = append(keys, "where: "+scalar(list.Where.Text))
	}
	return Show(name) + ": {" + strings.Join(append(keys, "aggregate: "+scalar(call)), ", ") + "}"
}

var plainScalar = regexp.MustCompile(`^[a-zA-Z_(][\w ()*+=<>&|!.-]*$`)

// scalar writes text so that the config reads it back, also between braces.
func scalar(text string) string {
	if plainScalar.MatchString(text) {
		return text
	}
	return strconv.Quote(strings.ReplaceAll(text, "${", "$${"))
}

// lines are those that differ from the selection as it was.
func (r *rewrite) lines(was *Selection) []string {
	lines := []string{"embed:"}
	for _, line := range r.added {
		lines = append(lines, "  "+line)
	}
	var computed []string
	for i, formula := range r.Computed {
		if formula != was.Computed[i] {
			computed = append(computed, "  "+Show(formula.Name)+": "+scalar(formula.Expression.Text))
		}
	}
	if computed != nil {
		lines = slices.Concat(lines, []string{"computed:"}, computed)
	}
	if r.Where != was.Where {
		lines = append(lines, "where: "+scalar(r.Where.Text))
	}
	if len(r.Exclude) > len(was.Exclude) {
		lines = append(lines, "exclude: "+spellNames(r.Exclude))
	}
	if r.urgentChanged {
		lines = append(lines, "urgent: "+spellNames(r.urgent))
	}
	return lines
}

func spellNames(words []Word) string {
	names := wordTexts(words)
	for i, name := range names {
		names[i] = Show(name)
	}
	return "[" + strings.Join(names, ", ") + "]"
}
