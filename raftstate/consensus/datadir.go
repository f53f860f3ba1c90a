package consensus

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/hashicorp/raft"

	"waldex/internal/model"
)

// What a data directory holds.
const (
	identityFile = "member.json"
	markerFile   = "snapshot.json"
	logDir       = "raft-log"
	storeDir     = "store"
	// nextStoreDir is a whole checkpoint that is about to replace the store.
	nextStoreDir = "store.next"
	// transferDir holds checkpoints on their way in or out.
	transferDir = "transfer"
	// asideDir holds the files that were last given up.
	asideDir = "set-aside"
)

// identity says whose data a directory holds.
type identity struct {
	Name    string        `json:"name"`
	Format  model.Format  `json:"format"`
	ID      raft.ServerID `json:"id"`
	Cluster string        `json:"cluster"`
	// Epoch is the time of the cluster's last Recover, in Unix nanoseconds.
	Epoch int64 `json:"epoch"`
	// Joined is set once the member holds more than the founding entry.
	Joined bool `json:"joined"`
	// Installed is the applied index of the last checkpoint received: up to there
	// the store may be ahead of the log.
	Installed uint64 `json:"installed"`
	// SettingAside makes a restart finish what setAside began.
	SettingAside bool `json:"setting_aside,omitempty"`
}

// dataDir is a data directory that this process has locked.
type dataDir struct {
	root string
	lock *os.File
	// damage is set while the identity file is lost or unreadable.
	damage error

	// writing orders updates, so that readers never wait for the disk.
	writing sync.Mutex
	mu      sync.Mutex
	current identity
}

func randomID() string { return strings.ToLower(rand.Text()[:8]) }

// Owner gives the name of the member whose data a directory holds, if it can be read.
func Owner(dataDir string) string {
	var found identity
	_ = readJSON(filepath.Join(dataDir, identityFile), &found) // Open judges a failure.
	return found.Name
}

