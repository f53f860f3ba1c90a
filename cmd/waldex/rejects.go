package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"waldex/internal/admin"
	"waldex/internal/api"
	"waldex/internal/model"
)

// maxRejectsListed bounds a reply, which the leader holds in memory.
const maxRejectsListed = 10000

func (o *options) rejectsCommand() *cobra.Command {
	return group(&cobra.Command{
		Use:   "rejects",
		Short: "List or retry documents that could not be built or written",
		Example: `  waldex rejects list products
  waldex rejects retry products`,
	}, o.rejectsListCommand(), o.rejectsRetryCommand())
}

func (o *options) rejectsListCommand() *cobra.Command {
	var limit int
	cmd := o.reporting(&cobra.Command{
		Use:     "list [INDEX]",
		Short:   "List rejected documents, with the reason",
		Example: "  waldex rejects list products --limit 20",
		Args:    cobra.MaximumNArgs(1),
		RunE: o.withNode(func(ctx context.Context, client *api.Client, args []string) error {
			if limit < 1 || limit > maxRejectsListed {
				return usageError{fmt.Errorf("--limit must be from 1 to %d", maxRejectsListed)}
			}
			reply, err := api.Rejects.Do(ctx, client, api.RejectsRequest{Index: optional(args), Limit: limit})
			if err != nil {
				return err
			}
			return o.report(reply, func() { printRejects(os.Stdout, reply.Indexes) })
		}),
	})
	cmd.Flags().IntVar(&limit, "limit", 100, "list at most this many for each index")
	return cmd
}

func printRejects(w io.Writer, indexes []admin.IndexRejects) {
	targets := targetsOf(indexes, func(index admin.IndexRejects) string { return index.Target })
	for i, index := range indexes {
		name := index.Name
		if on := model.OnTarget(index.Target, targets); on != "" {
			name = index.Generation + on
		} else if i > 0 && indexes[i-1].Name == name {
			name = index.Generation
		}
		fmt.Fprintf(w, "%s: %s\n", printable(name), plural(index.Total, "reject"))
		for _, reject := range index.Rejects {
			name := string(reject.ID)
			if name == "" {
				name = "(a row with no id)"
			}
			if reject.Routing != "" {
				name += " (routing " + reject.Routing + ")"
			}
			fmt.Fprint(w, "  ", printable(name), "\n", wrapped("    ", printable(reject.Reason)))
		}
		if more := index.Total - int64(len(index.Rejects)); more > 0 {
			fmt.Fprintf(w, "  and %s more; see --limit\n", formatCount(more))
		}
		for _, id := range index.SharedIDs {
			fmt.Fprint(w, "  ", printable(string(id)), "\n    is indexed, but several rows hold this id\n")
		}
	}
}

func (o *options) rejectsRetryCommand() *cobra.Command {
	var noWait bool
	cmd := o.reporting(&cobra.Command{
		Use:     "retry [INDEX]",
		Short:   "Build and write rejected documents again",
		Long:    "Builds and writes rejected documents again, as after a change to the index's\nsettings. Exits 1 if some are rejected again. A change to a document's rows\nretries it without this command.",
		Example: "  waldex rejects retry products",
		Args:    cobra.MaximumNArgs(1),
		RunE: o.withNode(func(ctx context.Context, client *api.Client, args []string) error {
			started, err := api.RetryRejects.Do(ctx, client, api.RetryRequest{Index: optional(args)})
			if err != nil {
				return err
			}
			if noWait {
				return o.report(started, func() { fmt.Printf("Retrying %s.\n", plural(started.Retried, "document")) })
			}
			if err := awaitSearchable(ctx, client); err != nil {
				return stillRunning(err)
			}
			left, err := api.Rejects.Do(ctx, client, api.RejectsRequest{Index: optional(args), Limit: 1})
			if err != nil {
				return err
			}
			result := struct {
				api.RetryReply
				Rejected int64 `json:"rejected"`
			}{RetryReply: started}
			for _, index := range left.Indexes {
				result.Rejected += index.Total
			}
			err = o.report(result, func() {
				fmt.Printf("Retried %s; %s still rejected.\n", plural(result.Retried, "document"), formatCount(result.Rejected))
			})
			if err == nil && result.Rejected > 0 {
				return errReported
			}
			return err
		}),
	})
	noWaitFlag(cmd, &noWait)
	return cmd
}

// stillRunning explains a Ctrl-C during work that the cluster does.
func stillRunning(err error) error {
	if errors.Is(err, context.Canceled) {
		return errors.New("stopped watching; the work goes on in the cluster, and `waldex status` shows it")
	}
	return err
}
