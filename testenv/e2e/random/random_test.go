package random

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/internal/verifier"
	"waldex/internal/verify"
	"waldex/testenv"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of TestRandom")
	seedCount = flag.Uint64("seeds", defaultSeeds, "how many seeds TestRandom runs; at most 4 with -short")
)

func TestMain(m *testing.M) { testenv.Main(m) }

// TestRandom draws the same schema, definitions and steps from the same seed.
// Only where in its work a step finds the node, and the times near now(), differ between runs.
func TestRandom(t *testing.T) {
	if testing.Short() {
		*seedCount = min(*seedCount, 4)
	}
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			newTrial(t, seed).run()
		})
	}
}

type trial struct {
	*testing.T
	*drawing
	// databases are in the order of sources.
	databases []*testenv.DB
	search    *testenv.OpenSearch
	node      *testenv.Node
	aliases   []string
	indexes   map[string]index
	steps     []string
	compared  int
}

func newTrial(t *testing.T, seed uint64) *trial {
	d := &drawing{dice: dice{rand.New(rand.NewPCG(seed, 0))}}
	r := &trial{T: t, drawing: d, search: testenv.SharedOpenSearch(t), indexes: map[string]index{}}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("steps:\n%s", strings.Join(r.steps, "\n"))
			t.Logf("to replay: go test ./testenv/e2e/random -run TestRandom -seed %d -seeds 1", seed)
		}
	})
	d.sources = []string{model.DefaultSource, "second"}[:1+d.IntN(4)/3]
	d.redefines = d.oneIn(3)
	for range d.sources {
		db := testenv.Database(t)
		db.Exec(t, fmt.Sprintf("ALTER DATABASE %[1]s SET jit = off; ALTER DATABASE %[1]s SET timezone = 'Asia/Kathmandu'", quote(db.Name)))
		r.databases = append(r.databases, db)
	}
	r.exec(prelude)
	keys := pick(d.dice, keyKinds...)
	for range 2 + d.IntN(3) {
		table := d.table(keys)
		d.tables = append(d.tables, table)
		r.exec(d.create(table) + ";\n" + d.insert(table, 10))
	}
	for range d.IntN(3) {
		table := d.table(keys)
		table.key, d.keyless = nil, append(d.keyless, table)
		r.exec(d.create(table) + ";\n" + d.insert(table, 10))
	}
	for range 1 + d.IntN(3) {
		alias := r.search.IndexName(t, "random")
		r.aliases, r.indexes[alias] = append(r.aliases, alias), d.index(d.address())
	}
	r.node = testenv.RunNode(t, testenv.NodeOptions{Config: r.config()})
	return r
}

func (r *trial) note(format string, args ...any) {
	r.steps = append(r.steps, time.Now().UTC().Format("-- 15:04:05.000\n")+fmt.Sprintf(format, args...))
}

// config is YAML in its flow style, which is JSON.
func (r *trial) config() string {
	config := fmt.Sprintf("opensearch: {url: %q}\nsource: {url: %q}\n", r.search.URL, r.databases[0].URL)
	if len(r.sources) > 1 {
		config += fmt.Sprintf("sources: {%s: {url: %q}}\n", r.sources[1], r.databases[1].URL)
	}
	config += "indexes:\n"
	for _, alias := range r.aliases {
		definition, err := json.Marshal(r.indexes[alias].config)
		testenv.Must(r, err)
		config += fmt.Sprintf("  %s: %s\n", alias, definition)
	}
	r.note("/* waldex.yaml\n%s*/", config)
	return config
}

func (r *trial) exec(sql string) {
	r.note("%s;", sql)
	for _, db := range r.databases {
		db.Exec(r, sql)
	}
}

func (r *trial) write() {
	for range 1 + r.IntN(5) {
		r.exec(r.transaction())
	}
}

func (r *trial) run() {
	// Schema changes wait for the first round's end, by which `all` has its meaning.
	steps := []func(){r.write, r.write, r.write, r.pause, r.crash}
	for round := range 4 {
		for range 6 {
			pick(r.dice, steps...)()
		}
		r.write()
		time.Sleep(time.Until(r.settled))
		r.note("-- waldex wait")
		r.node.Wait(r)
		for _, alias := range r.aliases {
			r.requireEqual(alias)
		}
		if round == 0 {
			r.requirePreviews()
			steps = append(steps, r.write, r.migrate, r.migrate, r.migrate, r.migrate, r.sabotage, r.resync)
		} else if r.redefines && round < 3 {
			r.redefine()
		}
	}
	r.requireNoDrift()
	r.requireExplanations()
	r.Logf("compared %d documents", r.compared)
}

// requireNoDrift allows for rejects, such as a row with no id, which also fail the command.
func (r *trial) requireNoDrift() {
	var report verifier.Report
	result := r.node.CLI("verify", "--json")
	drifted := func(index verify.Result) bool { return index.Drift() > 0 }
	if json.Unmarshal([]byte(result.Stdout), &report) != nil || report.Problems != nil || slices.ContainsFunc(report.Indexes, drifted) {
		r.Fatalf("verify gave %+v", result)
	}
}

func (r *trial) pause() { time.Sleep(time.Duration(r.IntN(400)) * time.Millisecond) }

func (r *trial) migrate() { r.exec(r.schemaChange()) }

func (r *trial) resync() {
	r.note("-- waldex resync")
	testenv.Must(r, r.node.Ready())
	testenv.Must(r, r.node.CLI("resync", "--no-wait").Err())
	r.write()
}

// crash kills the node while it is at work on some writes.
func (r *trial) crash() {
	r.write()
	time.Sleep(time.Duration(r.IntN(30)) * time.Millisecond)
	r.whileDown(r.write)
}

func (r *trial) whileDown(do func()) {
	if !r.node.Running() {
		r.Fatal("the node has ended by itself")
	}
	r.note("-- kill -9")
	r.node.Kill()
	do()
	r.note("-- waldex run")
	testenv.Must(r, r.node.Start())
}

// sabotage ends the stream, or takes away its slot or publication, so that changes are missed.
func (r *trial) sabotage() {
	const slots = " FROM pg_replication_slots WHERE database = current_database()"
	switch r.IntN(3) {
	case 0:
		r.exec("SELECT pg_terminate_backend(active_pid)" + slots)
	case 1:
		r.whileDown(func() {
			r.write()
			r.note("-- drop the slots")
			for _, db := range r.databases {
				// The slot is busy until its walsender has seen the node go.
				testenv.Eventually(r, func() error { return db.Run("SELECT pg_drop_replication_slot(slot_name)" + slots) })
			}
		})
	default:
		r.exec(fmt.Sprintf(`DO $$ DECLARE p name; BEGIN
			FOR p IN SELECT pubname FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid WHERE prrelid = %s::regclass LOOP
				EXECUTE format('ALTER PUBLICATION %%I DROP TABLE %%s', p, %[1]s);
			END LOOP; END $$`, literal(r.anyTable().String())))
	}
	r.write()
}

// redefine gives every index a new definition, since in one that stayed `all` would
// take in the columns that were added meanwhile.
func (r *trial) redefine() {
	for _, alias := range r.aliases {
		r.indexes[alias] = r.index(pick(r.dice, r.indexes[alias].address, r.indexes[alias].address, r.address()))
	}
	testenv.Must(r, r.node.WriteConfig(r.config()))
	r.note("-- waldex apply")
	testenv.Must(r, r.node.CLI("apply", "--yes", "--force").Err())
}
