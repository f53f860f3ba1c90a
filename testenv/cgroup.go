package testenv

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
)

// A MemoryCap is a cgroup that limits a node's memory together with its page cache. It lies within this process's own
// cgroup, whose limits therefore still hold. [Shutdown] removes it.
type MemoryCap struct{ dir string }

// cgroups holds the directory of each MemoryCap.
var cgroups sync.Map

// NewMemoryCap needs root, and version 1 of the memory controller: version 2 allows no limit beneath a cgroup that has
// processes of its own.
func NewMemoryCap(bytes int64) (*MemoryCap, error) {
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	_, own, found := strings.Cut(string(memberships), ":memory:")
	if !found {
		return nil, errors.New("cap a node's memory: this machine lacks the memory controller of cgroups version 1")
	}
	own, _, _ = strings.Cut(own, "\n")
	c := &MemoryCap{dir: filepath.Join("/sys/fs/cgroup/memory", own, UniqueName("waldex"))}
	if err := os.Mkdir(c.dir, 0o755); err != nil {
		return nil, fmt.Errorf("cap a node's memory: %w", err)
	}
	cgroups.Store(c.dir, nil)
	return c, errors.Join(c.set("memory.limit_in_bytes", bytes), c.set("memory.swappiness", 0))
}

func (c *MemoryCap) set(name string, value int64) error {
	return os.WriteFile(filepath.Join(c.dir, name), strconv.AppendInt(nil, value, 10), 0)
}

// Start starts a node under the cap. The commands that ask it stay outside.
func (c *MemoryCap) Start(n *Node) error {
	defer func(prefix []string) { n.Prefix = prefix }(n.Prefix)
	n.Prefix = append([]string{"sh", "-c", `echo $$ > "$0" && exec "$@"`, filepath.Join(c.dir, "cgroup.procs")}, n.Prefix...)
	return n.Start()
}

// Peak is the most that was in use under the cap.
func (c *MemoryCap) Peak() (int64, error) {
	text, err := os.ReadFile(filepath.Join(c.dir, "memory.max_usage_in_bytes"))
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
}

// removeCgroups must follow the end of their processes.
func removeCgroups() {
	for dir := range cgroups.Range {
		if err := os.Remove(dir.(string)); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
		cgroups.Delete(dir)
	}
}
