package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"waldex/internal/admin"
	"waldex/internal/api"
	"waldex/internal/model"
)

// operation is a command on one index's generations.
type operation struct {
	admin.Operation
	call        api.Operation
	yes, noWait bool
	// question, if set, gives what must be confirmed from the state of the cluster.
	question func(model.Status) (consequence string)
}

// operationCommand completes cmd. prepare checks the flags, and gives what must
// be confirmed, if anything.
func (o *options) operationCommand(cmd *cobra.Command, op *operation, prepare func() (consequence string, err error)) *cobra.Command {
	cmd.Args = cobra.ExactArgs(1)
	cmd.RunE = o.withNode(func(ctx context.Context, client *api.Client, args []string) error {
		op.Index, op.Request = args[0], rand.Text()
		if op.Index == "" || cmd.Flags().Changed("tenant") && op.Tenant == "" {
			return usageError{errors.New("the name of an index or a tenant cannot be empty")}
		}
		consequence, err := prepare()
		if err != nil {
			return usageError{err}
		}
		if op.question != nil && !op.yes {
			status, err := fetchStatus(ctx, client)
			if err != nil {
				return err
			}
			consequence = op.question(status)
		}
		if err := confirm(ctx, op.yes || consequence == "", consequence); err != nil {
			return err
		}
		ticket, err := op.call.Do(ctx, client, op.Operation)
		if err != nil {
			return err
		}
		return o.finish(ctx, client, ticket, op.noWait)
	})
	yesFlag(cmd, &op.yes)
	noWaitFlag(cmd, &op.noWait)
	return o.reporting(cmd)
}

// standing is where the indexes of a ticket stand.
type standing struct {
	Indexes []model.IndexStatus `json:"indexes"`
	started bool
}

// finish watches a ticket's work to its end, and reports where its indexes stand.
func (o *options) finish(ctx context.Context, client *api.Client, ticket admin.Ticket, noWait bool) error {
	result, err := followTicket(ctx, client, ticket, noWait)
	if err != nil {
		return err
	}
	return o.report(result, result.print)
}

func followTicket(ctx context.Context, client *api.Client, ticket admin.Ticket, noWait bool) (standing, error) {
	if !noWait {
		if err := await(ctx, client, api.Await, ticket); err != nil {
			return standing{}, stillRunning(err)
		}
	}
	status, err := fetchStatus(ctx, client)
	indexes := slices.DeleteFunc(status.Indexes, func(x model.IndexStatus) bool { return !slices.Contains(ticket.Indexes, x.Name) })
	return standing{Indexes: indexes, started: noWait}, err
}

func (s standing) print() {
	if s.started {
		fmt.Println("Started; `waldex status` shows the progress.")
		return
	}
	fmt.Println("Done.")
	screen{w: os.Stdout}.indexes(s.Indexes)
}

func (o *options) reindexCommand() *cobra.Command {
	var cancel bool
	op := &operation{call: api.Reindex}
	cmd := &cobra.Command{
		Use:   "reindex INDEX",
		Short: "Build a new generation, validate it and move the alias",
		Long:  "Builds the next generation from the rows that waldex holds, while the live one\nis still fed. It takes the aliases once it has passed its validation. The old\none stays fed, for `waldex rollback`, in place of any that was kept before.",
		Example: `  waldex reindex products --rate 2000
  waldex reindex products --tenant 42
  waldex reindex products --cancel`,
	}
	cmd.Flags().BoolVar(&op.NoSwap, "no-swap", false, "leave the aliases for a later swap")
	cmd.Flags().StringVar(&op.Tenant, "tenant", "", "build and move only this `TENANT`")
	cmd.Flags().IntVar(&op.Rate, "rate", 0, "build at most `N` documents a second (default: no limit)")
	cmd.Flags().BoolVar(&op.Force, "force", false, "allow the loss of over half of the documents")
	cmd.Flags().BoolVar(&cancel, "cancel", false, "stop the build or change under way, and drop what it made")
	return o.operationCommand(cmd, op, func() (string, error) {
		if cmd.Flags().Changed("rate") && op.Rate < 1 {
			return "", errors.New("--rate must be 1 or more; leave it out for no limit")
		}
		if cancel {
			op.call = api.Cancel
			if op.NoSwap || op.Force || op.Tenant != "" || op.Rate != 0 {
				return "", errors.New("--cancel ends the whole build, and goes with none of --no-swap, --force, --tenant and --rate")
			}
		}
		return "", nil
	})
}

func (o *options) swapCommand() *cobra.Command {
	op := &operation{call: api.Swap}
	cmd := &cobra.Command{
		Use:   "swap INDEX",
		Short: "Move the alias on to the generation that is ready",
		Long:  "Validates the generation that was built with --no-swap, or was rolled back from,\nand moves the aliases to it in one step.",
		Example: `  waldex swap products
  waldex swap products --replace   # take the name from another pipeline's index`,
	}
	cmd.Flags().BoolVar(&op.Force, "force", false, "move the aliases without validating, even if most documents go")
	cmd.Flags().BoolVar(&op.Replace, "replace", false, "take the name from an index or alias that waldex did not make")
	return o.operationCommand(cmd, op, func() (string, error) {
		if !op.Replace {
			return "", nil
		}
		return fmt.Sprintf("Searches of %s will go to waldex's index, and writes to that name will fail. "+
			"An index of that name, or of a tenant alias's, is cloned to NAME_before_waldex and then deleted; searches may get a 503 for that moment.", op.Index), nil
	})
}

func (o *options) rollbackCommand() *cobra.Command {
	op := &operation{call: api.Rollback}
	cmd := &cobra.Command{
		Use:   "rollback INDEX",
		Short: "Move the alias back to the previous generation",
		Long:  "Moves the aliases back to the previous generation, which has been fed all along.\nWhile tenants are being moved one at a time, it moves those back.",
		Example: `  waldex rollback products
  waldex rollback products --tenant 42`,
	}
	cmd.Flags().StringVar(&op.Tenant, "tenant", "", "move back only this `TENANT`")
	return o.operationCommand(cmd, op, func() (string, error) { return "", nil })
}

func (o *options) retireCommand() *cobra.Command {
	op := &operation{call: api.Retire}
	cmd := &cobra.Command{
		Use:     "retire INDEX",
		Short:   "Drop the previous generation",
		Example: "  waldex retire products",
	}
	op.question = func(status model.Status) string {
		op.Shown = previousGenerations(status, op.Index)
		return fmt.Sprintf("This deletes the previous generation of %s (%s), so there is no rollback afterwards.",
			op.Index, cmp.Or(strings.Join(op.Shown, ", "), "it has none"))
	}
	return o.operationCommand(cmd, op, func() (string, error) { return "", nil })
}

// previousGenerations is never nil, which would stand for any.
func previousGenerations(status model.Status, alias string) []string {
	names := []string{}
	for _, index := range status.Indexes {
		for _, g := range index.Generations {
			if index.Name == alias && g.Role == "previous" {
				names = append(names, g.Name)
			}
		}
	}
	return names
}
