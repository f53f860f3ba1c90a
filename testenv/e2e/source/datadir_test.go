package source

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"waldex/testenv"
)

func TestANodeStopsWithoutItsDataDirectory(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, testenv.Database(t))
	l.start(t)
	aside := filepath.Join(t.TempDir(), "aside")
	stops := 0
	requireStop := func(anyOf ...string) {
		t.Helper()
		if code := l.AwaitExit(); code != 1 {
			t.Fatalf("the node exited with %d", code)
		}
		stops++
		lines := strings.Split(l.Log(t), " was deleted, moved or replaced")
		if len(lines) != stops+1 || !slices.ContainsFunc(anyOf, func(lost string) bool { return strings.HasSuffix(lines[stops-1], lost) }) {
			t.Fatalf("the log does not say that it lost one of %q", anyOf)
		}
	}

	for _, part := range []struct{ path, name string }{{"", "the data directory"}, {"raft-log", "the raft log in"}} {
		path := filepath.Join(l.DataDir, part.path)
		testenv.Must(t, errors.Join(os.Rename(path, aside), os.Mkdir(path, 0o700)))
		requireStop(part.name + " " + l.DataDir)
		testenv.Must(t, errors.Join(os.Remove(path), os.Rename(aside, path))) // which fails if the node wrote there
		l.start(t)
	}

	keepWriting(t, l.db)
	testenv.Eventually(t, func() error { return os.RemoveAll(l.DataDir) })
	// The node may look when only some of it has gone.
	requireStop("the data directory "+l.DataDir, "the raft log in "+l.DataDir, "the store in "+l.DataDir, filepath.Join(l.DataDir, "member.json"))
}
