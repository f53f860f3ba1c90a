package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"waldex/internal/api"
)

func (o *options) reloadCommand() *cobra.Command {
	var environment bool
	cmd := &cobra.Command{
		Use:   "reload",
		Short: "Have this member read its addresses and credentials again",
		Long:  "Does what SIGHUP does, and says how it went. The member takes its file's sources,\ntargets and embedders, with no election. A bad file changes nothing.",
		Example: `  waldex reload
  waldex reload --env   # as systemctl reload does`,
		Args: cobra.NoArgs,
		RunE: o.withNode(func(ctx context.Context, client *api.Client, _ []string) error {
			var request api.ReloadRequest
			if environment {
				request.Environment = os.Environ()
			}
			reply, err := api.Reload.Do(ctx, client, request)
			if err != nil {
				return err
			}
			fmt.Println("Reloaded.")
			for _, note := range reply.Notes {
				fmt.Print(wrapped("", note))
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&environment, "env", false, "give the node this command's environment in place of its own")
	return cmd
}
