package preview

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"waldex/internal/config"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/replication"
	"waldex/sink/search"
	"waldex/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// transcript is the state of one case. testdata/README.md has the format.
type transcript struct {
	*testing.T
	databases map[string]*testenv.DB
	sources   map[string]*replication.Source
	config    string
}

func newTranscript(t *testing.T) *transcript {
	return &transcript{T: t, databases: map[string]*testenv.DB{}, sources: map[string]*replication.Source{}}
}

func TestTranscripts(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("no transcripts")
	}
	heading := regexp.MustCompile(`(?m)^-- (\w+) (?:(\w+) )?--\n`)
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			text, err := os.ReadFile(file)
			testenv.Must(t, err)
			c, bodies := newTranscript(t), heading.Split(string(text), -1)[1:]
			for i, match := range heading.FindAllStringSubmatch(string(text), -1) {
				c.run(match[1], cmp.Or(match[2], model.DefaultSource), strings.TrimRight(bodies[i], "\n"))
			}
		})
	}
}

func TestShop(t *testing.T) {
	c := newTranscript(t)
	c.connect(model.DefaultSource, testenv.Shop(t, 20))
	var err error
	c.config, err = testenv.ShopConfig("products")
	testenv.Must(t, err)
	c.equals(testenv.ShopQuery)
}

func (c *transcript) connect(name string, db *testenv.DB) {
	source, err := replication.New(replication.Config{Name: name, URL: db.URL})
	testenv.Must(c, err)
	c.Cleanup(source.Close)
	c.databases[name], c.sources[name] = db, source
}

func (c *transcript) run(section, source, body string) {
	switch section {
	case "sql":
		if c.databases[source] == nil {
			c.connect(source, testenv.DatabaseFor(c, body))
		}
		c.databases[source].Exec(c, body)
	case "index":
		c.config = "indexes:\n  test:\n    " + strings.ReplaceAll(body, "\n", "\n    ") + "\nsource: {url: unused}\n"
		var others []string
		for name, db := range c.databases {
			if name != model.DefaultSource {
				others = append(others, name+`: {url: "`+db.URL+`"}`)
			}
		}
		if len(others) > 0 {
			c.config += "sources: {" + strings.Join(others, ", ") + "}\n"
		}
	case "documents":
		for line := range strings.SplitSeq(strings.ReplaceAll(body, "\n ", " "), "\n") {
			id, want, _ := strings.Cut(line, " => ")
			c.document(model.DocumentID(id), want)
		}
	case "equals":
		c.equals(body)
	case "mapping":
		c.mapping(body)
	case "error":
		def, err := c.definition()
		if err == nil {
			_, err = New(c.Context(), c.sources, def)
		}
		c.refused(err, body)
	default:
		c.Fatalf("unknown section %s", section)
	}
}

func (c *transcript) refused(err error, want string) {
	place := "waldex.yaml:"
	if before, _, marked := strings.Cut(c.config, "# here"); marked {
		place += strconv.Itoa(1+strings.Count(before, "\n")) + ": index test"
	}
	if err == nil || !strings.HasPrefix(err.Error(), place) || !strings.Contains(err.Error(), want) {
		c.Errorf("%s\ngot %v\nwant an error at %s with %s", c.config, err, place, want)
	}
}

func (c *transcript) mapping(want string) {
	def, err := c.definition()
	testenv.Must(c, err)
	p, err := New(c.Context(), c.sources, def)
	testenv.Must(c, err)
	var mapping struct{ Properties json.RawMessage }
	testenv.Must(c, json.Unmarshal(search.Mappings(model.OpenSearch, p.Model), &mapping))
	if difference := testenv.DiffDocuments(mapping.Properties, []byte(want)); difference != "" {
		c.Errorf("mapping: %s", difference)
	}
}

func (c *transcript) definition() (*plan.Definition, error) {
	file, err := config.Read("waldex.yaml", strings.NewReader(c.config))
	if err != nil {
		return nil, err
	}
	defs, err := file.Definitions()
	if err != nil {
		return nil, err
	}
	return defs[0], nil
}

func (c *transcript) assemble(def *plan.Definition, id model.DocumentID) (model.Document, error) {
	p, err := New(c.Context(), c.sources, def)
	if err != nil {
		return model.Document{}, err
	}
	return p.Document(c.Context(), id)
}

func (c *transcript) document(id model.DocumentID, want string) {
	def, err := c.definition()
	testenv.Must(c, err)
	document, err := c.assemble(def, id)
	if part, fails := strings.CutPrefix(want, "error: "); fails {
		if !errors.Is(err, ErrNoDocument) || !strings.Contains(err.Error(), part) {
			c.Errorf("%s: got %s, %v\nwant an error with %s", id, document.Body, err, part)
		}
		return
	}
	var got string
	if document.Routing != "" {
		got = "@" + document.Routing + " "
	}
	if document.Shared {
		got += "shared "
	}
	start := strings.Index(want, "{")
	compact := bytes.NewBufferString(want[:start])
	testenv.Must(c, json.Compact(compact, []byte(want[start:])))
	if got += string(document.Body); err != nil || got != compact.String() {
		c.Errorf("%s: %v\ngot  %s\nwant %s", id, err, got, compact)
	}
}

func (c *transcript) equals(query string) {
	def, err := c.definition()
	testenv.Must(c, err)
	pairs := testenv.Column[[]string](c, c.databases[model.DefaultSource],
		"SELECT ARRAY[id::text, doc::text] FROM set_config('TimeZone', 'UTC', false), ("+query+") AS expected (id, doc)")
	if len(pairs) == 0 {
		c.Errorf("no rows from %s", query)
	}
	for _, pair := range pairs {
		got, err := c.assemble(def, model.DocumentID(pair[0]))
		if err != nil {
			c.Errorf("%s: %v", pair[0], err)
		} else if difference := testenv.DiffDocuments(got.Body, []byte(pair[1])); difference != "" {
			c.Errorf("%s: %s", pair[0], difference)
		}
	}
}
