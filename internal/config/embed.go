package config

import (
	"regexp"
	"slices"
	"strings"

	"waldex/internal/expression"
	"waldex/internal/plan"
)

const (
	maxNesting = 16
	maxTables  = 200
)

// table reads which table an index, an embed or a watch is about.
func (r *indexReader) table(f field, table plan.TableRef) plan.Selection {
	r.count(f)
	return plan.Selection{At: f.at(), Source: r.source(f.get("source")), Table: table}
}

func (r *indexReader) count(f field) {
	if r.tables++; r.tables > maxTables {
		f.failf("an index may use tables up to %d times; each embed counts once, and once more with through or recurse", maxTables)
	}
}

func (r *indexReader) source(f field) plan.Word {
	source := f.word()
	if f.given() && !slices.Contains(r.sources, source.Text) {
		f.failf("no source is named %s%s", showKey(source.Text), plan.Suggest(source.Text, r.sources))
	}
	return source
}

// fields reads what goes into the objects of an index or an embed.
func (r *indexReader) fields(f field, s *plan.Selection, depth int) {
	columns := f.get("columns")
	if !columns.given() && !f.get("pluck").given() {
		columns.failf("columns is required: a list such as [id, name], [] for none, or all")
	}
	s.All, s.Columns = columns.columns()
	s.Where = f.get("where").expression()
	s.Exclude, s.Spread = f.get("exclude").words(), f.get("spread").words()
	for _, formula := range f.get("computed").entries() {
		s.Computed = append(s.Computed, plan.Formula{Name: formula.name, Expression: formula.expression()})
	}
	for _, child := range f.get("embed").named("embed") {
		embed := r.joined(child, depth+1)
		if child.get("aggregate").given() {
			readAggregate(child, embed)
		} else {
			r.fields(child, &embed.Selection, depth+1)
			readShape(child, embed)
		}
		s.Embeds = append(s.Embeds, embed)
	}
}

func (r *indexReader) watches(f field, depth int) []*plan.Embed {
	var watches []*plan.Embed
	for _, child := range f.get("watch").named("watch") {
		watch := r.joined(child, depth+1)
		columns := child.get("columns")
		watch.All, watch.Columns = columns.columns()
		watch.All = watch.All || !columns.given()
		if slices.ContainsFunc(watch.Columns, func(c plan.ColumnRef) bool { return c.Field != "" }) {
			columns.failf("a watch makes no fields, so its columns cannot be renamed")
		}
		watch.Embeds = r.watches(child, depth+1)
		watches = append(watches, watch)
	}
	return watches
}

// joined reads how an embed or a watch hangs from the enclosing table.
func (r *indexReader) joined(f field, depth int) *plan.Embed {
	if depth > maxNesting {
		f.failf("embeds and watches may nest %d deep; for a chain of parents, use recurse", maxNesting)
	}
	table := plan.TableRef{TableName: plan.TableName{Name: f.name}, At: f.at()}
	if named := f.get("table"); named.given() {
		table = named.table()
	}
	embed := &plan.Embed{Name: f.name, Selection: r.table(f, table), When: f.get("when").expression(), Recurse: f.get("recurse").pairs()}
	if embed.Recurse != nil {
		r.count(f)
	}
	if through := f.get("through"); through.is(mapping) {
		joinTable := r.table(through, through.get("table").table())
		embed.Through = &plan.Through{Source: joinTable.Source, Table: joinTable.Table, Join: through.get("join").pairs()}
		order := through.get("order_by")
		embed.Through.Where, embed.Through.OrderBy = through.get("where").expression(), order.terms()
		if order.given() && (embed.Recurse != nil || f.get("aggregate").given()) {
			order.failf("order_by under through goes with neither recurse nor aggregate; remove it")
		}
	} else if through.given() {
		r.count(f)
		embed.Through = &plan.Through{Table: through.table()}
	}
	join := f.get("join")
	embed.Unjoined = join.is(mapping) && len(join.value.entries) == 0
	if !embed.Unjoined {
		embed.Join = join.pairs()
	} else if embed.Through != nil || embed.Recurse != nil {
		join.failf("join: {} takes the whole table, so it goes with neither through nor recurse")
	}
	return embed
}

var orderTerm = regexp.MustCompile(`(?is)^(.*?)(?:\s+(asc|desc))?(?:\s+nulls\s+(first|last))?$`)

func (f field) terms() (terms []plan.Term) {
	for _, word := range f.words() {
		parts := orderTerm.FindStringSubmatch(word.Text)
		word.Text = parts[1]
		descending := strings.EqualFold(parts[2], "desc")
		nullsFirst := strings.EqualFold(parts[3], "first") || parts[3] == "" && descending
		terms = append(terms, plan.Term{Column: word, Descending: descending, NullsFirst: nullsFirst})
	}
	return terms
}

func readShape(f field, embed *plan.Embed) {
	embed.OrderBy = f.get("order_by").terms()
	embed.Limit = f.get("limit").positive()
	embed.Pluck = f.get("pluck").word()
	embed.Flatten = f.get("flatten").choice("false", "true") == "true"
	if as := f.get("as"); as.given() {
		embed.As = plan.Word{Text: as.choice(plan.AsList, plan.AsObject), At: as.at()}
	}
}

func (f field) columns() (all bool, columns []plan.ColumnRef) {
	if f.given() && !f.is(list) {
		if all = f.is(text) && f.text() == "all"; !all {
			f.failf("columns must be a list such as [id, name, {url_key: slug}], [] for none, or all")
		}
		return all, nil
	}
	for _, item := range f.items() {
		if !item.is(mapping) {
			columns = append(columns, plan.ColumnRef{Column: item.word()})
			continue
		}
		for _, renamed := range item.entries() {
			if renamed.name == "" {
				renamed.failf("a field's name may not be empty")
			}
			columns = append(columns, plan.ColumnRef{Field: renamed.name, Column: renamed.word()})
		}
	}
	return false, columns
}

func (f field) pairs() []plan.Pair {
	if f.given() && len(f.value.entries) == 0 {
		f.failf("%s must pair the column it starts from with the column it leads to, such as {parent_id: id}", f.name)
	}
	var pairs []plan.Pair
	for _, pair := range f.entries() {
		pairs = append(pairs, plan.Pair{From: plan.Word{Text: pair.name, At: pair.at()}, To: pair.word()})
	}
	return pairs
}

func (f field) expression() plan.Word {
	source := f.word()
	if source.Text = strings.TrimSpace(source.Text); source.IsZero() || f.err != nil {
		return source
	}
	check := expression.Parse
	if f.offline() {
		check = expression.CheckFunctions // No plan follows that would find them.
	}
	switch err := check(source.Text); {
	case err != nil && f.value.commented:
		f.failf("%s: %v\n    YAML ends an unquoted value at \" #\"; if that belongs to the expression, %s", plan.Show(f.name), err, quoteIt)
	case err != nil:
		f.failf("%s: %v", plan.Show(f.name), err)
	}
	return source
}

func (f field) table() plan.TableRef {
	name, ok := plan.ParseTableName(f.required())
	if !ok {
		f.failf(`%s must be name or schema.name, with SQL's double quotes inside single ones where needed: '"My Table"'`, f.name)
	}
	return plan.TableRef{TableName: name, At: f.at()}
}
