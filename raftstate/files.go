package raftstate

import (
	"log/slog"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// NewOn is New for a store on another file system than the machine's, such as one in memory.
func NewOn(files vfs.FS, logger *slog.Logger) *Store {
	s := New(logger)
	s.fs = files
	return s
}
