//go:build soak

package soak

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"waldex/testenv"
)

var (
	seed       = flag.Uint64("seed", rand.Uint64N(1_000_000), "chooses the faults and commands")
	only       = flag.String("only", "", "strikes only the faults whose name matches this regular expression")
	faultCount = flag.Int("faults", 300, "how many faults to strike; at most 60 with -short")
)

const (
	alias = "products"
	// compareEvery is the faults between two comparisons with SQL. Later writes would hide a lost one.
	compareEvery = 5
)

type soak struct {
	*testing.T
	*testenv.Cluster
	network  *network
	db       *testenv.DB
	search   *testenv.OpenSearchServer
	relay    *relay
	config   string
	writer   *writer
	reader   *reader
	commands sync.WaitGroup
	// accepted counts, by name, the commands that exited with 0.
	accepted sync.Map
}

func TestRandomFaults(t *testing.T) {
	t.Logf("seed %d", *seed)
	if testing.Short() {
		*faultCount = min(*faultCount, 60)
	}
	s := start(t)
	ctx, stop := context.WithCancel(t.Context())
	var workload sync.WaitGroup
	defer func() {
		s.search.Thaw()
		stop()
		workload.Wait()
		s.commands.Wait()
		if t.Failed() {
			t.Logf("to repeat this run: go test -tags soak -v -timeout 2h ./testenv/soak -seed %d -faults %d -only %q", *seed, *faultCount, *only)
		}
	}()
	workload.Go(func() { s.writer.run(ctx, rand.New(rand.NewPCG(*seed, 1))) })
	workload.Go(func() {
		if err := s.reader.run(ctx); err != nil {
			t.Errorf("the reader: %v", err)
		}
	})

	dice := rand.New(rand.NewPCG(*seed, 2))
	for n := 1; n <= *faultCount && !t.Failed(); n++ {
		if dice.IntN(2) == 0 {
			s.operate(dice)
		}
		s.strike(n, dice)
		if n%compareEvery == 0 || n == *faultCount {
			s.compare()
		}
	}
	var accepted []string
	for name := range s.accepted.Range {
		accepted = append(accepted, name.(string))
	}
	t.Logf("%d commits, %d searches, %d late requests; carried out: %s",
		s.writer.commits.Load(), s.reader.searches.Load(), s.relay.late, strings.Join(slices.Sorted(slices.Values(accepted)), ", "))
}

func start(t *testing.T) *soak {
	s := &soak{T: t, Cluster: &testenv.Cluster{}, network: newNetwork(t)}
	s.db = testenv.NewPostgres(t, testenv.PostgresOptions{Listen: []string{hub}}).Database(t)
	s.search = testenv.NewOpenSearch(t, testenv.OpenSearchOptions{Listen: []string{hub}})
	s.relay = newRelay(t, s.search.URL)
	// A server that has crashed replays its translog, which takes many minutes at the default size.
	s.search.Do(t, http.MethodPut, "/_index_template/forgetful", fmt.Sprintf(`{"index_patterns": ["%s_v*"],
		"template": {"settings": {"gc_deletes": %q, "translog.flush_threshold_size": "16mb"}}}`, alias, gcDeletes))
	testenv.Must(t, s.db.LoadShop(lasting))
	testenv.Must(t, s.db.RunFile("testdata/setup.sql"))
	s.writer = &writer{db: s.db}
	s.reader = &reader{search: s.search.OpenSearch, history: map[string]map[string]sighting{}}

	shop, err := testenv.ShopConfig(alias)
	testenv.Must(t, err)
	shop = withChange(shop, `where: status != "hidden"`)
	certs := filepath.Join(t.TempDir(), "certs")
	s.config = fmt.Sprintf("%s\ncluster:\n  tls: %q\n  members:\n", shop+totals, certs)
	env := testenv.Connections(s.db, s.search.OpenSearch)
	for i := range env {
		env[i] = strings.NewReplacer(s.search.URL, s.relay.url, "127.0.0.1", hub).Replace(env[i])
	}
	names := []string{"a", "b", "c"}
	for _, name := range names {
		s.config += fmt.Sprintf("    %s: %s:%s\n", name, addresses[name], memberPort)
	}
	for _, name := range names {
		node := testenv.NewNode(t, testenv.NodeOptions{Name: name, Config: s.config, Env: env, Prefix: []string{"ip", "netns", "exec", name}})
		node.HTTP = addresses[name] + ":7301"
		s.Nodes = append(s.Nodes, node)
	}
	testenv.Must(t, s.Nodes[0].CLI("certs", certs).Err())
	testenv.Must(t, s.Start())
	s.Wait(t)
	return s
}

