package consensus

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/hashicorp/raft-wal/metadb"

	"waldex/internal/model"
	"waldex/internal/tick"
)

// heldFiles notices that a data directory was deleted or replaced. Writes to open
// files go on succeeding then, and would be acknowledged although no restart finds them.
type heldFiles struct {
	dir *dataDir
	// log is kept open so that no other file can get its inode.
	log *os.File
}

func (d *dataDir) holdFiles() (*heldFiles, error) {
	log, err := os.Open(d.path(logDir, metadb.FileName))
	if err != nil {
		return nil, fmt.Errorf("open the raft log: %w", err)
	}
	return &heldFiles{dir: d, log: log}, nil
}

func (h *heldFiles) close() { _ = h.log.Close() }

// awaitLoss gives nil once ctx has ended.
func (h *heldFiles) awaitLoss(ctx context.Context) error {
	for sleep(ctx, tick.Next(time.Second)) {
		if err := h.check(); err != nil {
			return err
		}
	}
	return nil
}

func (h *heldFiles) check() error {
	d := h.dir
	var lost string
	switch {
	case displaced(d.lock):
		lost = "the data directory " + d.root
	case displaced(h.log):
		lost = "the raft log in " + d.root
	case !d.has(identityFile):
		lost = d.path(identityFile)
	case !d.has(storeDir) && !d.has(nextStoreDir) && !d.has(storeDir): // An install renames the second to the first.
		lost = "the store in " + d.root
	default:
		return nil
	}
	return &model.Problem{
		Code:    "data_dir_lost",
		Message: lost + " was deleted, moved or replaced while this node ran, so nothing that it stores would outlast a restart",
		Fix: "find what did that, and start the node again: a member of a cluster gets its data from the others, " +
			"and a single node that has lost its data needs `waldex resync --adopt`",
	}
}

// displaced reports whether an open file's name has stopped leading to it.
func displaced(file *os.File) bool {
	named, err := os.Stat(file.Name())
	if err != nil {
		return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ESTALE)
	}
	held, err := file.Stat()
	return err == nil && !os.SameFile(held, named)
}
