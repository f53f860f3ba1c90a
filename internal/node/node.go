package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"waldex/internal/api"
	"waldex/internal/config"
	"waldex/internal/leader"
	"waldex/internal/metrics"
	"waldex/internal/model"
	"waldex/raftstate"
	"waldex/raftstate/consensus"
)

// Version is the program's.
const Version = "0.2.0"

// Node is one member.
type Node struct {
	name         string
	logger       *slog.Logger
	raft         *consensus.Node
	leader       *leader.Leader
	store        *raftstate.Store
	meters       *metrics.Meters
	socket, port net.Listener
	leaderSeen   atomic.Pointer[time.Time]
	flags        config.Node
	setup        atomic.Pointer[setup]
	// reloading is held during a reload, and refusedReload is why the last one changed nothing.
	reloading     sync.Mutex
	refusedReload atomic.Pointer[model.Problem]
	// closers undo what Open did, last first.
	closers []func()
}

// Open locks the data directory and opens the socket and the ports. What flags
// has is taken in place of the file's values.
func Open(file *config.Config, flags config.Node, logger *slog.Logger) (*Node, error) {
	n := &Node{flags: flags, logger: logger, store: raftstate.New(logger), meters: metrics.New()}
	n.leaderSeen.Store(new(time.Now()))
	if err := n.open(file, flags); err != nil {
		n.close()
		return nil, err
	}
	return n, nil
}

func (n *Node) open(file *config.Config, flags config.Node) error {
	self, err := Self(file, flags)
	if err != nil {
		return err
	}
	member, err := memberConfig(file, self, n.store, n.logger)
	if err != nil {
		return err
	}
	first, err := n.newSetup(file)
	if err != nil {
		return err
	}
	n.setup.Store(first)
	n.closers = append(n.closers, func() { n.setup.Load().close() })
	n.name, n.leader = self.Name, leader.New(first.leading)

	// The lock comes before the socket, which would displace a running node's.
	n.raft, err = consensus.Open(member)
	if err != nil {
		if problem, ok := errors.AsType[*model.Problem](err); ok && problem.Code == "not_listed" {
			return configError(file, err)
		}
		return err
	}
	n.closers = append(n.closers, n.raft.Close)
	n.port, err = api.ListenHTTP(self.HTTP)
	if err != nil {
		return err
	}
	n.closers = append(n.closers, func() { _ = n.port.Close() })
	n.socket, err = api.Listen(self.DataDir)
	if err != nil {
		return err
	}
	n.logger.Info("started", "version", Version, "node", self.Name, "data_dir", self.DataDir, "http", n.port.Addr().String())
	return nil
}

func memberConfig(file *config.Config, self config.Node, store *raftstate.Store, logger *slog.Logger) (consensus.Config, error) {
	cluster, err := file.Cluster()
	return consensus.Config{
		Name: self.Name, DataDir: self.DataDir, Members: cluster.Members, TLSDir: cluster.TLS,
		Version: Version, Format: raftstate.Format, Machine: store, Logger: logger,
	}, err
}

func (n *Node) close() {
	for _, undo := range slices.Backward(n.closers) {
		undo()
	}
}

// Run works until ctx ends, and then hands over and returns nil, or until a
// failure that needs an operator. It reloads at each of the hangups, and closes the node.
func (n *Node) Run(ctx context.Context, hangups <-chan os.Signal) error {
	defer n.close()
	running, stop := context.WithCancel(ctx)
	defer stop()
	var once sync.Once
	var failure error
	stopOn := func(err error) {
		if err != nil {
			once.Do(func() { failure = err })
			stop()
		}
	}

	// Calls are answered while the node hands over, so this outlasts ctx.
	answering, stopAnswering := context.WithCancel(context.WithoutCancel(ctx))
	var servers sync.WaitGroup
	serve := func(listener net.Listener, handler http.Handler) {
		servers.Go(func() { stopOn(api.Serve(answering, listener, handler, n.logger)) })
	}
	server := n.newServer()
	serve(n.socket, server.ForSocket())
	serve(n.raft.Operators(), server.ForSocket())
	serve(n.raft.Commands(), server.ForMembers())
	serve(n.port, server.ForHTTP())
	servers.Go(func() { n.notifySystemd(running) })
	servers.Go(func() { n.reloadOn(running, hangups) })

	stopOn(n.raft.Run(running, func(ctx context.Context, term *consensus.Term) {
		stopOn(n.leader.Run(ctx, leader.Term{Raft: term, Cluster: term.Cluster, Number: term.Number, Recovered: term.Recovered, Settle: term.Settle}))
	}))
	stop()
	stopAnswering()
	servers.Wait()
	return failure
}

// Recover makes the stopped member in this data directory a cluster of one.
func Recover(ctx context.Context, file *config.Config, self config.Node, logger *slog.Logger) error {
	member, err := memberConfig(file, self, raftstate.New(logger), logger)
	if err != nil {
		return err
	}
	if info, err := os.Stat(self.DataDir); err == nil {
		if owner := info.Sys().(*syscall.Stat_t).Uid; int(owner) != os.Geteuid() {
			return fmt.Errorf("%s belongs to another user, who could not read the files that this command writes\n"+
				"    Run it as that user: sudo -u '#%d' waldex member recover", self.DataDir, owner)
		}
	}
	return consensus.Recover(ctx, member)
}
