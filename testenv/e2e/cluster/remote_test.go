package cluster

import (
	"fmt"
	"maps"
	"os"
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

	t.Run("the member that takes the command hands the leadership over", func(t *testing.T) {
		leader := s.Leader(t)
		next := s.Others(leader)[0].Name
		expect(t, insist(t, s.pipeline(t, "member", "transfer", next, "--server", s.Members[leader.Name])), 0, "Member "+next+" leads now")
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
		testenv.Must(t, remote("member", "list").Err())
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

	t.Run("a change is reviewed, applied and taken back", func(t *testing.T) {
		save := func(text string) string {
			path := filepath.Join(t.TempDir(), "waldex.yaml")
			testenv.Must(t, os.WriteFile(path, []byte(text), 0o600))
			return path
		}
		before, file := remote("show").Stdout, read(t, s.Nodes[0].ConfigFile)
		expect(t, remote("plan", "-c", save(before)), 0, "No changes")
		expect(t, remote("plan", "-c", save(remote("show", s.alias, "--json").Stdout)), 0, "No changes")
		expect(t, remote("show", "absent"), 2, "unknown index")
		for _, node := range s.Nodes {
			testenv.Must(t, node.WriteConfig(file[:strings.Index(file, "indexes:")]+file[strings.Index(file, "cluster:"):]))
		}

		next := save(strings.Replace(file, "    table: products\n", "    table: products\n    settings: {number_of_shards: 2}\n", 1))
		expect(t, remote("check", "--offline", "-c", next), 0, "0 failures")
		expect(t, remote("plan", "-c", next), 1, "+ settings: + number_of_shards: 2")
		expect(t, remote("apply", "--yes", "-c", next), 0, "Done")
		s.awaitLogged(t, `msg="command accepted" command=apply by="operator ci at 127.0.0.1" indexes=[`+s.alias+"]", 1)
		expect(t, remote("show"), 0, "number_of_shards: 2")
		if status := remote("status", "--json").Stdout; strings.Contains(status, "definitions_differ") {
			t.Errorf("a member's file without indexes is compared: %s", status)
		}
		if previous := remote("show", "--previous").Stdout; previous != before {
			t.Errorf("a rollback is said to bring back:\n%s", previous)
		}
		expect(t, remote("rollback", s.alias), 0, "Done")
		expect(t, remote("plan", "-c", save(before)), 0, "No changes")
		expect(t, remote("show", "--previous"), 1, "no earlier generation")
		s.requireEqual(t)
	})
}
