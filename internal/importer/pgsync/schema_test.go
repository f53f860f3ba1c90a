package pgsync

import (
	"slices"
	"strings"
	"testing"

	"waldex/internal/importer/draft"
)

// These are without a catalog. testenv/e2e/migrate compares documents with those of PGSync itself.
func TestImport(t *testing.T) {
	t.Setenv("STAGE", "test")
	entry := func(keys, node string) string {
		return `[{"database": "d", "index": "i", ` + keys + ` "nodes": {"table": "t", ` + node + `}}]`
	}
	child := func(keys, relationship string) string {
		return entry("", `"columns": ["id"], "children": [{"table": "c", `+keys+` "relationship": {`+relationship+`}}]`)
	}
	const many = `"type": "one_to_many", "variant": "object"`
	for name, c := range map[string]struct {
		schema string
		want   []string
	}{
		"a composite key": {entry("", `"primary_key": ["b", "a"]`), []string{"id: '{a}|{b}'", "columns: all", "deletes: hard"}},
		"swapped names": {entry("", `"columns": ["a", "b"], "transform": {"rename": {"a": "b", "b": "a"}}`),
			[]string{"columns: [{b: a}, {a: b}]"}},
		"a rename of unknown columns": {entry(`"routing": "b",`, `"transform": {"rename": {"a": "b"}}`),
			[]string{"routing: a", "computed: b: a exclude: [a]", "b: renamed with computed"}},
		"routing by a changed field": {entry(`"routing": "a",`, `"transform": {"replace": {"a": {"x": "y"}}}`), []string{"i: routing by a, since"}},
		"a pipeline and a remark":    {entry(`"pipeline": "p", "_comment": "x",`, `"label": "t"`), []string{"indexes: i: table: t", "default_pipeline: p"}},
		"a plugin":                   {entry(`"plugins": ["Mask"],`, `"label": "t"`), []string{"The plugins Mask", "# i: # table: t", "# where: 'false'"}},
		"unknown keys":               {entry(`"colour": 1,`, `"transform": {"move": {}}`), []string{"The key colour", "The key transform.move", "# i: # table: t"}},
		"a replace inside JSON": {entry("", `"columns": ["id", "j"], "transform": {"replace": {"j": {"pin": {"1": "*"}}}}`),
			[]string{"columns: [id] ", "the field j"}},
		"a replace inside a plucked JSON": {child(`"columns": ["j"], "transform": {"replace": {"j": {"pin": {"1": "*"}}}},`, `"type": "one_to_many", "variant": "scalar"`),
			[]string{"# c:", "PGSync replaces text in it"}},
		"rules inside JSON": {entry("", `"columns": ["j"], "transform": {"rename": {"j": {"a": "b"}}}`), []string{"the rename of j"}},
		"a view":            {child(`"base_tables": ["x"],`, many), []string{"# c:", "c is a view"}},
		"a scalar with no column": {child("", `"type": "one_to_one", "variant": "scalar"`),
			[]string{"# c:", "takes this table's first column"}},
		"foreign keys by table": {child("", many+`, "foreign_key": {"parent": {"public.t": ["id"]}, "child": "t_id"}`), []string{"join: {id: t_id}"}},
		"two databases, and a variable": {`[{"database": "a", "index": "x_$STAGE", "nodes": {"table": "t"}}, {"database": "B-1", "nodes": {"table": "t"}}]`,
			[]string{"x_test:", "sources: b_1: url: ${DATABASE_URL_B_1}", "b-1: source: b_1", "The index name B-1"}},
		"templates": {entry(`"mapping": {"dynamic_templates": [{"a": {"match": "*"}}]},`, `"transform": {"mapping": {"v": {"type": "text"}}}`),
			[]string{"mappings: {dynamic_templates: [{a: {match: '*'}}]}", "transform.mapping, which PGSync too ignores", "no longer reach it"}},

		"no sign of the engine": {entry("", `"label": "t"`), []string{"opensearch: url: ${OPENSEARCH_URL}", "--engine elasticsearch"}},
		"types of both engines": {entry("", `"transform": {"mapping": {"a": {"type": "flattened"}, "b": {"type": "knn_vector"}}}`),
			[]string{"elasticsearch: url: ${ELASTICSEARCH_URL}", "only OpenSearch has the type knn_vector. Write dense_vector."}},

		"an empty file":     {"", []string{"error: f: this is empty"}},
		"bad JSON":          {"[\n{\"a\": 1,}]", []string{"error: f:2: not valid JSON"}},
		"the first format":  {`[{"database": "d", "nodes": [{"table": "t"}]}]`, []string{"error: f: this is not a schema.json"}},
		"a wrong form":      {entry("", `"columns": "id"`), []string{"error: f: index i: columns must be a list"}},
		"no relationship":   {child("", ""), []string{"error: f: index i: c.relationship needs a type"}},
		"uneven keys":       {child("", many+`, "foreign_key": {"parent": ["a", "b"], "child": ["c"]}`), []string{"error:", "same number of columns"}},
		"an unset variable": {`[{"index": "${WALDEX_UNSET}", "nodes": {"table": "t"}}]`, []string{"error:", "needs ${WALDEX_UNSET}"}},
	} {
		var got string
		if config, err := Import(draft.File{Name: "f", Data: []byte(c.schema)}, nil, ""); err != nil {
			got = "error: " + err.Error()
		} else {
			got = config.YAML() + strings.Join(slices.Concat(config.Lost, config.Differences, config.ToDo), "\n")
		}
		for _, want := range c.want {
			if !strings.Contains(strings.Join(strings.Fields(got), " "), want) || strings.Contains(got, "will refuse") {
				t.Errorf("%s: want %q and a valid config, got:\n%s", name, want, got)
			}
		}
	}
}
