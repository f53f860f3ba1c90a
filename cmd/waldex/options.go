package main

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"waldex/internal/api"
	"waldex/internal/config"
)

// options are the flags that commands share.
type options struct {
	configFile  string
	dataDir     string
	server, tls string
	json        bool
	// file is kept because stdin can be read only once.
	file *config.Config
}

func (o *options) loadConfig() (_ *config.Config, err error) {
	if o.file == nil {
		o.file, err = config.Load(o.configFile, os.Stdin)
	}
	if errors.Is(err, config.ErrNotFound) {
		return nil, usageError{err}
	}
	return o.file, err
}

// withNode gives a command a node. With --server or --data-dir it reads no config
// file, so a broken one does not get in the way.
func (o *options) withNode(run func(context.Context, *api.Client, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if o.server != "" {
			client, err := o.remoteClient()
			if err != nil {
				return err
			}
			return run(cmd.Context(), client, args)
		}
		dataDir := o.dataDir
		if dataDir == "" {
			file, err := o.loadConfig()
			if errors.Is(err, config.ErrNotFound) {
				return usageError{errors.New(err.Error() + "\n    Or name the node's directory with --data-dir, or its address with --server.")}
			} else if err != nil {
				return err
			}
			dataDir, err = file.DataDir()
			if err != nil {
				return err
			}
		}
		return run(cmd.Context(), api.NewClient(dataDir), args)
	}
}

// reporting gives a command --json.
func (o *options) reporting(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&o.json, "json", false, "print JSON")
	return cmd
}

// report prints a result as JSON, or has printText print it.
func (o *options) report(result any, printText func()) error {
	if o.json {
		return printJSON(result)
	}
	printText()
	return nil
}

func yesFlag(cmd *cobra.Command, yes *bool) {
	cmd.Flags().BoolVarP(yes, "yes", "y", false, "go ahead without asking")
}

func noWaitFlag(cmd *cobra.Command, noWait *bool) {
	cmd.Flags().BoolVar(noWait, "no-wait", false, "return once the work has started")
}

// optional gives an argument that may be left out.
func optional(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
}
