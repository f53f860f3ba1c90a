package config

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
)

const (
	minPurgeAfter = 2 * time.Second
	// maxIndexName leaves room, in OpenSearch's 255 bytes, for the names made from it.
	maxIndexName = 200
	nameRule     = "use up to 200 bytes of lower-case letters, digits, dots, _ and -, starting with a letter or a digit"
)

var (
	indexName      = regexp.MustCompile(`^[\p{Ll}\p{Lo}0-9][\p{Ll}\p{Lo}0-9_.-]*$`)
	generationName = regexp.MustCompile(`^(.+)_v[0-9]+$`)
)

// Definitions gives the indexes in the file's order. It needs no credentials.
func (c *Config) Definitions() ([]*plan.Definition, error) {
	top := c.top()
	var sources []string
	for _, source := range top.sources() {
		sources = append(sources, source.name)
	}
	indexes := top.get("indexes")
	var names []string
	for _, f := range indexes.entries() {
		names = append(names, f.name)
	}
	var defs []*plan.Definition
	for i, f := range indexes.named("index") {
		if i == plan.MaxIndexes {
			f.failf("the file has %d indexes, and a cluster may have %d; let one index hold many customers with tenant, "+
				"or give some indexes a waldex of their own, with another slot", len(names), plan.MaxIndexes)
		}
		if !indexName.MatchString(f.name) || len(f.name) > maxIndexName {
			f.failf("%s cannot name an index: %s", plan.Show(f.name), nameRule)
		}
		if m := generationName.FindStringSubmatch(f.name); m != nil && indexes.get(m[1]).given() {
			f.failf("%s is the name of a generation of the index %s; choose another", f.name, m[1])
		}
		defs = append(defs, (&indexReader{sources: sources, targets: top.targetNames(), indexes: names}).definition(f))
	}
	if len(defs) == 0 {
		indexes.failf("indexes is required, with at least one index")
	}
	return result(defs, top)
}

// indexReader reads one index.
type indexReader struct {
	// These are the names in the file.
	sources, targets, indexes []string
	// tables counts the uses of tables so far, as the edges of a plan do.
	tables int
}

func (r *indexReader) definition(f field) *plan.Definition {
	def := &plan.Definition{
		Name:       f.name,
		Query:      f.get("query").word(),
		Routing:    readRouting(f.get("routing")),
		Settings:   f.get("settings").object(),
		Mappings:   f.get("mappings").object(),
		MappingsAt: f.get("mappings").at(),
	}
	def.Query.Text = strings.TrimSpace(def.Query.Text)
	def.Selection = r.table(f, f.get("table").table())
	if def.Source.Text == model.DefaultSource {
		def.Source = plan.Word{}
	}
	if def.Source.IsZero() && !slices.Contains(r.sources, model.DefaultSource) {
		f.get("source").failf("source is required, as the file has no top-level source%s", plan.Suggest("", r.sources))
	}
	if def.Query.IsZero() {
		if watch := f.get("watch"); watch.given() {
			watch.failf("watch goes with query; to put a table's rows into the document, use embed")
		}
		if refresh := f.get("refresh"); refresh.given() {
			refresh.failf("refresh goes with query; without one, every change reaches the documents by itself")
		}
		r.fields(f, &def.Selection, 0)
	} else {
		for _, key := range []string{"columns", "embed", "where", "computed", "exclude", "spread"} {
			if unwanted := f.get(key); unwanted.given() {
				unwanted.failf("%s does not go with query, whose SQL makes the whole document; "+
					"say it in the SQL, and list the other tables that it reads under watch", key)
			}
		}
		def.Embeds, def.Refresh = r.watches(f, 0), readRefresh(f.get("refresh"))
	}
	def.Vectors = f.get("vectors").vectors()
	readID(f.get("id"), def)
	readDeletes(f, def)
	r.readServing(f, def)
	return def
}

func readRefresh(f field) time.Duration {
	if !f.given() {
		return 0
	}
	if f.required() == "never" {
		return plan.NeverRefresh
	}
	period, err := time.ParseDuration(f.required())
	if err != nil || period < time.Second {
		f.failf("refresh must be never, or 1s or more, written with s, m or h, such as 15m or 24h")
	}
	return period
}

func readRouting(f field) plan.Word {
	if f.is(mapping) {
		f.failf("a routing template that starts with { needs quotes, as in routing: \"{tenant}:{region}\"")
	}
	return f.word()
}

func readID(f field, def *plan.Definition) {
	if f.is(mapping) {
		f.failf("an id template that starts with { needs quotes, as in id: \"{tenant}:{slug}\"")
	}
	def.ID = f.words()
	switch {
	case f.given() && len(def.ID) == 0:
		f.failf("id needs at least one column")
	case f.is(text) && strings.ContainsAny(def.ID[0].Text, "{}"):
		def.IDTemplate, def.ID = def.ID[0], nil
	}
}

func readDeletes(f field, def *plan.Definition) {
	deletes, purge := f.get("deletes"), f.get("purge_after")
	def.HardDeletes = deletes.choice("hard", "tombstone") == "hard"
	if !purge.given() {
		return
	}
	// By itself, purge_after asks for the tombstones that it is about.
	def.HardDeletes = def.HardDeletes && deletes.given()
	after, err := time.ParseDuration(purge.required())
	switch {
	case def.HardDeletes:
		purge.failf("purge_after is for tombstones, and deletes: hard writes none; remove one of them")
	case err != nil || after < minPurgeAfter:
		purge.failf("purge_after must be %v or more, written with s, m or h, such as 90m or 48h", minPurgeAfter)
	case after != plan.DefaultPurgeAfter:
		def.PurgeAfter = after
	}
}
