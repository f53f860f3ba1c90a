package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// examples are the manual's, completed, and the files that ship. The manual has one of every key.
func examples(t *testing.T) (configs []*Config) {
	secret := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(secret, []byte("example"), 0o600); err != nil {
		t.Fatal(err)
	}
	glob := func(pattern string) []string {
		found := must[[]string](t)(filepath.Glob("../../" + pattern))
		if len(found) == 0 {
			t.Fatalf("nothing is at %s", pattern)
		}
		return found
	}
	for _, page := range slices.Concat(glob("*.md"), glob("docs/*.md")) {
		for _, c := range blocks(t, page) {
			complete(c, secret)
			configs = append(configs, c)
		}
	}
	for _, path := range slices.Concat(glob("examples/*/waldex.yaml"), glob("packaging/waldex.yaml")) {
		configs = append(configs, must[*Config](t)(Load(path, nil)))
	}
	return configs
}

// shownAgain fails unless both forms of what Show prints give the definitions back.
func shownAgain(c *Config, definitions []*plan.Definition) error {
	asYAML, asJSON := Show(c.Explicit(definitions))
	for _, shown := range []string{asYAML, fmt.Sprintf(`{"indexes": %s}`, asJSON)} {
		file, err := Read("shown", strings.NewReader(shown))
		if err != nil {
			return fmt.Errorf("%w in:\n%s", err, shown)
		}
		again, err := file.DefinitionsToApply()
		if err = errors.Join(err, c.Complete(again)); err != nil || !model.SameJSON(again, definitions) {
			return fmt.Errorf("this gives other definitions (%v); see reword in show.go:\n%s", err, shown)
		}
	}
	return nil
}

const awkward = `source: {url: host=a}
sources: {other: {url: host=b}}
elasticsearch: {url: http://a}
targets: {old: {opensearch: {url: http://b}}}
indexes:
  a:
    table: '"My Schema"."T"'
    columns: []
    id: "{id}:$${x}"
    purge_after: 90m
    to: [old, elasticsearch]
    verify: false
    settings: {a: [1, "1", 1.50, true, "true", null, "", {}, []], "no": "$${x}", "<<": 1}
    embed:
      Big: {columns: all, join: {}, as: object, order_by: [a desc asc, b desc, c desc nulls last, d nulls first]}
      n: {source: other, aggregate: 'sum(a * 2)', through: {table: t, source: source, join: {"int(meta.id)": id}}}
      p: {pluck: x, columns: [x, y], limit: 3, recurse: {id: parent_id}}
      f: {columns: [], flatten: true}
  b:
    table: b
    query: "SELECT 1 -- a: b\n\n  FROM t #\n\tWHERE true"
    refresh: never
    verify: {sweep: 36h, repair: true}
    watch: {w: {columns: [], watch: {x: {}}}}
`

func TestShownDefinitionsReadBackTheSame(t *testing.T) {
	for _, c := range append(examples(t), read(t, awkward)) {
		if err := shownAgain(c, must[[]*plan.Definition](t)(c.Definitions())); err != nil {
			t.Errorf("%s:%d: %v", c.File, c.root.line, err)
		}
	}
}

func TestIndexesAloneMeanWhatTheyWouldInTheLeadersFile(t *testing.T) {
	for _, servers := range []string{
		"opensearch: {url: http://a}",
		"elasticsearch: {url: http://a}",
		"elasticsearch: {url: http://a}\ntargets: {opensearch: {opensearch: {url: http://b}}}",
		"targets: {opensearch: {opensearch: {url: http://b}}}",
	} {
		for _, to := range []string{"", ", to: opensearch"} {
			if to != "" && !strings.Contains(servers, "opensearch") {
				continue // Only a node can refuse a target that it lacks.
			}
			indexes := "indexes: {a: {table: a, columns: all" + to + "}}"
			whole := read(t, "source: {url: host=a}\n"+servers+"\n"+indexes)
			want, refused := whole.Definitions()
			got := must[[]*plan.Definition](t)(read(t, indexes).DefinitionsToApply())
			err := whole.Complete(got)
			if (err == nil) != (refused == nil) || err == nil && !model.SameJSON(got, want) {
				t.Errorf("with %s\n%s goes to %v (%v)", servers, indexes, got[0].Targets(), err)
			}
			if err := shownAgain(whole, want); refused == nil && err != nil {
				t.Errorf("with %s: %v", servers, err)
			}
		}
	}
}

func TestAnyTextIsShownAsItself(t *testing.T) {
	c := read(t, clean)
	pieces := []string{"a", "1", "1e3", "true", "~", " ", "\n", "\t", "\r", "#", ": ", "- ", "'", `"`, `\`, "${", "$", "}", "[", ",", "|", "*", "!", "é", "\u00a0", "\u2028", "\x1b", "😀"}
	texts := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 6), func(parts []string) string { return strings.Join(parts, "") })
	definitions := must[[]*plan.Definition](t)(c.Definitions())
	rapid.Check(t, func(t *rapid.T) {
		content := texts.Draw(t, "text")
		definitions[0].Settings, _ = json.Marshal(map[string]any{"k": content, "l": []string{content}, "m": map[string]int{content: 1}})
		if err := shownAgain(c, definitions); err != nil {
			t.Fatal(err)
		}
		if shown, _ := Show(definitions); !isVisible(strings.ReplaceAll(shown, "\n", "")) {
			t.Fatalf("a terminal would act on %q", shown)
		}
	})
}

func TestDiffHasOldAndNewValuesUnderTheirKeys(t *testing.T) {
	next := strings.NewReplacer(`"active"`, `"live"`, "shards: 3", "shards: 5", "{shipper_id: id}", "{shipper_id: id}, limit: 2",
		"      seller: {table: sellers, columns: [name]}\n", "", "FROM classes", "FROM lessons").Replace(clean)
	was, is := must[[]*plan.Definition](t)(read(t, clean).Definitions()), must[[]*plan.Definition](t)(read(t, next).Definitions())
	got := strings.Join(slices.Concat(Diff(was[0], is[0]), Diff(was[1], is[1]), Diff(is[1], is[1])), "\n")
	want := `- where: status == "active"
+ where: status == "live"
  settings:
-   number_of_shards: 3
+   number_of_shards: 5
  embed:
-   seller:
-     table: sellers
-     columns: [name]
    shipper:
+     limit: 2
  query: |-
    SELECT id
-   FROM classes WHERE id = ANY($1)
+   FROM lessons WHERE id = ANY($1)`
	if got != want {
		t.Errorf("got:\n%s", got)
	}
}
