package consensus

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	wal "github.com/hashicorp/raft-wal"
	"github.com/hashicorp/raft-wal/metadb"
	"github.com/hashicorp/raft-wal/types"

	"waldex/testenv"
)

// These tests hold what the libraries do without promising it. Read them before an upgrade.

// plainRaft starts the only voter of a cluster, which by itself would campaign in an hour.
func plainRaft(t *testing.T, term uint64) *raft.Raft {
	store, snapshots := raft.NewInmemStore(), raft.NewInmemSnapshotStore()
	address, transport := raft.NewInmemTransport("")
	cfg := raft.DefaultConfig()
	cfg.LocalID, cfg.Logger, cfg.HeartbeatTimeout, cfg.ElectionTimeout = "a", hclog.NewNullLogger(), time.Hour, time.Hour
	testenv.Must(t, raft.BootstrapCluster(cfg, store, store, snapshots, transport, raft.Configuration{Servers: servers{{ID: "a", Address: address}}}))
	testenv.Must(t, store.SetUint64(currentTermKey, term))
	instance, err := raft.NewRaft(cfg, new(raft.MockFSM), store, store, snapshots, transport)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = instance.Shutdown().Error() })
	return instance
}

func TestRaftReadsItsTermWhereRecoverWritesIt(t *testing.T) {
	if term := plainRaft(t, 7).CurrentTerm(); term != 7 {
		t.Errorf("raft is in term %d", term)
	}
}

func TestRaftChecksItsLeaderWhenTheTimeoutIsLowered(t *testing.T) {
	instance := plainRaft(t, 1)
	settings := instance.ReloadableConfig()
	settings.HeartbeatTimeout--
	testenv.Must(t, instance.ReloadConfig(settings))
	testenv.Eventually(t, func() error {
		if state := instance.State(); state != raft.Leader {
			return fmt.Errorf("it is a %s", state)
		}
		return nil
	})
}

// noSecondSegment stands for a crash between filling the first segment and starting the next.
type noSecondSegment struct{ metadb.BoltMetaDB }

func (m *noSecondSegment) CommitState(state types.PersistentState) error {
	if len(state.Segments) > 1 {
		return errors.New("crashed")
	}
	return m.BoltMetaDB.CommitState(state)
}

func TestLogTakesEntriesAfterACrashBetweenTwoSegments(t *testing.T) {
	const segmentBytes = 4096
	entry := func(index uint64) []*raft.Log {
		return []*raft.Log{{Index: index, Term: 1, Data: make([]byte, segmentBytes/2)}}
	}
	dir := t.TempDir()
	crashing, err := wal.Open(dir, wal.WithMetaStore(new(noSecondSegment)), wal.WithSegmentSize(segmentBytes), wal.WithLogger(hclog.NewNullLogger()))
	testenv.Must(t, err)
	files := &logFiles{WAL: crashing}
	testenv.Must(t, errors.Join(files.write(entry(1)), files.write(entry(2))))
	if err := files.write(entry(3)); !errors.Is(err, wal.ErrSealed) {
		t.Fatalf("a write to the full segment gave %v", err)
	}
	testenv.Must(t, files.Close())

	files, err = openLogFiles(dir, segmentBytes, hclog.NewNullLogger())
	testenv.Must(t, err)
	defer files.Close()
	testenv.Must(t, files.write(entry(3)))
	for index := uint64(1); index <= 3; index++ {
		_, err := files.read(index)
		testenv.Must(t, err)
	}
}
