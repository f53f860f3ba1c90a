package config

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const clean = `source:
  url: postgres://app@db.example/Shop-1
opensearch:
  url: https://search.example:9200
indexes:
  products:
    table: products
    columns: [id, {url_key: slug}]
    where: status == "active"
    settings: {number_of_shards: 3}
    embed:
      seller: {table: sellers, columns: [name]}
      shipper: {table: sellers, columns: [name], join: {shipper_id: id}}
  classes:
    table: classes
    query: |
      SELECT id
      FROM classes WHERE id = ANY($1)
`

func read(t *testing.T, text string) *Config {
	t.Helper()
	return must[*Config](t)(Read("waldex.yaml", strings.NewReader(text)))
}

func must[T any](t *testing.T) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// meaning is all that a file says, without positions.
func meaning(text string) (string, error) {
	c, err := Read("waldex.yaml", strings.NewReader(text))
	if err != nil {
		return "", err
	}
	return c.meaning()
}

func (c *Config) meaning() (_ string, err error) {
	var parts []any
	add := func(part any, failure error) {
		if parts = append(parts, part); err == nil {
			err = failure
		}
	}
	add(c.Sources())
	add(c.Targets())
	add(c.Embedders())
	add(c.Notify())
	add(c.Node(Node{}))
	add(c.Cluster())
	add(c.Definitions())
	if err != nil {
		return "", err
	}
	encoded, err := json.Marshal(parts)
	return string(encoded), err
}

func TestFileAsUsersSaveIt(t *testing.T) {
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	want := must[string](t)(meaning(clean))
	for name, text := range map[string]string{
		"CRLF":              edit("\n", "\r\n"),
		"BOM":               "\ufeff" + clean,
		"UTF-16":            must[string](t)(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)),
		"no last newline":   strings.TrimSpace(clean),
		"document markers":  "%YAML 1.2\n---\n" + clean + "...\n",
		"comments":          "# ${UNSET}\n" + edit("indexes:\n", "\n\t# why\nindexes: # all of them\n", `"active"`, `"active" # not drafts`),
		"trailing blanks":   edit("indexes:\n", "indexes: \t\n", "table: products\n", "table: products \t\n"),
		"a line of blanks":  edit("indexes:\n", "\t\n  \t\nindexes:\n"),
		"a tab after a key": edit("table: products", "table:\tproducts"),
		"block lists":       edit(" [id, {url_key: slug}]", "\n    - id\n    - url_key: slug"),
		"quotes":            edit("table: products", `"table": 'products'`),
		"upper-case table":  edit("table: products", "table: PRODUCTS"),
		"spelt-out default": edit("    where:", "    deletes: Hard\n    source: source\n    where:"),
		"anchors":           edit("sellers, columns: [name]}", "&t sellers, columns: &c [name]}", "sellers, columns: [name],", "*t, columns: *c,"),
		"a merge":           edit("seller: {", "seller: &seller {", "{table: sellers, columns: [name], join", "{<<: *seller, join"),
	} {
		if got, err := meaning(text); err != nil || got != want {
			t.Errorf("%s: %v\ngot  %s\nwant %s", name, err, got, want)
		}
	}
}

func TestOwnKeysWinOverMergedOnes(t *testing.T) {
	defs, err := read(t, `source: {url: unused}
indexes:
  a: &a {table: a, columns: [x], routing: x}
  b: &b {table: b, columns: [y], id: y}
  c: {table: c, <<: [*a, *b]}`).Definitions()
	if err != nil {
		t.Fatal(err)
	}
	if c := defs[2]; c.Table.Name != "c" || c.Columns[0].Column.Text != "x" || c.Routing.Text != "x" || c.ID[0].Text != "y" {
		t.Errorf("got %+v", c)
	}
}

func TestDeletesAreHardUnlessTombstonesAreAskedFor(t *testing.T) {
	for keys, hard := range map[string]bool{"": true, "deletes: hard": true, "deletes: tombstone": false, "purge_after: 1h": false} {
		defs, err := read(t, "source: {url: unused}\nindexes: {a: {table: a, columns: [x], "+keys+"}}").Definitions()
		if err != nil || defs[0].HardDeletes != hard || defs[0].PurgeAfter != 0 {
			t.Errorf("%q gave %+v, %v", keys, defs, err)
		}
	}
}

