package testenv

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
)

// StandbyOptions describes a streaming standby.
type StandbyOptions struct {
	Slot      string            // a physical slot to make on the primary and stream from
	SyncSlots bool              // copy the primary's failover slots (Postgres 17 on); Slot defaults to "standby"
	Settings  map[string]string // over those of the primary
}

// NewStandby starts a standby of pg for this test.
func (pg *Postgres) NewStandby(t T, options StandbyOptions) *Postgres {
	t.Helper()
	standby, err := pg.StartStandby(options)
	Must(t, err)
	closeAfter(t, "the Postgres standby", standby.LogFile, standby.Close)
	return standby
}

// StartStandby starts a hot standby from a base backup of pg. Its application_name is "standby".
func (pg *Postgres) StartStandby(options StandbyOptions) (*Postgres, error) {
	standby, err := preparePostgres(pg.Major, pg.prefix)
	if err != nil {
		return nil, err
	}
	standby.Password, standby.CAFile = pg.Password, pg.CAFile

	settings := map[string]string{"primary_conninfo": pg.URL("postgres") + "&application_name=standby"}
	if options.SyncSlots {
		options.Slot = cmp.Or(options.Slot, "standby")
		settings["sync_replication_slots"] = "on"
		settings["hot_standby_feedback"] = "on"
	}
	args := []string{"--dbname", pg.URL("postgres"), "--pgdata", standby.DataDir, "--checkpoint", "fast", "--no-sync"}
	if options.Slot != "" {
		args = append(args, "--create-slot", "--slot", options.Slot)
	}
	settings["primary_slot_name"] = options.Slot
	maps.Copy(settings, options.Settings)

	if err := runToEnd(standby.home.command(pg.Program("pg_basebackup"), args...)); err != nil {
		return nil, err
	}
	signalFile := filepath.Join(standby.DataDir, "standby.signal")
	if err := errors.Join(standby.Configure(settings), os.WriteFile(signalFile, nil, 0o644), standby.home.own(signalFile)); err != nil {
		return nil, err
	}
	return standby, standby.Start()
}

// CatchUp returns when this standby has replayed all that primary had flushed before the call.
func (pg *Postgres) CatchUp(primary *Postgres) error {
	var lsn string
	if err := primary.Open("postgres").Scan(&lsn, "SELECT pg_current_wal_flush_lsn()::text"); err != nil {
		return err
	}
	return Poll(Patience, func() error {
		var replayed bool
		if err := pg.Open("postgres").Scan(&replayed, "SELECT pg_last_wal_replay_lsn() >= $1::pg_lsn", lsn); err != nil {
			return err
		}
		if !replayed {
			return fmt.Errorf("the standby has not replayed %s", lsn)
		}
		return nil
	})
}

// Promote makes this standby a primary, and returns when it accepts writes.
func (pg *Postgres) Promote() error {
	var promoted bool
	if err := pg.Open("postgres").Scan(&promoted, "SELECT pg_promote(true, $1)", int(Patience.Seconds())); err != nil {
		return err
	}
	if !promoted {
		return fmt.Errorf("the standby was not promoted within %s; its log ends:\n%s", Patience, logTail(pg.LogFile))
	}
	return nil
}
