package cluster

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"testing"

	"waldex/testenv"
)

func withUser(t *testing.T, address string, user *url.Userinfo) string {
	parsed, err := url.Parse(address)
	testenv.Must(t, err)
	parsed.User = user
	return parsed.String()
}

// accepting is the rule of a server that knows these passwords.
func accepting(passwords ...string) testenv.Rule {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if _, password, _ := r.BasicAuth(); !slices.Contains(passwords, password) {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		r.Header.Del("Authorization")
		server.ServeHTTP(w, r)
	}
}

// hangUp sends every member a SIGHUP, and returns when each has taken its file.
func (s *shop) hangUp(t *testing.T) {
	t.Helper()
	want := s.logged(t, "msg=reloaded") + len(s.Nodes)
	for _, node := range s.Nodes {
		node.Signal(syscall.SIGHUP)
	}
	s.awaitLogged(t, "msg=reloaded", want)
}

func TestReload(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	first, second := testenv.NewGateway(t, s.search.URL, nil), testenv.NewGateway(t, s.search.URL, nil)
	first.Follow(accepting("one"))
	second.Follow(accepting("two", "three"))
	at := func(g *testenv.Gateway, password string) string {
		return withUser(t, g.URL, url.UserPassword("waldex", password))
	}
	role := testenv.UniqueName("reloaded")
	s.db.Exec(t, "CREATE ROLE "+role+" LOGIN SUPERUSER")
	original := read(t, s.Nodes[0].ConfigFile)
	top := string(testenv.Engine())
	write := func(nodes []*testenv.Node, pairs ...string) {
		for _, node := range nodes {
			testenv.Must(t, node.WriteConfig(strings.NewReplacer(pairs...).Replace(original)))
		}
	}
	for _, node := range s.Nodes {
		node.Env = append(node.Env, "OPENSEARCH_URL="+at(first, "one"))
	}
	testenv.Must(t, s.Start())
	s.requireEqual(t)
	leader := s.Leader(t)
	alone := []*testenv.Node{leader}
	terms := s.logged(t, `msg="this member leads"`)

	s.step(t, "a bad file changes nothing", func(t *testing.T) {
		for _, c := range []struct {
			right, wrong string
			code         int
			want         string
		}{
			{"source:", "sorce:", 2, "unknown key sorce"},
			{"${OPENSEARCH_URL}", at(first, "wrong"), 1, "target " + top + " does not work"},
			{"${DATABASE_URL}", withUser(t, s.db.URL, url.User("nobody")), 1, "the source does not work"},
			{"${DATABASE_URL}", s.db.Server.URL("postgres"), 1, "another database"},
		} {
			write(alone, c.right, c.wrong)
			expect(t, leader.CLI("reload"), c.code, c.want)
		}
		write(alone, "${DATABASE_URL}", "${NOT_SET}")
		leader.Signal(syscall.SIGHUP)
		awaitProblem(t, leader, "reload_refused", "NOT_SET")
		s.awaitWriting(t)
	})

	s.step(t, "SIGHUP takes another address, password and role", func(t *testing.T) {
		write(s.Nodes, "${OPENSEARCH_URL}", at(second, "two"), "${DATABASE_URL}", withUser(t, s.db.URL, url.User(role)))
		s.hangUp(t)
		first.Follow(testenv.HangUp)
		s.awaitWriting(t)
		testenv.Eventually(t, func() error { return s.db.Run("SELECT 1 / count(*) FROM pg_stat_replication WHERE usename = $1", role) })
		leader.AwaitHealthy(t)
	})

	s.step(t, "the environment comes with --env, as from systemd", func(t *testing.T) {
		write(s.Nodes)
		for _, node := range s.Nodes {
			node.Env = append(node.Env, "OPENSEARCH_URL="+at(second, "three"))
			expect(t, node.CLI("reload", "--env"), 0, "Reloaded")
		}
		second.Follow(accepting("three"))
		leader.Env = append(leader.Env, "OPENSEARCH_URL="+at(second, "wrong"))
		expect(t, leader.CLI("reload", "--env"), 1, "Nothing was changed")
		// The refused environment has not stayed.
		s.hangUp(t)
		s.awaitWriting(t)
	})

	s.step(t, "a rebuild and its command outlast reloads", func(t *testing.T) {
		held, release := context.WithCancel(t.Context())
		defer release()
		second.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if strings.Contains(r.URL.Path, s.alias+"_v2_") && strings.HasSuffix(r.URL.Path, "/_bulk") {
				<-held.Done()
			}
			accepting("three")(w, r, server)
		})
		done := make(chan testenv.Result, 1)
		go func() { done <- s.Others(leader)[0].CLI("reindex", s.alias) }()
		s.awaitLogged(t, `msg="command accepted" command=reindex`, 1)
		for range 5 {
			s.hangUp(t)
		}
		release()
		expect(t, <-done, 0, s.alias+"_v2")
	})

	s.step(t, "a new target takes documents", func(t *testing.T) {
		received := make(chan struct{}, 1)
		receiver := testenv.NewGateway(t, s.search.URL, nil)
		receiver.Follow(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
			if r.ContentLength > 1000 {
				select {
				case received <- struct{}{}:
				default:
				}
			}
		})
		write(s.Nodes, "indexes:", "targets: {feed: {webhook: {url: '"+receiver.URL+"', secret: whsec_"+strings.Repeat("c2VjcmV0", 4)+"}}}\nindexes:",
			"    table: products\n", "    table: products\n    to: ["+top+", feed]\n")
		expect(t, leader.CLI("apply", "--yes"), 1, "has no target feed")
		s.hangUp(t)
		expect(t, leader.CLI("apply", "--yes"), 0, "Done")
		if len(received) == 0 {
			t.Error("the receiver got no documents")
		}
		write(alone)
		expect(t, leader.CLI("reload"), 1, "the file lacks target feed")
	})

	// Each member has reloaded nine times. A machine that stalls may cause an election by itself.
	if elections := s.logged(t, `msg="this member leads"`) - terms; elections > 2 {
		t.Errorf("there were %d elections", elections)
	}
	s.requireOneSlot(t)
	if s.logged(t, ":three@")+s.logged(t, ":wrong@") > 0 {
		t.Error("a password is in the log")
	}
}
