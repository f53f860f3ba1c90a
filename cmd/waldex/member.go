package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"waldex/internal/api"
	"waldex/internal/config"
	"waldex/internal/model"
	"waldex/internal/node"
)

// changeTimeout bounds a change of membership, which takes a few round trips.
const changeTimeout = time.Minute

func (o *options) memberCommand() *cobra.Command {
	return group(&cobra.Command{
		Use:   "member",
		Short: "List or change the members, move the leadership, or recover",
		Example: `  waldex member list
  waldex member add d d.example:7300`,
	}, o.memberListCommand(), o.memberAddCommand(), o.memberRemoveCommand(), o.memberTransferCommand(), local(o.memberRecoverCommand()))
}

func (o *options) memberListCommand() *cobra.Command {
	return o.reporting(&cobra.Command{
		Use:     "list",
		Short:   "List the members",
		Example: "  waldex member list --json",
		Args:    cobra.NoArgs,
		RunE: o.withNode(func(ctx context.Context, client *api.Client, _ []string) error {
			status, err := fetchStatus(ctx, client)
			if err != nil {
				return err
			}
			list := struct {
				Leader  string               `json:"leader"`
				Members []model.MemberStatus `json:"members"`
			}{status.Leader, status.Members}
			return o.report(list, func() { printTable(os.Stdout, memberHeader, memberRows(list.Members)) })
		}),
	})
}

func changeMember(ctx context.Context, client *api.Client, call api.Call[api.Member, api.None], member api.Member, done string) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	if _, err := call.Do(ctx, client, member); err != nil {
		return err
	}
	fmt.Print(wrapped("", done))
	return nil
}

func (o *options) memberAddCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "add NAME HOST:PORT",
		Short:   "Add a member, or move one to another address",
		Long:    "Adds a member, whose node may be started before or after. It gets its vote\nonce it has caught up.",
		Example: "  waldex member add d d.example:7300",
		Args:    cobra.ExactArgs(2),
		RunE: o.withNode(func(ctx context.Context, client *api.Client, args []string) error {
			done := fmt.Sprintf("Added %s. It gets its vote once it runs and has caught up; `waldex member list` shows when.", args[0])
			return changeMember(ctx, client, api.AddMember, api.Member{Name: args[0], Address: args[1]}, done)
		}),
	}
}

func (o *options) memberRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "remove NAME",
		Short:   "Take a member out of the cluster",
		Long:    "Takes a member out of the cluster, unless the rest would have no quorum. Its\ndata directory is left as it is.",
		Example: "  waldex member remove c",
		Args:    cobra.ExactArgs(1),
		RunE: o.withNode(func(ctx context.Context, client *api.Client, args []string) error {
			done := fmt.Sprintf("Removed %s. Stop its node, and take it out of cluster.members.", args[0])
			return changeMember(ctx, client, api.RemoveMember, api.Member{Name: args[0]}, done)
		}),
	}
}

func (o *options) memberTransferCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "transfer [NAME]",
		Short:   "Hand the leadership to a member, or to the one best placed",
		Example: "  waldex member transfer b",
		Args:    cobra.MaximumNArgs(1),
		RunE: o.withNode(func(ctx context.Context, client *api.Client, args []string) error {
			done := "Another member leads now."
			if len(args) == 1 {
				done = fmt.Sprintf("Member %s leads now.", args[0])
			}
			return changeMember(ctx, client, api.TransferLeadership, api.Member{Name: optional(args)}, done)
		}),
	}
}

func (o *options) memberRecoverCommand() *cobra.Command {
	var name string
	var yes bool
	cmd := &cobra.Command{
		Use:     "recover",
		Short:   "Make this stopped member a cluster of one, after a lost quorum",
		Long:    "Makes this member a cluster of one, with the data that it has. Use it when most\nmembers are gone for good. Stop the node first, and run the command as its user.",
		Example: "  sudo -u waldex waldex member recover",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			file, err := o.loadConfig()
			if err != nil {
				return err
			}
			self, err := node.Self(file, config.Node{Name: name, DataDir: o.dataDir})
			if err != nil {
				return err
			}
			consequence := fmt.Sprintf("This makes %s the only member. The others lose their place, and their data if they come back. Do it on one member only.", self.Name)
			if err := confirm(cmd.Context(), yes, consequence); err != nil {
				return err
			}
			keepFilesPrivate()
			logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
			if err := node.Recover(cmd.Context(), file, self, logger); err != nil {
				return err
			}
			fmt.Print(wrapped("", fmt.Sprintf("Member %s is now a cluster of one. Start it, then bring others in with `waldex member add`.", self.Name)))
			return nil
		},
	}
	nodeFlag(cmd, &name)
	yesFlag(cmd, &yes)
	return cmd
}
