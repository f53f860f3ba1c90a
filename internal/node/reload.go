package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"waldex/internal/api"
	"waldex/internal/model"
)

const codeReloadRefused = "reload_refused"

// reloadOn reloads at each signal, until ctx ends.
func (n *Node) reloadOn(ctx context.Context, signals <-chan os.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
			_, _ = n.reload(ctx, api.ReloadRequest{}) // The log and the status have the outcome.
		}
	}
}

// reload reads the file again, and takes all of it or nothing.
func (n *Node) reload(ctx context.Context, request api.ReloadRequest) (api.ReloadReply, error) {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	before := os.Environ()
	if request.Environment != nil {
		setEnvironment(request.Environment)
	}
	next, err := n.readAgain(ctx)
	if err != nil {
		setEnvironment(before)
		if ctx.Err() != nil {
			return api.ReloadReply{}, ctx.Err()
		}
		refusal := &model.Problem{
			Code: codeReloadRefused, Message: "the last reload changed nothing: " + err.Error(),
			Fix: "Correct that and reload again. Until then the member works with the settings that it had, which a restart would lose.",
		}
		n.refusedReload.Store(refusal)
		n.logger.Error(refusal.Message, "code", refusal.Code, "fix", refusal.Fix)
		return api.ReloadReply{}, classify(fmt.Errorf("%w\n    Nothing was changed", err))
	}
	last := n.setup.Swap(next)
	n.leader.Replace(next.leading)
	last.close()
	n.refusedReload.Store(nil)

	var reply api.ReloadReply
	if next.self != last.self || !reflect.DeepEqual(next.cluster, last.cluster) {
		reply.Notes = []string{"The changes under node and cluster take effect at the next restart."}
		n.logger.Warn(reply.Notes[0])
	}
	n.logger.Info("reloaded", "file", next.file.File)
	return reply, nil
}

func (n *Node) readAgain(ctx context.Context) (*setup, error) {
	last := n.setup.Load()
	file, err := last.file.Again()
	if err != nil {
		return nil, err
	}
	next, err := n.newSetup(file)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(tryOut(ctx, n.store.State(), last, next), ctx.Err()); err != nil {
		next.close()
		return nil, err
	}
	return next, nil
}

// setEnvironment changes the process's own, since the libraries of Postgres and AWS read
// theirs from there. What systemd told this process about itself stays.
func setEnvironment(entries []string) {
	own := func(name string) bool { return name == "NOTIFY_SOCKET" || strings.HasPrefix(name, "WATCHDOG_") }
	var names []string
	for _, entry := range entries {
		if name, value, _ := strings.Cut(entry, "="); !own(name) {
			names = append(names, name)
			_ = os.Setenv(name, value) // It fails only for what no environment can hold.
		}
	}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); !own(name) && !slices.Contains(names, name) {
			_ = os.Unsetenv(name)
		}
	}
}