func openDataDir(cfg Config) (*dataDir, error) {
	if err := os.MkdirAll(cfg.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("make the data directory: %w; set node.data_dir to a place that can be written, which under systemd is /var/lib/waldex", err)
	}
	lock, err := os.Open(cfg.DataDir)
	if err != nil {
		return nil, fmt.Errorf("open the data directory: %w", err)
	}
	d := &dataDir{root: cfg.DataDir, lock: lock}
	if err := d.claim(cfg); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *dataDir) claim(cfg Config) error {
	if err := syscall.Flock(int(d.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return &model.Problem{
			Code:    "data_dir_in_use",
			Message: fmt.Sprintf("the data directory %s is in use by another waldex process", d.root),
			Fix:     "stop that process, or give each node a directory of its own with --data-dir",
		}
	} else if err != nil {
		return fmt.Errorf("lock the data directory %s: %w", d.root, err)
	}

	if err := d.refuseNewerFormat(cfg.Format); err != nil {
		return err
	}
	var found identity
	err := readJSON(d.path(identityFile), &found)
	absent := errors.Is(err, fs.ErrNotExist)
	if absent {
		if err := d.refuseOthersFiles(); err != nil {
			return err
		}
	}
	switch {
	case absent && (d.has(logDir) || d.has(storeDir)), err == nil && found.ID == "":
		d.damage = fmt.Errorf("%w: %s is missing or incomplete", ErrDamaged, d.path(identityFile))
	case errors.Is(err, ErrDamaged):
		d.damage = err
	case absent:
	case err != nil:
		return err
	case found.Name != cfg.Name:
		return &model.Problem{
			Code:    "data_dir_of_other_member",
			Message: fmt.Sprintf("the data directory %s belongs to member %q, and this node is %q", d.root, found.Name, cfg.Name),
			Fix:     fmt.Sprintf("set node.name or --node to %q, or give this node a directory of its own with --data-dir", found.Name),
		}
	}
	if err := d.lock.Chmod(0o700); err != nil {
		return fmt.Errorf("make the data directory private; it must belong to the user that runs waldex: %w", err)
	}
	if absent || d.damage != nil {
		d.current = identity{Name: cfg.Name, Format: model.FirstFormat, ID: newID(cfg.Name)}
		if d.damage != nil {
			return nil //nolint:nilerr // The caller looks at damage, and sets the files aside first.
		}
		return writeJSON(d.path(identityFile), d.current)
	}
	d.current = found
	if found.SettingAside {
		return d.finishSettingAside()
	}
	return nil
}

// refuseNewerFormat comes before all else and reads one key, since a later release
// may change the rest, which would then look damaged. The key speaks for the log and
// the store too, which cannot be opened without writing.
func (d *dataDir) refuseNewerFormat(ours model.Format) error {
	var found struct {
		Format model.Format `json:"format"`
	}
	_ = readJSON(d.path(identityFile), &found) // claim reads the file again, and judges a failure.
	if found.Format <= ours {
		return nil
	}
	return &model.Problem{
		Code:    "format_mismatch",
		Message: fmt.Sprintf("the data directory %s has format %d, and this waldex reads up to format %d", d.root, found.Format, ours),
		Fix:     "run the newer waldex that wrote it; nothing was changed",
	}
}

// refuseOthersFiles keeps a mistaken path, such as /var/lib, from being made private.
func (d *dataDir) refuseOthersFiles() error {
	entries, err := os.ReadDir(d.root)
	if err != nil {
		return err
	}
	expected := []string{identityFile, markerFile, logDir, storeDir, nextStoreDir, transferDir, asideDir, "lost+found"}
	for _, entry := range entries {
		name := entry.Name()
		if !slices.Contains(expected, strings.TrimSuffix(name, ".tmp")) && name[0] != '.' && entry.Type() != fs.ModeSocket {
			return &model.Problem{
				Code:    "data_dir_not_empty",
				Message: fmt.Sprintf("%s is no waldex data directory, and holds other files, such as %q", d.root, name),
				Fix:     "name an empty or a new directory with node.data_dir or --data-dir; nothing was changed",
			}
		}
	}
	return nil
}

func (d *dataDir) close() { _ = d.lock.Close() }

func (d *dataDir) path(names ...string) string { return filepath.Join(d.root, filepath.Join(names...)) }

func (d *dataDir) has(names ...string) bool {
	_, err := os.Lstat(d.path(names...))
	return !errors.Is(err, fs.ErrNotExist)
}

func (d *dataDir) identity() identity {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.current
}

// update changes the identity durably. It writes nothing if nothing changes.
func (d *dataDir) update(change func(*identity)) error {
	d.writing.Lock()
	defer d.writing.Unlock()
	next := d.identity()
	change(&next)
	if next == d.identity() {
		return nil
	}
	if err := writeJSON(d.path(identityFile), next); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.current = next
	return nil
}

func (d *dataDir) markJoined() error { return d.update(func(id *identity) { id.Joined = true }) }

// setAside moves the log and the store out of the way, and leaves an empty
// member with a new raft id.
func (d *dataDir) setAside() error {
	if err := os.RemoveAll(d.path(asideDir)); err != nil {
		return err
	}
	if err := d.update(func(id *identity) { id.SettingAside = true }); err != nil {
		return err
	}
	d.damage = nil
	return d.finishSettingAside()
}

func (d *dataDir) finishSettingAside() error {
	if err := os.MkdirAll(d.path(asideDir), 0o700); err != nil {
		return err
	}
	for _, name := range []string{logDir, markerFile, storeDir, nextStoreDir} {
		if err := os.Rename(d.path(name), d.path(asideDir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := syncDir(d.root); err != nil {
		return err
	}
	return d.update(func(id *identity) { *id = identity{Name: id.Name, Format: id.Format, ID: newID(id.Name)} })
}

func (d *dataDir) freeBytes() uint64 {
	var stat syscall.Statfs_t
	if err := syscall.Fstatfs(int(d.lock.Fd()), &stat); err != nil {
		return 0
	}
	return stat.Bavail * uint64(stat.Bsize)
}
