package main

import (
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"waldex/internal/config"
	"waldex/internal/node"
)

func (o *options) runCommand() *cobra.Command {
	var flags config.Node
	var logFormat string
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run a node",
		Long:  "Runs a node until SIGTERM or Ctrl-C, when it hands its leadership over. A new\ncluster makes the publication, the slot and the indexes, and loads the tables.\nSIGHUP has it read its addresses and credentials again.",
		Example: `  waldex run
  waldex run --node a --log-format json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			hangups := make(chan os.Signal, 1)
			signal.Notify(hangups, syscall.SIGHUP)
			logger, progress, err := newLogger(logFormat)
			if err != nil {
				return err
			}
			file, err := o.loadConfig()
			if err != nil {
				return err
			}
			keepFilesPrivate()
			if os.Getenv("GOMEMLIMIT") == "" {
				limitMemory()
			}
			flags.DataDir = o.dataDir
			member, err := node.Open(file, flags, logger)
			if err == nil {
				stop := progress.follow(cmd.Context(), member.Jobs)
				err = member.Run(cmd.Context(), hangups)
				stop()
			}
			switch {
			case err == nil:
				logger.Info("stopped")
			case logFormat == "json":
				logger.Error("stopped", "error", err.Error())
				return fmt.Errorf("%w: %w", errReported, err)
			}
			return err
		},
	}
	nodeFlag(cmd, &flags.Name)
	cmd.Flags().StringVar(&flags.HTTP, "http", "", "the read-only HTTP port's `HOST:PORT` (default: $WALDEX_HTTP,\nnode.http)")
	cmd.Flags().StringVar(&logFormat, "log-format", "text", "text or json, in place of $WALDEX_LOG_FORMAT")
	return cmd
}

func nodeFlag(cmd *cobra.Command, name *string) {
	cmd.Flags().StringVar(name, "node", "", "this member's `NAME` (default: $WALDEX_NODE, node.name,\nor the host name)")
}

// keepFilesPrivate covers the files that libraries make in the data directory.
func keepFilesPrivate() { syscall.Umask(0o077) }

// newLogger gives a log on stderr, and a display of jobs that goes with it.
func newLogger(format string) (*slog.Logger, *progress, error) {
	display := new(progress)
	var logger *slog.Logger
	switch format {
	case "text":
		logger = slog.New(slog.NewTextHandler(display, nil))
	case "json":
		logger = slog.New(slog.NewJSONHandler(display, nil))
	default:
		return nil, nil, usageError{fmt.Errorf("--log-format or $WALDEX_LOG_FORMAT must be text or json, not %q", format)}
	}
	if format == "json" || !isTerminal(os.Stderr) {
		display.line = func(job jobProgress) {
			logger.Info("progress", "job", job.Kind, "subject", job.Subject, "done", job.Done, "total", job.Total, "per_second", int64(job.rate))
		}
	}
	return logger, display, nil
}
