package consensus

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"waldex/internal/model"
	"waldex/internal/tick"
)

// watchFiles notices that the data directory was deleted or replaced. Writes to open
// files go on succeeding then, and would be acknowledged although no restart finds them.
func (r *replica) watchFiles(log *os.File) {
	for sleep(r.ctx, tick.Next(time.Second)) {
		if err := r.node.dir.checkFiles(log); err != nil {
			r.fail(err)
		}
	}
}

func (d *dataDir) checkFiles(log *os.File) error {
	var lost string
	switch {
	case displaced(d.lock):
		lost = "the data directory " + d.root
	case displaced(log):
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
