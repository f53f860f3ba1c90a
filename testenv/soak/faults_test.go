//go:build soak

package soak

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"waldex/testenv"
)

// A fault strikes a victim, which is the leader two times in three. The run undoes it afterwards.
type fault struct {
	name   string
	weight int
	strike func(s *soak, victim *testenv.Node)
}

var faults = []fault{
	{"kill -9", 14, func(_ *soak, victim *testenv.Node) { victim.Kill() }},
	{"SIGSTOP", 10, func(_ *soak, victim *testenv.Node) { victim.Freeze() }},
	{"SIGTERM", 6, func(s *soak, victim *testenv.Node) {
		testenv.Must(s, victim.Ready()) // or it may not handle signals yet
		if code := victim.Terminate(); code != 0 {
			s.Fatalf("%s exited with %d on SIGTERM", victim.Name, code)
		}
	}},
	{"wipe", 5, func(s *soak, victim *testenv.Node) {
		s.awaitVotes() // losing two disks is losing the quorum for good
		testenv.Must(s, victim.Wipe())
	}},
	{"kill the others", 4, func(s *soak, victim *testenv.Node) {
		for _, node := range s.Others(victim) {
			node.Kill()
		}
	}},
	{"kill all", 5, func(s *soak, _ *testenv.Node) {
		for _, node := range s.Nodes {
			node.Kill()
		}
	}},
	{"cut off from the members", 10, func(s *soak, victim *testenv.Node) { s.toEachOther(victim, s.network.sever) }},
	{"cut off from one member", 5, func(s *soak, victim *testenv.Node) { s.network.sever(victim.Name, s.Others(victim)[0].Name) }},
	{"cut off from the servers", 5, func(s *soak, victim *testenv.Node) { s.network.drop(victim.Name, hub) }},
	{"cut off from everything", 5, func(s *soak, victim *testenv.Node) {
		s.toEachOther(victim, s.network.sever)
		s.network.drop(victim.Name, hub)
	}},
	{"its packets are lost", 5, func(s *soak, victim *testenv.Node) {
		s.toEachOther(victim, func(from, to string) { s.network.drop(from, addresses[to]) })
	}},
	{"it cannot call", 5, func(s *soak, victim *testenv.Node) { s.toEachOther(victim, s.network.mute) }},
	{"it cannot be called", 5, func(s *soak, victim *testenv.Node) {
		s.toEachOther(victim, func(to, from string) { s.network.mute(from, to) })
	}},
	{"Postgres restarts", 5, func(s *soak, _ *testenv.Node) {
		testenv.Must(s, s.db.Server.Stop())
		testenv.Must(s, s.db.Server.Start())
	}},
	{"Postgres crashes", 5, func(s *soak, _ *testenv.Node) {
		s.db.Server.Crash()
		testenv.Must(s, s.db.Server.Start())
	}},
	{"the search server freezes", 3, func(s *soak, _ *testenv.Node) { s.search.Freeze() }},
	{"the search server crashes", 2, func(s *soak, _ *testenv.Node) {
		s.reader.during(func() {
			s.search.Crash()
			testenv.Must(s, s.search.Start())
		})
	}},
	{"requests are delayed across a restart of the search server", 3, func(s *soak, _ *testenv.Node) {
		s.relay.delay(true, s.Nodes...)
		time.Sleep(gathering)
		s.relay.delay(true)
		s.deletePassing()
		time.Sleep(2 * gcDeletes)
		s.reader.during(func() {
			// A flush leaves no record of the deletes for the shards to read back.
			_ = s.search.Call(http.MethodPost, "/"+alias+"*/_flush", nil, nil) // a generation may go meanwhile
			s.search.Crash()
			testenv.Must(s, s.search.Start())
		})
	}},
	{"it is suspended with requests under way", 5, func(s *soak, victim *testenv.Node) {
		s.relay.delay(false, victim)
		time.Sleep(gathering)
		victim.Freeze()
		s.deletePassing()
		time.Sleep(election + 2*gcDeletes)
	}},
}

const (
	// gcDeletes is how long OpenSearch remembers a delete here, so that delays can outlast it.
	gcDeletes = 2 * time.Second
	// gathering is for requests to be sent, and election for another member to take over.
	gathering = time.Second
	election  = 4 * time.Second
)

// deletePassing deletes products that the delayed requests write.
func (s *soak) deletePassing() {
	s.writer.turn.Lock()
	defer s.writer.turn.Unlock()
	s.db.Exec(s, fmt.Sprint("DELETE FROM products WHERE id >= ", firstPassing))
}

func drawFault(dice *rand.Rand) fault {
	var lots []fault
	for _, f := range faults {
		if regexp.MustCompile(*only).MatchString(f.name) {
			lots = append(lots, slices.Repeat([]fault{f}, f.weight)...)
		}
	}
	return lots[dice.IntN(len(lots))]
}

func (s *soak) toEachOther(victim *testenv.Node, cut func(victim, other string)) {
	for _, other := range s.Others(victim) {
		cut(victim.Name, other.Name)
	}
}

// commands are what an operator types meanwhile. Many are refused, as when a job is under way.
var commands = []string{
	"reindex products", "reindex products --rate 400", "reindex products --no-swap", "reindex products --cancel",
	"swap products", "rollback products", "rollback products", "retire products --yes",
	"apply --yes", "apply --yes", "apply --yes", "backfill products", "resync", "pause", "resume", "resume", "member transfer",
	"verify products --repair",
}

// changes are for apply: none, two in place, a backfill and two rebuilds. The documents stay those of the SQL view.
var changes = []string{
	"",
	"urgent: [prices]",
	"verify: {every: 2s, sweep: 10s, repair: true}", // few terms here last until the default schedule is due
	"mappings: {properties: {slug: {type: text, fields: {keyword: {type: keyword, ignore_above: 256}, more: {type: keyword}}}}}",
	"mappings: {properties: {title: {type: text, analyzer: simple}}}",
	"settings: {number_of_shards: 2}",
}

func withChange(config, change string) string {
	return strings.Replace(config, "    table: products\n", "    table: products\n    "+change+"\n", 1)
}
