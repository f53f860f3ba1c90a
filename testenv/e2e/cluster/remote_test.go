package cluster

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"waldex/testenv"
)

// pipeline gives a command as a machine would that has no secret but an operator's certificate.
func (s *shop) pipeline(t *testing.T, args ...string) testenv.Command {
	return testenv.Command{Args: args, Dir: t.TempDir(), Env: []string{
		"WALDEX_SERVER=" + strings.Join(slices.Sorted(maps.Values(s.Members)), ","), "WALDEX_TLS=" + filepath.Join(s.certs, "ci"),
		"DATABASE_URL=", "OPENSEARCH_URL=",
	}}
}

func (s *shop) awaitLogged(t *testing.T, words string, times int) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if s.logged(t, words) < times {
			return fmt.Errorf("the members have not logged %s %d times", words, times)
		}
		return nil
	})
}

func TestCommandsFromAnotherMachine(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	expect(t, testenv.Command{Args: []string{"certs", s.certs, "--operator", "ci"}}.Run(), 0, "tls.key")
	remote := func(args ...string) testenv.Result { return s.pipeline(t, args...).Run() }
	// Silence does not show that the cluster has stopped, so this must not go to Postgres.
	expect(t, remote("teardown", "--yes", "-c", s.Nodes[0].ConfigFile), 1, "no member can be reached")
	testenv.Must(t, s.Start())
	s.requireEqual(t)

	t.Run("the log names the caller", func(t *testing.T) {
		leader := s.Leader(t)
		follower := s.Others(leader)[0]
		expect(t, remote("backfill", s.alias, "--id", "17", "--server", s.Members[follower.Name]), 0, "Done")
		expect(t, follower.CLI("resume", s.alias), 0, "")
		for _, want := range []string{
			`msg="command accepted" command=backfill by="operator ci at 127.0.0.1" index=` + s.alias + "\n",
			` on member ` + follower.Name + `" index=` + s.alias,
		} {
			if log := leader.Log(t); !strings.Contains(log, want) || strings.Contains(log, "command=await") {
				t.Errorf("want %s, and no await, in:\n%s", want, log)
			}
		}
	})

	t.Run("another CA gets nothing", func(t *testing.T) {
		other := t.TempDir()
		testenv.Must(t, s.Nodes[0].CLI("certs", other).Err())
		testenv.Must(t, s.Nodes[0].CLI("certs", other, "--operator", "ci").Err())
		expect(t, remote("status", "--tls", filepath.Join(other, "ci")), 1, "unknown authority")
	})

	t.Run("a command outlives the frozen leader that took it", func(t *testing.T) {
		leader := s.Leader(t)
		servers := s.Members[leader.Name]
		for _, other := range s.Others(leader) {
			servers += "," + s.Members[other.Name]
		}
		done := make(chan testenv.Result)
		go func() { done <- remote("reindex", s.alias, "--rate", "10", "--server", servers) }()
		s.awaitLogged(t, `msg="command accepted" command=reindex`, 1)
		expect(t, remote("status"), 0, s.alias)
		leader.Freeze()
		result := <-done
		leader.Thaw()
		expect(t, result, 0, s.alias+"_v2")
		if !strings.Contains(result.Stderr, s.alias) {
			t.Errorf("no progress in %q", result.Stderr)
		}
		s.awaitReady(t)
		s.requireEqual(t)
	})
}
