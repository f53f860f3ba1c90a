package config

import (
	"slices"
	"strings"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// readServing reads where an index goes and under which names.
func (r *indexReader) readServing(f field, def *plan.Definition) {
	def.Urgent, def.Aliases = f.get("urgent").words(), f.get("aliases").words()
	for _, alias := range def.Aliases {
		m := generationName.FindStringSubmatch(alias.Text)
		if !indexName.MatchString(alias.Text) || len(alias.Text) > maxIndexName {
			f.get("aliases").failf("%s cannot name an alias: %s", plan.Show(alias.Text), nameRule)
		} else if slices.Contains(r.indexes, alias.Text) || m != nil && slices.Contains(r.indexes, m[1]) {
			f.get("aliases").failf("%s is the name of an index or of its generation; choose another", alias.Text)
		}
	}

	to, top := f.get("to"), f.config.top()
	for _, target := range to.words() {
		if !slices.Contains(r.targets, target.Text) {
			to.failf("to: there is no target %s%s", plan.Show(target.Text), plan.Suggest(target.Text, r.targets))
		}
		def.To = append(def.To, target.Text)
	}
	switch def.To = slices.Compact(slices.Sorted(slices.Values(def.To))); {
	case to.given() && def.To == nil:
		to.failf("to needs at least one target")
	case def.To == nil && top.search().given():
		def.To = []string{top.search().name}
	case def.To == nil && len(r.targets) > 0:
		to.failf("to is required, as the file has no top-level opensearch or elasticsearch%s", plan.Suggest("", r.targets))
	}
	def.BothEngines = len(top.enginesOf(def.To)) > 1
	if slices.Equal(def.To, []string{model.DefaultTarget}) {
		def.To = nil
	}

	if tenant := f.get("tenant"); tenant.given() {
		def.Tenant = readTenant(tenant, def.Name)
		refuseWithTemplate(f, def)
	}
	def.Verify = readSchedule(f.get("verify"))
	for _, item := range f.get("validate").items() {
		search := plan.Search{Query: item.get("query").object(), MinHits: max(1, int64(item.get("min_hits").positive()))}
		if search.Query == nil {
			item.failf("each search under validate needs a query, such as {query: {match: {title: kettle}}, min_hits: 1}")
		}
		def.Validate = append(def.Validate, search)
	}
}

func readTenant(f field, index string) *plan.Tenancy {
	alias := f.get("alias")
	tenancy := &plan.Tenancy{Alias: alias.word()}
	readTenantKind(f, tenancy)
	if !alias.given() {
		tenancy.Alias = plan.Word{Text: index + "-" + plan.TenantPlaceholder, At: f.at()}
	}
	before, after, found := strings.Cut(tenancy.Alias.Text, plan.TenantPlaceholder)
	if !found || !indexName.MatchString(before) || !indexName.MatchString(before+after) || len(before+after) > maxIndexName {
		alias.failf("alias must start with a name and hold %s once, as in \"%s-%[1]s\"; %[3]s", plan.TenantPlaceholder, index, nameRule)
	}
	return tenancy
}
