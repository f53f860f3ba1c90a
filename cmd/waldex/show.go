package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"waldex/internal/api"
	"waldex/internal/config"
)

func (o *options) showCommand() *cobra.Command {
	var previous bool
	cmd := o.reporting(&cobra.Command{
		Use:   "show [INDEX]",
		Short: "Print the definitions that the cluster runs",
		Long:  "Prints the applied definitions as a config's indexes. `waldex plan` and\n`waldex apply` take that as it is.",
		Example: `  waldex show > applied.yaml
  waldex show products --previous`,
		Args: cobra.MaximumNArgs(1),
		RunE: o.withNode(func(ctx context.Context, client *api.Client, args []string) error {
			shown, err := api.Show.Do(ctx, client, api.ShowRequest{Index: optional(args), Previous: previous})
			if err != nil {
				return err
			}
			for _, note := range shown.Notes {
				fmt.Fprint(os.Stderr, wrapped("", note))
			}
			file := struct {
				Indexes json.RawMessage `json:"indexes"`
			}{shown.Indexes}
			return o.report(file, func() { fmt.Print(shown.YAML) })
		}),
	})
	cmd.Flags().BoolVar(&previous, "previous", false, "print what a rollback would bring back")
	return cmd
}

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the config's JSON Schema, for editors",
		Example: "  waldex schema > waldex.schema.json",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return printJSON(config.Schema()) },
	}
}
