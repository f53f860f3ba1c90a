package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"waldex/internal/admin"
	"waldex/internal/api"
	"waldex/internal/model"
)

const (
	// restartTimeout is how long a wait outlives the local node, so that it
	// carries on if systemd or an upgrade restarts the node.
	restartTimeout = 15 * time.Second
	// startTimeout is how long a wait gives a node that was started just before it.
	startTimeout = 5 * time.Second
	restartPoll  = 200 * time.Millisecond
)

func (o *options) waitCommand() *cobra.Command {
	var lsn string
	var timeout time.Duration
	var scope admin.Scope
	cmd := &cobra.Command{
		Use:   "wait",
		Short: "Wait until committed changes are searchable",
		Long:  "Returns once all that was committed before the call is searchable or rejected.\nIt carries on across a change of leader, and fails at once where an operator is\nneeded.",
		Example: `  waldex wait --timeout 1m
  waldex wait --lsn 0/5A0C1F8
  waldex wait --index posts --tenant acme`,
		Args: cobra.NoArgs,
	}
	cmd.Flags().StringVar(&lsn, "lsn", "", "wait only for commits up to this `LSN`, as pg_current_wal_lsn() gives it")
	cmd.Flags().StringVar(&scope.Index, "index", "", "wait only for this `INDEX`")
	cmd.Flags().StringVar(&scope.Tenant, "tenant", "", "wait only for this `TENANT`")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "give up after this long, such as 30s (default: never)")
	cmd.RunE = o.withNode(func(ctx context.Context, client *api.Client, _ []string) (err error) {
		if cmd.Flags().Changed("index") && scope.Index == "" || cmd.Flags().Changed("tenant") && scope.Tenant == "" {
			return usageError{errors.New("the name of an index or a tenant cannot be empty")}
		}
		var position model.LSN
		if cmd.Flags().Changed("lsn") {
			position, err = model.ParseLSN(lsn)
			if err != nil {
				return usageError{fmt.Errorf("--lsn: %w", err)}
			}
		}
		if cmd.Flags().Changed("timeout") {
			if timeout <= 0 {
				return usageError{errors.New("--timeout must be above zero; leave it out to wait without a limit")}
			}
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		awaitNode(ctx, client)
		err = await(ctx, client, api.Wait, api.WaitRequest{LSN: position, Scope: scope})
		if api.KindOf(err) == api.TimedOut {
			return fmt.Errorf("timed out after %s: %w", timeout, err)
		}
		return err
	})
	return cmd
}

// awaitNode lets `waldex run & waldex wait` work. The next call reports a node that is still absent.
func awaitNode(ctx context.Context, client *api.Client) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for ctx.Err() == nil {
		if _, err := fetchStatus(ctx, client); api.KindOf(err) != api.Unreachable {
			return
		}
		time.Sleep(restartPoll)
	}
}

func awaitSearchable(ctx context.Context, client *api.Client) error {
	return await(ctx, client, api.Wait, api.WaitRequest{})
}

// await makes a call that waits, and shows the cluster's jobs meanwhile.
func await[Request any](ctx context.Context, client *api.Client, call api.Call[Request, api.None], request Request) error {
	_, err := awaitReply(ctx, client, call, request)
	return err
}

func awaitReply[Request, Reply any](ctx context.Context, client *api.Client, call api.Call[Request, Reply], request Request) (Reply, error) {
	defer showJobs(ctx, client)()
	var lost time.Time
	for {
		reply, err := call.Do(ctx, client, request)
		if kind := api.KindOf(err); kind == api.Interrupted {
			lost = time.Now()
		} else if kind != api.Unreachable || time.Since(lost) > restartTimeout {
			return reply, err
		}
		select {
		case <-ctx.Done():
			return reply, err
		case <-time.After(restartPoll):
		}
	}
}

func showJobs(ctx context.Context, client *api.Client) (stop func()) {
	// Without the deadline, stop does not have to sit out a status call's grace.
	return newProgress().follow(context.WithoutCancel(ctx), func(ctx context.Context) []model.Job {
		status, _ := fetchStatus(ctx, client) // The call that is being waited for reports failures.
		return status.Jobs
	})
}
