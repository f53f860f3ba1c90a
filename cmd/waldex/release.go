package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"waldex/internal/api"
	"waldex/internal/plan"
)

func (o *options) releaseCommand() *cobra.Command {
	var period time.Duration
	cmd := &cobra.Command{
		Use:   "release DATABASE",
		Short: "Let go of a tenant's database, to drop, rename or clone it",
		Long: "Ends waldex's sessions in a tenant's database and stays out of it for a while,\n" +
			"so that Postgres lets you drop, rename or clone it. If it is still there\n" +
			"afterwards, waldex goes on where it was. No change is lost.",
		Example: `  waldex release org_acme           # then drop, rename or clone it
  waldex release org_acme --for 0   # go on now`,
		Args: cobra.ExactArgs(1),
		RunE: o.withNode(func(ctx context.Context, client *api.Client, args []string) error {
			if _, err := api.Release.Do(ctx, client, api.ReleaseRequest{Database: args[0], For: period}); err != nil {
				return err
			}
			if period == 0 {
				fmt.Printf("Following %s again.\n", plan.Show(args[0]))
			} else {
				fmt.Printf("Let go of %s for %v.\n", plan.Show(args[0]), period)
			}
			return nil
		}),
	}
	cmd.Flags().DurationVar(&period, "for", time.Minute, "stay out for this `DURATION`, at most 1h")
	return cmd
}
