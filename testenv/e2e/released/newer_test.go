package released

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"waldex/raftstate"
	"waldex/testenv"
)

// fingerprints gives the mode, time and checksum of all that is in dir.
func fingerprints(t *testing.T, dir string) map[string]string {
	found := map[string]string{}
	testenv.Must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		var content []byte
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(path)
		}
		found[path] = fmt.Sprintf("%v %v %x", info.Mode(), info.ModTime(), sha256.Sum256(content))
		return err
	}))
	return found
}

// All that a later release must keep is the key "format" in member.json. Any other file may look damaged to this one.
func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	const newer = raftstate.Format + 1
	member := fmt.Sprintf(`{"name": "a", "id": "a.1", "joined": true, "format": %d}`, newer)
	for name, files := range map[string]map[string]string{
		"same files":   {"member.json": member},
		"store":        {"member.json": member, "store/marker.format-version.999999.999": ""},
		"log":          {"member.json": member, "raft-log/wal-meta.db": "another log"},
		"snapshot":     {"member.json": member, "snapshot.json": "[]", "store.next/rows": "", "transfer/part": ""},
		"other types":  {"member.json": fmt.Sprintf(`{"name": "a", "id": {"life": 1}, "format": %d}`, newer)},
		"other fields": {"member.json": fmt.Sprintf(`{"member": "a", "format": %d}`, newer), "rows.db": ""},
	} {
		t.Run(name, func(t *testing.T) {
			node := releaseOf(raftstate.Format).restoreNode(t, "postgres://"+testenv.FreeAddress(t)+"/library", "http://"+testenv.FreeAddress(t))
			for name, content := range files {
				path := filepath.Join(node.DataDir, name)
				testenv.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
				testenv.Must(t, os.WriteFile(path, []byte(content), 0o600))
			}
			before := fingerprints(t, node.DataDir)
			for _, call := range [][]string{{"run", "--http", node.HTTP}, {"member", "recover", "--yes"}} {
				result := node.CLI(append(call, "--node", node.Name)...)
				if result.ExitCode != 1 || !strings.Contains(result.Stderr, fmt.Sprintf("has format %d", newer)) {
					t.Errorf("%s gave %+v", call[0], result)
				}
				if after := fingerprints(t, node.DataDir); !maps.Equal(before, after) {
					t.Fatalf("%s changed the directory from\n%v\nto\n%v", call[0], before, after)
				}
			}
		})
	}
}
