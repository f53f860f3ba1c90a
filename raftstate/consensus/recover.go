package consensus

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/hashicorp/raft"

	"waldex/internal/model"
)

// recoveryTermLeap puts a recovered cluster's terms above those of the old
// members. With pre-votes, a term rises only by an election that can be won.
const recoveryTermLeap = 100_000

// recoveryPolls is how often a silent member is asked before it counts as lost.
const recoveryPolls = 6

// currentTermKey is where raft keeps the term in its stable store. It has no call that raises it.
var currentTermKey = []byte("CurrentTerm")

// Recover makes a stopped member a cluster of one, with the data and the cluster
// id that it has. It takes the Config that Open would, and refuses while the
// listed members have a leader.
//
// Entries that only the lost members held are gone. A former member that comes
// back sets its files aside, and waits to be added again.
func Recover(ctx context.Context, cfg Config) error {
	if _, err := os.Stat(cfg.DataDir); err != nil {
		return refuseRecovery("%v", err)
	}
	n, err := newNode(cfg)
	if err != nil {
		return err
	}
	defer n.Close()
	if leader, found := n.seekLeader(ctx); found {
		return &model.Problem{
			Code:    "recover_refused",
			Message: fmt.Sprintf("the cluster needs no recovery: member %s leads it", leader.Name),
			Fix:     "start this member, and it rejoins by itself",
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	r, err := openReplica(n)
	if errors.Is(err, ErrDamaged) {
		return refuseRecovery("%v", err)
	} else if err == nil {
		err = errors.Join(r.removeOthers(), r.close())
	}
	return explainFullDisk(cfg.DataDir, err)
}

func refuseRecovery(format string, args ...any) error {
	return &model.Problem{
		Code:    "recover_refused",
		Message: "this member has no data to recover the cluster from: " + fmt.Sprintf(format, args...),
		Fix:     "check --data-dir, or run `waldex member recover` on a member whose data is whole",
	}
}

// removeOthers can be repeated if it is interrupted.
func (r *replica) removeOthers() error {
	dir, applied := r.node.dir, r.store.durable.Load()
	_, last := r.log.files.bounds()
	last = max(last, r.markers.latest().Index)
	if max(last, applied) <= 1 {
		return refuseRecovery("%s is empty", dir.root)
	}
	term, err := r.log.GetUint64(currentTermKey)
	if err != nil {
		return err
	}
	term += recoveryTermLeap

	// The epoch comes first: it keeps the old members from seeing what follows.
	if err := dir.update(func(id *identity) { id.Epoch = max(id.Epoch+1, time.Now().UnixNano()) }); err != nil {
		return err
	}
	if err := r.log.files.SetUint64(currentTermKey, term); err != nil {
		return err
	}
	alone := servers{voter(dir.identity().ID, r.node.address())}
	if applied > last {
		// The store came from a checkpoint that the log has not reached.
		return r.markers.save(marker{Index: applied + 1, Term: term, Servers: alone, ServersIndex: applied + 1, Applied: applied, Received: true})
	}
	return r.log.StoreLog(&raft.Log{Index: last + 1, Term: term, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(raft.Configuration{Servers: alone})})
}

// seekLeader asks again while any member is silent, so that a busy leader does not pass for a lost one.
func (n *Node) seekLeader(ctx context.Context) (leader peer, found bool) {
	for range recoveryPolls {
		began := time.Now()
		if leader, found = n.poll(ctx, 0).leader(); found || time.Since(began) < pollTimeout {
			break
		}
	}
	return leader, found
}
