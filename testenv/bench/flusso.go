package main

import (
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/tidwall/gjson"

	"waldex/testenv"
)

const (
	flussoVersion = "0.15.1"
	flussoIndex   = "flusso"
	// flussoConfig has its defaults, but for no replica and the fields of waldex's mapping in place of its own.
	flussoConfig = `[source]
type = "postgres"
connection_url = %q

[sinks.primary]
type = "opensearch"
url = %q
number_of_replicas = 0
auto_subfields = false

[[index]]
name = %q
schema = "shop.schema.yml"
enabled = true
`
	// flusso refuses to embed a table whose primary key has several columns. Both tools get the shop without those.
	singleKeys = `
		ALTER TABLE prices DROP CONSTRAINT prices_pkey, ADD COLUMN id bigserial PRIMARY KEY, ADD UNIQUE (product_id, region);
		ALTER TABLE stock DROP CONSTRAINT stock_pkey, ADD COLUMN id bigserial PRIMARY KEY, ADD UNIQUE (product_id, warehouse)`
	// flussoQuery has each tag as an object.
	flussoQuery = `SELECT id, doc::jsonb || jsonb_build_object('tags',
		(SELECT coalesce(jsonb_agg(jsonb_build_object('name', name)), '[]') FROM json_array_elements_text(doc->'tags') name))
		FROM (` + shopJoin + `) joined (id, doc)`
)

//go:embed flusso.schema.yml
var flussoSchema []byte

// besideFlusso has each tool in turn load a fresh shop and take a burst.
func (b *bench) besideFlusso() {
	binary := filepath.Join(must(testenv.InstallCrate("flusso-cli", flussoVersion)), "flusso")
	raw := b.rawOfShop()
	b.createDatabase("keyed", "pristine")
	keyed := b.postgres.Open("keyed")
	check(keyed.Run(singleKeys))
	check(keyed.Run("VACUUM ANALYZE"))
	var loads, bursts, theirLoads, theirBursts costs
	for range b.runs {
		b.replaceShop("keyed")
		node := b.measuredLoad(&loads, b.options())
		b.compare(testenv.ShopQuery)
		b.change(&bursts, node, priceBurst)
		b.close(node)

		b.replaceShop("keyed")
		f := &flusso{bench: b}
		f.load(binary, &theirLoads)
		f.burst(&theirBursts)
		b.endPeer(flussoIndex)
		b.dropIndexes(flussoIndex + "*")
	}
	if len(raw.turns) == 0 {
		raw.takeTurn()
	}
	b.ofBaseline("first load by flusso", theirLoads.took(), &raw.baseline, noGoal)
	b.note("first load by flusso", "%s", &theirLoads)
	b.atLeast("first load, times flusso", loads.took(), theirLoads.fastest(), 2.5)
	b.ofBaseline("burst by flusso", theirBursts.took(), &raw.baseline, noGoal)
	b.note("burst by flusso", "%s", &theirBursts)
	b.atLeast("burst of price changes, times flusso", bursts.took(), theirBursts.fastest(), 5)
}

// flusso is one run of it.
type flusso struct {
	*bench
	program *testenv.Program
	api     *testenv.OpenSearch
}

type flussoStatus struct {
	Indexes   map[string]string
	Committed int `json:"changes_committed"`
}

func (f *flusso) load(binary string, into *costs) {
	dir := must(testenv.TempDir("flusso"))
	check(os.WriteFile(filepath.Join(dir, "flusso.toml"), fmt.Appendf(nil, flussoConfig, f.db.URL, f.search.URL, flussoIndex), 0o600))
	check(os.WriteFile(filepath.Join(dir, "shop.schema.yml"), flussoSchema, 0o600))
	public, private := fmt.Sprint("127.0.0.1:", must(testenv.FreePort())), fmt.Sprint("127.0.0.1:", must(testenv.FreePort()))
	cmd := exec.Command(binary, "run", "--public-address", public, "--private-address", private)
	// Nothing of this process's environment may send it to another database, or its telemetry anywhere.
	cmd.Dir, cmd.Env = dir, []string{"RUST_LOG=warn"}
	f.api = &testenv.OpenSearch{URL: "http://" + public}
	f.measure(into, func() {
		f.program = f.launch(flussoIndex, cmd)
		f.await(func(status flussoStatus) bool { return status.Indexes[flussoIndex] == "seeded" })
	})
	f.requireSameMapping()
}

func (f *flusso) burst(into *costs) {
	f.awaitReader(flussoIndex)
	var before flussoStatus
	check(f.api.Call(http.MethodGet, "/status", nil, &before))
	f.exec(priceBurst)
	f.measure(into, func() {
		f.await(func(status flussoStatus) bool { return status.Committed >= before.Committed+2*f.products })
		check(f.search.Call(http.MethodPost, "/"+flussoIndex+"/_refresh", nil, nil))
	})
}

// measure records a piece of work, and compares the index with SQL after it.
func (f *flusso) measure(into *costs, do func()) {
	var before time.Duration
	if f.program != nil {
		before = f.program.Usage().CPU
	}
	took := timed(do)
	usage := f.program.Usage()
	usage.CPU -= before
	into.add(took, usage, 0)
	progress("  flusso: %s", into.last())
	check(f.search.Compare(flussoIndex, f.db, flussoQuery))
}

func (f *flusso) await(done func(flussoStatus) bool) {
	check(poll(func() bool {
		if f.program.EndsWithin(30 * time.Millisecond) {
			check(errors.Join(errors.New("flusso has ended"), f.program.Wait()))
		}
		var status flussoStatus
		return f.api.Call(http.MethodGet, "/status", nil, &status) == nil && done(status)
	}))
}

func (f *flusso) requireSameMapping() {
	theirs := gjson.GetBytes(f.mappings(flussoIndex), "properties")
	for name, want := range gjson.GetBytes(f.raw.mappings, "properties").Map() {
		got := theirs.Get(name)
		if name == "tags" {
			got = got.Get("properties.name")
		}
		if difference := testenv.DiffDocuments([]byte(got.Raw), []byte(want.Raw)); difference != "" && name != "_waldex" {
			check(fmt.Errorf("flusso maps %s otherwise than waldex: %s", name, difference))
		}
	}
}
