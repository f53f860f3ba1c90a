package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"waldex/internal/api"
	"waldex/internal/plan"
)

const (
	exitNo    = 1
	exitUsage = 2
)

// usageError is a wrong call.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// errReported is a "no" that the command's output has already explained.
var errReported = errors.New("the answer is no")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(execute(ctx))
}

func execute(ctx context.Context) int {
	o := new(options)
	root := o.rootCommand()
	// Cobra has checked the command, its flags and its arguments by then.
	accepted := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := o.completeFlags(cmd)
		accepted = err == nil
		return err
	}

	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case !accepted:
		err = usageError{fmt.Errorf("%s\n    See `%s --help`", strings.TrimSpace(err.Error()), cmd.CommandPath())}
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		err = errors.New("interrupted")
	}
	if !errors.Is(err, errReported) {
		fmt.Fprint(os.Stderr, "waldex: ", indented("", strings.ReplaceAll(err.Error(), "\n\t", "\n    ")))
	}
	return exitCode(err)
}

func exitCode(err error) int {
	_, wrongCall := errors.AsType[usageError](err)
	_, wrongConfig := errors.AsType[*plan.Error](err)
	if wrongCall || wrongConfig || api.KindOf(err) == api.Invalid {
		return exitUsage
	}
	return exitNo
}

func (o *options) rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "waldex",
		Short: "Keep OpenSearch and Elasticsearch indexes equal to joins of Postgres tables",
		Example: `  waldex check               # is everything in place?
  waldex preview products 7  # what would this document be?
  waldex run                 # load the tables, then follow their changes
  waldex status`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	flags := root.PersistentFlags()
	flags.StringVarP(&o.configFile, "config", "c", "", "the config `FILE`, or - for stdin (default: $WALDEX_CONFIG,\n./waldex.yaml, /etc/waldex/waldex.yaml)")
	flags.StringVar(&o.dataDir, "data-dir", "", "the node's data `DIR` (default: $WALDEX_DATA_DIR,\nnode.data_dir)")
	flags.StringVar(&o.server, "server", "", "reach a member at `HOST:PORT`, or at one of several with\ncommas between (default: $WALDEX_SERVER)")
	flags.StringVar(&o.tls, "tls", "", "the `FOLDER` with an operator's certificate, for --server\n(default: $WALDEX_TLS)")
	root.AddCommand(
		local(initCommand()), local(importCommand()),
		local(o.checkCommand()), local(o.previewCommand()), local(o.runCommand()), o.statusCommand(), o.waitCommand(),
		o.showCommand(), o.planCommand(), o.applyCommand(), o.reindexCommand(), o.swapCommand(), o.rollbackCommand(), o.retireCommand(),
		o.backfillCommand(), o.pauseCommand(), o.resumeCommand(), o.releaseCommand(),
		o.verifyCommand(), o.explainCommand(),
		o.rejectsCommand(), o.resyncCommand(), o.memberCommand(), local(o.certsCommand()), o.teardownCommand(),
		local(o.reloadCommand()), local(schemaCommand()), local(o.versionCommand()), local(completionCommand()),
	)
	return root
}

// group makes a command that only holds others. Cobra alone would answer a wrong
// or missing one with the help and exit code 0.
func group(parent *cobra.Command, children ...*cobra.Command) *cobra.Command {
	var names []string
	for _, child := range children {
		names = append(names, child.Name())
	}
	parent.AddCommand(children...)
	parent.Args = cobra.NoArgs
	parent.RunE = func(cmd *cobra.Command, _ []string) error {
		return usageError{fmt.Errorf("`%s` needs one of: %s", cmd.CommandPath(), strings.Join(names, ", "))}
	}
	return parent
}