// operate starts a command on any member, and returns at a moment within its work.
func (s *soak) operate(dice *rand.Rand) {
	command, change := commands[dice.IntN(len(commands))], changes[dice.IntN(len(changes))]
	node := s.Nodes[dice.IntN(len(s.Nodes))]
	call := node.Command(strings.Fields(command)...)
	if strings.HasPrefix(command, "apply") {
		call.Args, call.Stdin = append(call.Args, "-c", "-"), withChange(s.config, change)
		s.Logf("     on %s: %s, with %q", node.Name, command, change)
	} else {
		s.Logf("     on %s: %s", node.Name, command)
	}
	s.commands.Go(func() {
		switch result := call.Run(); result.ExitCode {
		case 0:
			s.accepted.Store(command, nil)
		case 1:
		default:
			s.Errorf("%s: %v", command, result.Err())
		}
	})
	time.Sleep(time.Duration(dice.IntN(1000)) * time.Millisecond)
}

// strike lets a fault last for up to six seconds. The next one may come before the cluster is over it.
func (s *soak) strike(n int, dice *rand.Rand) {
	f, victim := drawFault(dice), s.Nodes[dice.IntN(len(s.Nodes))]
	role := "any"
	if dice.IntN(3) > 0 {
		victim, role = s.Leader(s), "leader"
	}
	length, calm := time.Duration(dice.IntN(6000))*time.Millisecond, time.Duration(dice.IntN(1500))*time.Millisecond
	s.Logf("%3d: %s, %s (%s), for %s", n, f.name, victim.Name, role, length)
	s.requireRunning()
	f.strike(s, victim)
	time.Sleep(length)

	s.network.heal()
	s.search.Thaw()
	s.relay.release()
	victim.Thaw()
	testenv.Must(s, s.Start())
	time.Sleep(calm)
	s.requireNoHealing()
}

func (s *soak) requireRunning() {
	for _, node := range s.Nodes {
		if !node.Running() {
			s.Fatalf("%s has ended by itself", node.Name)
		}
	}
}

// awaitVotes returns when every member has a vote and has caught up. An empty one may
// have to apply the whole log, so it is given time for as long as it gains on the leader.
func (s *soak) awaitVotes() {
	client := http.Client{Timeout: 5 * time.Second}
	for _, node := range s.Nodes {
		ready := func() error {
			response, err := client.Get("http://" + node.HTTP + "/readyz")
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode != http.StatusOK {
				return errors.New(response.Status)
			}
			return nil
		}
		for before := s.behind(node); testenv.Poll(testenv.Patience, ready) != nil; {
			now := s.behind(node)
			s.Logf("     %s was %.0f entries behind, and is %.0f", node.Name, before, now)
			if now >= before {
				s.Fatalf("%s is not ready: %v\n%s", node.Name, ready(), node.CLI("status").Stdout)
			}
			before = now
		}
	}
}

// behind counts the entries that another member has applied, and this one has not.
func (s *soak) behind(node *testenv.Node) float64 {
	applied := map[*testenv.Node]float64{}
	for _, member := range s.Nodes {
		applied[member], _ = member.Metric("waldex_raft_applied_index") // One that is starting has applied none.
	}
	return slices.Max(slices.Collect(maps.Values(applied))) - applied[node]
}
