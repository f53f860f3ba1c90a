package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"waldex/internal/admin"
	"waldex/internal/api"
	"waldex/internal/model"
)

// maxBackfillIDs keeps the ids within one entry of the log.
const maxBackfillIDs = 500

func (o *options) backfillCommand() *cobra.Command {
	var ids []string
	var since string
	var noWait bool
	var request admin.Backfill
	cmd := &cobra.Command{
		Use:   "backfill INDEX",
		Short: "Write documents again in place",
		Long:  "Builds documents again from the rows that waldex holds, and writes them at a\nnewer version: all of them, or those that one of the flags selects.",
		Example: `  waldex backfill products
  waldex backfill products --id 7 --id 8
  waldex backfill products --since 2h
  waldex backfill products --to feed`,
		Args: cobra.ExactArgs(1),
	}
	cmd.RunE = o.withNode(func(ctx context.Context, client *api.Client, args []string) error {
		request.Index = args[0]
		given := slices.DeleteFunc([]string{"id", "tenant", "since"}, func(flag string) bool { return !cmd.Flags().Changed(flag) })
		switch {
		case len(given) > 1:
			return usageError{errors.New("give only one of --id, --tenant and --since")}
		case request.Index == "" || slices.Contains(ids, "") || slices.Contains(given, "tenant") && request.Tenant == "":
			return usageError{errors.New("an index, an id or a tenant cannot be empty")}
		case len(ids) > maxBackfillIDs:
			return usageError{fmt.Errorf("give at most %d ids at a time", maxBackfillIDs)}
		case slices.Contains(given, "since"):
			if err := parseSince(since, &request); err != nil {
				return usageError{err}
			}
		}
		for _, id := range ids {
			request.IDs = append(request.IDs, model.DocumentID(id))
		}
		ticket, err := api.Backfill.Do(ctx, client, request)
		if err != nil {
			return err
		}
		return o.finish(ctx, client, ticket, noWait)
	})
	cmd.Flags().StringArrayVar(&ids, "id", nil, "only the document with this `ID`; may be repeated")
	cmd.Flags().StringVar(&request.Tenant, "tenant", "", "only this `TENANT`'s documents")
	cmd.Flags().StringVar(&since, "since", "", "only those written since this `LSN|TIME`")
	cmd.Flags().StringVar(&request.To, "to", "", "only to this `TARGET`; the top-level one is opensearch or elasticsearch")
	noWaitFlag(cmd, &noWait)
	return o.reporting(cmd)
}

func parseSince(text string, request *admin.Backfill) error {
	if lsn, err := model.ParseLSN(text); err == nil {
		request.SinceLSN = &lsn
		return nil
	}
	if ago, err := time.ParseDuration(text); err == nil && ago > 0 {
		request.SinceTime = time.Now().Add(-ago)
		return nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05Z07", "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05", time.DateTime, time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			request.SinceTime = at
			return nil
		}
	}
	return fmt.Errorf("--since takes an LSN such as 0/5A0C1F8, a time such as 2026-03-01T12:00:00Z, or an age such as 2h, not %q", text)
}
