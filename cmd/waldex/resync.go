package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"waldex/internal/api"
)

const adoptConsequence = "--adopt takes over the database, slot and aliases that the config names. Documents are replaced by what that database holds."

func (o *options) resyncCommand() *cobra.Command {
	var adopt, yes, noWait bool
	cmd := &cobra.Command{
		Use:   "resync [TABLE...]",
		Short: "Read tables from Postgres again and write what differs",
		Long:  "Reads the tables, or all of them, from Postgres again while changes keep\nflowing, and writes the documents that differ. It also starts a cluster again\nafter `waldex teardown`.",
		Example: `  waldex resync sellers
  waldex resync --adopt`,
		RunE: o.withNode(func(ctx context.Context, client *api.Client, tables []string) error {
			if adopt {
				if err := confirm(ctx, yes, adoptConsequence); err != nil {
					return err
				}
			}
			if _, err := api.Resync.Do(ctx, client, api.ResyncRequest{Tables: tables, Adopt: adopt}); err != nil {
				return err
			}
			if noWait {
				fmt.Println("The resync has started; `waldex status` shows its progress.")
				return nil
			}
			if err := awaitSearchable(ctx, client); err != nil {
				return stillRunning(err)
			}
			fmt.Println("The tables were read again, and what differed is searchable.")
			return nil
		}),
	}
	cmd.Flags().BoolVar(&adopt, "adopt", false, "accept a database, slot and aliases that this cluster did not start with")
	yesFlag(cmd, &yes)
	noWaitFlag(cmd, &noWait)
	return cmd
}
