package node

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"waldex/internal/model"
	"waldex/internal/tick"
)

// summaryInterval is the time between two updates of what `systemctl status` shows.
const summaryInterval = 5 * time.Second

// notifySystemd says that the node is ready, keeps the watchdog and the status
// line up to date until ctx ends, and then says that the node is stopping. Without a
// service manager it returns at once.
func (n *Node) notifySystemd(ctx context.Context) {
	if !n.notify(daemon.SdNotifyReady) {
		return
	}
	// The two are apart, so that waiting for a member's answer delays no ping.
	var loops sync.WaitGroup
	if limit, err := daemon.SdWatchdogEnabled(false); err != nil {
		n.logger.Warn("cannot read the watchdog's settings", "error", err)
	} else if limit > 0 {
		loops.Go(func() { every(ctx, limit/3, n.pingWatchdog) })
	}
	loops.Go(func() {
		every(ctx, summaryInterval, func() { n.notify("STATUS=" + n.summary(n.status(ctx))) })
	})
	loops.Wait()
	n.notify(daemon.SdNotifyStopping + "\nSTATUS=stopping")
}

// pingWatchdog looks only at what a restart can fix: not a lost quorum, nor a server that is down.
func (n *Node) pingWatchdog() {
	if n.raft.Alive() {
		n.notify(daemon.SdNotifyWatchdog)
	} else {
		n.logger.Error("raft is stuck, perhaps on the disk; systemd will restart this node if it stays so")
	}
}

func (n *Node) notify(state string) bool {
	sent, err := daemon.SdNotify(false, state)
	if err != nil {
		n.logger.Warn("cannot notify systemd", "error", err)
	}
	return sent
}

// summary has no text of a user's, since a line break would start an assignment.
func (n *Node) summary(status model.Status) string {
	if status.Leader != "" && status.Leader != n.name {
		return "following the leader; see waldex status"
	}
	text := string(status.Health)
	if len(status.Problems) > 0 {
		var codes []string
		for _, problem := range status.Problems {
			codes = append(codes, problem.Code)
		}
		text += fmt.Sprintf(" (%s)", strings.Join(slices.Compact(codes), ", "))
	}
	if status.Leader == n.name {
		text += ", leading"
	}
	return text
}

func every(ctx context.Context, interval time.Duration, do func()) {
	for ctx.Err() == nil {
		do()
		select {
		case <-ctx.Done():
		case <-time.After(tick.Next(interval)):
		}
	}
}
