package consensus

import (
	"context"
	"errors"
	"log/slog"
	"net"

	"waldex/internal/model"
)

var (
	// ErrDamaged is wrapped by errors that mean a member's files are corrupt, so
	// that it has to be restored from the others.
	ErrDamaged = errors.New("damaged data")
	// errNoLeader means that this member knows of no leader.
	errNoLeader = errors.New("the cluster has no leader")
)

// Machine is the replicated state. Its writes are not durable until Flush:
// after a crash it opens at some earlier applied index, and the log is replayed.
//
// Only Checkpoint is called beside another method. A follower's Machine is
// closed and opened again whenever it receives a checkpoint.
type Machine interface {
	// Open wraps ErrDamaged if the files are corrupt. Any other error stops the
	// node and leaves the files alone.
	Open(dir string) error
	// Applied returns the index of the last entry that the Machine holds whole.
	Applied() uint64
	// Format returns the version of what the Machine holds. It rises with an entry.
	Format() model.Format
	// Apply applies a committed entry. Indexes rise, with gaps. The refusal goes
	// to the proposer. The failure stops the node or, if it wraps ErrDamaged, has
	// it restored from the others.
	Apply(index uint64, entry []byte) (refusal, failure error)
	// Flush makes all that was applied durable.
	Flush() error
	// Checkpoint creates dir, a consistent flat directory that Open accepts.
	Checkpoint(dir string) (applied uint64, err error)
	// Failed delivers failures that were found outside Apply.
	Failed() <-chan error
	// Close closes the files. Open may be called again after it.
	Close() error
}

// Config describes one member.
type Config struct {
	Name    string
	DataDir string
	// Members maps names, this member's among them, to host:port. Without any, the
	// node is a cluster of one and opens no port.
	Members map[string]string
	// TLSDir is as certs.Write leaves it. Without it, members speak plain TCP.
	TLSDir string
	// Version is the program's, shown to other members.
	Version string
	// Format is the newest version of the entries and the store that it reads.
	Format  model.Format
	Machine Machine
	Logger  *slog.Logger

	// keepBytes is how much log is kept behind the last entry.
	keepBytes int64
	// connect opens a TCP connection.
	connect func(ctx context.Context, network, address string) (net.Conn, error)
}

func (c Config) withDefaults() Config {
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	if c.keepBytes == 0 {
		c.keepBytes = 64 << 20
	}
	if c.connect == nil {
		c.connect = connector(memberDialer)
	}
	return c
}
