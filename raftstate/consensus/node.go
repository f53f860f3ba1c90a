package consensus

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/raft-wal/metadb"

	"waldex/internal/certs"
	"waldex/internal/model"
)

// state is where a member stands, as it tells the others.
type state string

const (
	// stateStarting is also the state of a member that is stopping.
	stateStarting state = "starting"
	// stateEmpty waits to found a cluster, or to be called into one.
	stateEmpty state = "empty"
	// stateMember runs raft.
	stateMember state = "member"
	// stateUnusable has files that must be replaced from the others.
	stateUnusable state = "unusable"
)

// Node is one member of a cluster. Its methods are safe for concurrent use.
type Node struct {
	cfg         Config
	dir         *dataDir
	credentials *certs.Credentials
	// listener is nil without Config.Members.
	listener    net.Listener
	commands    *connQueue
	operators   *connQueue
	invitations chan memberInfo

	// polling makes callers that come together share one poll.
	polling chan struct{}

	mu      sync.Mutex
	replica *replica
	state   state
	// unusable is why the member is in stateUnusable.
	unusable error
	polled   poll
	warned   map[string]time.Time
}

// Open locks the data directory and opens the member port. It waits for no other
// member, and leaves the Machine to Run.
func Open(cfg Config) (*Node, error) {
	n, err := newNode(cfg)
	if err != nil {
		return nil, err
	}
	if len(cfg.Members) > 0 {
		n.listener, err = listen(n.address(), n.credentials != nil)
		if err != nil {
			n.Close()
			return nil, err
		}
		go n.acceptAll()
	}
	return n, nil
}

func newNode(cfg Config) (n *Node, err error) {
	n = &Node{
		cfg: cfg.withDefaults(), commands: newConnQueue(cfg.Name), operators: newConnQueue(cfg.Name), state: stateStarting,
		invitations: make(chan memberInfo, 1), polling: make(chan struct{}, 1), warned: map[string]time.Time{},
	}
	if _, listed := cfg.Members[cfg.Name]; !listed && len(cfg.Members) > 0 {
		return nil, &model.Problem{
			Code:    "not_listed",
			Message: fmt.Sprintf("this node is named %q, and cluster.members has no such member", cfg.Name),
			Fix:     "set node.name or --node to one of the listed names, or list this node",
		}
	}
	if cfg.TLSDir != "" && len(cfg.Members) > 0 {
		n.credentials, err = certs.Load(cfg.TLSDir, cfg.Name)
		if err != nil {
			return nil, fmt.Errorf("cluster.tls: %w", err)
		}
	}
	n.dir, err = openDataDir(n.cfg)
	if err != nil {
		return nil, explainFullDisk(cfg.DataDir, err)
	}
	return n, nil
}

// Close gives up the port and the data directory. Run does so when it returns,
// so Close is needed only for a Node that is never run. It may be called twice.
func (n *Node) Close() {
	if n.listener != nil {
		_ = n.listener.Close()
	}
	_ = n.commands.Close()
	_ = n.operators.Close()
	n.dir.close()
}

// Run takes part in the cluster until ctx ends, when it hands leadership over,
// closes the Machine and returns nil, or until a failure that needs an operator.
//
// It calls lead once for each term that this member wins, when the Machine has
// all that earlier leaders committed. The context of lead ends with the term.
// The next call, and closing the Machine, wait for lead to return.
func (n *Node) Run(ctx context.Context, lead func(ctx context.Context, term *Term)) error {
	defer n.Close()
	for ctx.Err() == nil {
		err := n.runReplica(ctx, lead)
		if errors.Is(err, ErrDamaged) || errors.Is(err, errSuperseded) {
			err = n.startOver(ctx, err)
		}
		if err != nil && !errors.Is(err, errReopen) {
			return explainFullDisk(n.dir.root, err)
		}
	}
	return nil
}

func (n *Node) runReplica(ctx context.Context, lead func(context.Context, *Term)) error {
	r, err := openReplica(n)
	if err != nil {
		return err
	}
	// The log is kept open so that no other file can get its inode.
	log, err := os.Open(n.dir.path(logDir, metadb.FileName))
	if err != nil {
		return errors.Join(fmt.Errorf("open the raft log: %w", err), r.close())
	}
	defer func() { _ = log.Close() }()
	go r.watchFiles(log)

	if !n.dir.identity().Joined {
		err = r.findCluster(ctx)
	}
	if err == nil && ctx.Err() == nil {
		err = r.run(ctx, lead)
	}
	// Any other failure may follow from this. Starting over, or closing the store, would
	// write into a directory that may be another's by now.
	if lost := n.dir.checkFiles(log); lost != nil {
		r.cancel()
		return lost
	}
	if closing := r.close(); err == nil {
		err = closing
	}
	return err
}

func (n *Node) address() string { return n.cfg.Members[n.cfg.Name] }

func (n *Node) enter(r *replica, next state, unusable error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.replica, n.state, n.unusable = r, next, unusable
}

// current returns a replica only in stateMember.
func (n *Node) current() (r *replica, now state, unusable error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.replica, n.state, n.unusable
}

// warnRarely logs each message at most twice a minute.
func (n *Node) warnRarely(message string, args ...any) {
	n.mu.Lock()
	due := time.Since(n.warned[message]) > 30*time.Second
	if due {
		n.warned[message] = time.Now()
	}
	n.mu.Unlock()
	if due {
		n.cfg.Logger.Warn(message, args...)
	}
}