func TestExpansion(t *testing.T) {
	t.Setenv("SET", "a: [b] # ${SET}")
	t.Setenv("EMPTY", "")
	for written, want := range map[string]string{
		"${SET}":            "a: [b] # ${SET}",
		"x${EMPTY}y":        "xy",
		"${UNSET:-a:b}":     "a:b",
		"${EMPTY:-default}": "default",
		"${SET:-default}!":  "a: [b] # ${SET}!",
		"$${SET} $SET $1":   "${SET} $SET $1",
		"007":               "007",
		"1.50":              "1.50",
	} {
		targets, err := read(t, "opensearch:\n  url: http://h\n  username: u\n  password: "+written).Targets()
		if err != nil || targets[0].OpenSearch.Password != want {
			t.Errorf("%s gave %+v, %v; want %q", written, targets, err, want)
		}
	}
}

func TestOnlyWhatIsAskedForIsExpanded(t *testing.T) {
	c := read(t, strings.Replace(clean, "postgres://app@db.example/Shop-1", "${UNSET}", 1)+"node:\n  name: ${UNSET}\n")
	_, errDefinitions := c.Definitions()
	_, errDataDir := c.DataDir()
	_, errNode := c.Node(Node{Name: "a"})
	if err := errors.Join(errDefinitions, errDataDir, errNode); err != nil {
		t.Error(err)
	}
	if _, err := c.Sources(); err == nil {
		t.Error("the source's url was not missed")
	}
}

func TestSettingsKeepTheirTypes(t *testing.T) {
	defs, err := read(t, `source: {url: unused}
indexes: {a: {table: a, columns: all, settings: {n: 3, f: 1.50, s: "3", b: True, z: null, l: [no, -1], big: 12345678901234567890}}}`).Definitions()
	const want = `{"b":true,"big":12345678901234567890,"f":1.50,"l":["no",-1],"n":3,"s":"3","z":null}`
	if err != nil || string(defs[0].Settings) != want {
		t.Errorf("got %+v, %v", defs, err)
	}
}

func TestLoadFindsTheFileAndPathsStartBesideIt(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "waldex.yaml")
	text := strings.Replace(clean, "  url: https://", "  password_file: secret\n  tls: {ca: ca.pem}\n  url: https://me@", 1)
	if err := errors.Join(os.WriteFile(path, []byte(text), 0o600), os.WriteFile(filepath.Join(dir, "secret"), []byte("pw\r\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	t.Setenv("WALDEX_CONFIG", path)
	c := must[*Config](t)(Load("", nil))

	wantSearch := OpenSearch{Engine: "opensearch", URLs: []string{"https://search.example:9200"}, Username: "me", Password: "pw", TLS: TLS{CA: filepath.Join(dir, "ca.pem")}}
	if got, err := c.Targets(); err != nil || !reflect.DeepEqual(got[0].OpenSearch, &wantSearch) {
		t.Errorf("got %+v, %v", got, err)
	}
	wantNode := Node{Name: "a", DataDir: filepath.Join(dir, "waldex-data"), HTTP: "127.0.0.1:7301"}
	if got, err := c.Node(Node{Name: "a"}); err != nil || got != wantNode {
		t.Errorf("got %+v, %v", got, err)
	}
	if got, err := c.Sources(); err != nil || got[0].Slot != "waldex_shop_1" || got[0].Publication != "waldex_shop_1" {
		t.Errorf("got %+v, %v", got, err)
	}

	if c := must[*Config](t)(Load("-", strings.NewReader(clean))); c.File != "stdin" {
		t.Errorf("- read %s", c.File)
	}
	t.Setenv("WALDEX_CONFIG", "")
	t.Chdir(dir)
	if c := must[*Config](t)(Load("", nil)); c.File != "waldex.yaml" {
		t.Errorf("found %s", c.File)
	}
	if _, err := Load("absent.yaml", nil); err == nil || err.Error() != "absent.yaml: cannot read the config file: no such file or directory" {
		t.Errorf("got %v", err)
	}
}
