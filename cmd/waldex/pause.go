package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"

	"github.com/spf13/cobra"

	"waldex/internal/admin"
	"waldex/internal/api"
)

func (o *options) pauseCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "pause [INDEX]",
		Short:   "Stop writing to one index or all",
		Long:    "Stops the writes to one index, or to all. The slot keeps moving, and the changes\nwait on waldex's disk until `waldex resume`.",
		Example: "  waldex pause products",
		Args:    cobra.MaximumNArgs(1),
		RunE:    o.switchWrites(api.Pause, "Paused"),
	}
}

func (o *options) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "resume [INDEX]",
		Short:   "Write again to an index that was paused, or to all",
		Example: "  waldex resume products",
		Args:    cobra.MaximumNArgs(1),
		RunE:    o.switchWrites(api.Resume, "Resumed"),
	}
}

func (o *options) switchWrites(call api.Operation, done string) func(*cobra.Command, []string) error {
	return o.withNode(func(ctx context.Context, client *api.Client, args []string) error {
		_, err := call.Do(ctx, client, admin.Operation{Request: rand.Text(), Index: optional(args)})
		if err == nil {
			fmt.Printf("%s %s.\n", done, cmp.Or(printable(optional(args)), "every index"))
		}
		return err
	})
}
