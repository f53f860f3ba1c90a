package cluster

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"waldex/testenv"
)

// growLog puts so many MiB through the raft log, by renaming a seller without products.
func (s *shop) growLog(t *testing.T, mebibytes int) {
	for range mebibytes {
		s.db.Exec(t, "UPDATE sellers SET name = repeat(md5(random()::text), 32768) WHERE id = 1000")
	}
	s.db.Exec(t, "UPDATE sellers SET name = 'Idle' WHERE id = 1000")
}

// rewriteFrom has every document written again from one member's store.
func (s *shop) rewriteFrom(t *testing.T, node *testenv.Node) {
	s.awaitReady(t)
	transfer(t, node, node)
	s.db.Exec(t, "UPDATE sellers SET name = $1 || id WHERE id <= 100", testenv.UniqueName("seller"))
}

func storeFiles(t *testing.T, node *testenv.Node, pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(node.DataDir, "store", pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("the store has no %s: %v", pattern, err)
	}
	return paths
}

func TestDisks(t *testing.T) {
	t.Parallel()
	s := runShop(t)

	t.Run("private to one node", func(t *testing.T) {
		node := s.Nodes[0]
		testenv.Must(t, filepath.Walk(node.DataDir, func(path string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s has the mode %s", path, info.Mode())
			}
			return nil
		}))
		expect(t, node.CLI("run", "--node", "b", "--http", testenv.FreeAddress(t)), 1, "in use by another waldex process")
		testenv.Must(t, node.Ready())
	})

	s.step(t, "leader's disk full", func(t *testing.T) {
		node := s.follower(t)
		node.Terminate()
		node.Prefix = []string{"sh", "-c", `ulimit -f 8192 && exec "$@"`, "sh"} // 4 MiB, in blocks of 512 bytes
		testenv.Must(t, node.Start())
		s.rewriteFrom(t, node)
		s.growLog(t, 9)
		if code := node.AwaitExit(); code != 1 || !strings.Contains(node.LogTail(), node.DataDir+" is full") {
			t.Fatalf("exit code %d:\n%s", code, node.LogTail())
		}
		s.awaitWriting(t)
		node.Prefix = nil
		testenv.Must(t, node.Start())
		s.rewriteFrom(t, node)
		if strings.Contains(node.Log(t), "files aside") {
			t.Error("a full disk was taken for damage")
		}
	})

	s.step(t, "away for longer than the log", func(t *testing.T) {
		node, leader := s.follower(t), s.Leader(t)
		node.Kill()
		s.growLog(t, 90)
		leader.Wait(t)
		for _, other := range s.Others(node) {
			testenv.Eventually(t, func() error { return logIsTrimmed(other) })
		}
		testenv.Must(t, node.Start())
		s.rewriteFrom(t, node)
		if !strings.Contains(node.Log(t), "receiving the store from the leader") {
			t.Error("the member caught up without a snapshot")
		}
	})

	for name, damage := range map[string]func(*testing.T, *testenv.Node){
		"store deleted": func(t *testing.T, node *testenv.Node) {
			testenv.Must(t, os.RemoveAll(filepath.Join(node.DataDir, "store")))
		},
		"store's tables garbled": func(t *testing.T, node *testenv.Node) {
			for _, path := range storeFiles(t, node, "*.sst") {
				content := []byte(read(t, path))
				// A bad block is found only when it is read, so spare none but those at the end, which describe the file.
				for at := 0; at < len(content)*3/4; at += 256 {
					content[at]++
				}
				testenv.Must(t, os.WriteFile(path, content, 0o600))
			}
		},
		"store's manifest garbled": func(t *testing.T, node *testenv.Node) {
			for _, path := range storeFiles(t, node, "MANIFEST-*") {
				testenv.Must(t, os.WriteFile(path, bytes.Repeat([]byte("x"), 500), 0o600))
			}
		},
	} {
		s.step(t, name, func(t *testing.T) {
			node := s.follower(t)
			node.Terminate()
			damage(t, node)
			rejoined := s.logged(t, "has caught up and has a vote")
			testenv.Must(t, node.Start())
			s.db.Exec(t, "UPDATE products SET title = title || '.'")
			testenv.Eventually(t, func() error { return s.loggedAgain(t, "has caught up and has a vote", rejoined) })
			s.rewriteFrom(t, node)
		})
	}
	s.requireOneSlot(t)
}

// logIsTrimmed is nil once the log is down to its eight segments and the open one.
func logIsTrimmed(node *testenv.Node) error {
	segments, err := filepath.Glob(filepath.Join(node.DataDir, "raft-log", "*.wal"))
	if err == nil && len(segments) > 9 {
		err = fmt.Errorf("the log of %s has %d segments", node.Name, len(segments))
	}
	return err
}

func (s *shop) loggedAgain(t *testing.T, words string, before int) error {
	if s.logged(t, words) == before {
		return fmt.Errorf("no member has logged %q again", words)
	}
	return nil
}
