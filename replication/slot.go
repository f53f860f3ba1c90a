package replication

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"waldex/internal/model"
)

// Owner is the leader that uses the slot.
type Owner struct {
	Cluster string
	Term    uint64
}

var plainCluster = regexp.MustCompile(`^[\w-]{1,36}$`)

// prefix fits what Postgres keeps of an application_name: 63 bytes of ASCII.
func (o Owner) prefix() string {
	if plainCluster.MatchString(o.Cluster) {
		return "waldex:" + o.Cluster + ":"
	}
	return "waldex:" + digest(o.Cluster) + ":"
}

func (o Owner) applicationName() string { return o.prefix() + strconv.FormatUint(o.Term, 10) }

// SlotState is a row of pg_replication_slots.
type SlotState struct {
	// Confirmed is 0 while the slot is being made.
	Confirmed model.LSN
	// Lost is set once Postgres has invalidated the slot.
	Lost bool
	// Foreign is set if it is physical, or of another database or plugin.
	Foreign bool
	// Holder is the application_name of the session with the pid, if that is not 0.
	Holder string
	PID    int32
}

// slotSQL is a subquery that gives a SlotState or NULL.
func (s *Source) slotSQL() string {
	return `(SELECT json_build_object(
		'Confirmed', confirmed_flush_lsn,
		'Lost', wal_status = 'lost' OR to_jsonb(s)->>'invalidation_reason' IS NOT NULL OR to_jsonb(s)->>'conflicting' = 'true',
		'Foreign', database IS DISTINCT FROM current_database() AND ` + strconv.FormatBool(!s.anyDatabase) + ` OR plugin IS DISTINCT FROM 'pgoutput',
		'PID', active_pid, 'Holder', (SELECT application_name FROM pg_stat_activity WHERE pid = active_pid))
	FROM pg_replication_slots s WHERE slot_name = ` + literal(s.slot) + `)`
}

func (s *Source) readSlot(ctx context.Context) (slot *SlotState, err error) {
	err = s.scan(ctx, "reading the slot", "SELECT "+s.slotSQL(), nil, &slot)
	if err == nil && slot != nil && slot.Foreign {
		return nil, s.foreignSlot()
	}
	return slot, err
}

// HasSlot reports whether the server has a slot of another name, in any database.
func (s *Source) HasSlot(ctx context.Context, name string) (has bool, err error) {
	err = s.scan(ctx, "looking for slot "+name, "SELECT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1)", []any{name}, &has)
	return has, err
}

func (s *Source) foreignSlot() *model.Problem {
	return s.problem("slot_foreign", "Choose another name with slot: in the config.",
		"slot %s exists, but is not a pgoutput slot of this database", s.slot)
}

func (s *Source) slotInUse(slot *SlotState) *model.Problem {
	return s.problem("slot_in_use", "Stop that client, or give this cluster a slot of its own with slot: in the config.",
		"slot %s is in use by pid %d (application %q)", s.slot, slot.PID, slot.Holder)
}

func (s *Source) noFreeSlot(ctx context.Context) *model.Problem {
	return s.problem("no_free_slot", s.raise(ctx, "max_replication_slots")+" Or drop an unused slot with pg_drop_replication_slot.",
		"every replication slot is taken")
}

// Evict ends the session of an earlier leader of the same cluster, or an earlier
// one of this leader, and returns once the slot is free.
func (s *Source) Evict(ctx context.Context, owner Owner) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return poll(ctx, 32*time.Millisecond, nil, func() (string, error) {
		slot, err := s.readSlot(ctx)
		if err != nil || slot == nil || slot.PID == 0 {
			return "", err
		}
		suffix, ours := strings.CutPrefix(slot.Holder, owner.prefix())
		term, err := strconv.ParseUint(suffix, 10, 64)
		if !ours || err != nil {
			// A holder that was ending as it was read has no name.
			if again, err := s.readSlot(ctx); err != nil || again == nil || again.PID != slot.PID {
				return "the slot to be free", err
			}
			return "", s.slotInUse(slot)
		}
		if term > owner.Term {
			return "", s.problem("slot_superseded", "Nothing, if this member is about to step down. If it stays leader, stop the other copy of this cluster.",
				"slot %s is in use by a leader of term %d, and this one's is %d", s.slot, term, owner.Term)
		}
		// The signal is repeated: with a frozen client, the first leaves the
		// walsender blocked on sending its last words.
		var signalled int
		err = s.scan(ctx, "ending the old leader's session",
			"SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE pid = $1 AND application_name = $2",
			[]any{slot.PID, slot.Holder}, &signalled)
		return fmt.Sprintf("pid %d to release slot %s", slot.PID, s.slot), err
	})
}

// CreateSlot makes the slot and gives the position that it starts at. That waits
// for every transaction that is writing anywhere on the server. The publication
// must exist first.
func (s *Source) CreateSlot(ctx context.Context, owner Owner, waiting func(what string)) (model.LSN, error) {
	start, err := s.createSlot(ctx, owner, waiting)
	if serverError(err).Code == limitExceeded {
		return 0, s.noFreeSlot(ctx)
	}
	return start, s.explain("making slot "+s.slot, err)
}

// createSlot uses SQL and not the replication protocol, because only then does
// Postgres notice a client that has died, and give up the unfinished slot.
func (s *Source) createSlot(ctx context.Context, owner Owner, waiting func(string)) (model.LSN, error) {
	setup, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := s.connect(setup, map[string]string{"application_name": owner.applicationName(), "statement_timeout": "0", "lock_timeout": "0"})
	if err != nil {
		return 0, err
	}
	defer hangUp(conn)
	err = conn.Exec(setup, "SET client_connection_check_interval = '100ms'").Close()
	if err != nil && serverError(err).Code != invalidParameter { // not every platform has it
		return 0, err
	}
	sql := "SELECT lsn FROM pg_create_logical_replication_slot(" + literal(s.slot) + ", 'pgoutput'"
	if major(conn) >= 17 {
		sql += ", failover => true"
	}

	// The statement outlives ctx for a moment, to learn whether the slot was made.
	running, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	var row []string
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		row, err = lastRow(running, conn, sql+")")
	}()
	if cause := s.watchCreation(ctx, owner, finished, waiting); cause != nil {
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		defer context.AfterFunc(cleanup, abandon)()
		s.undoCreation(cleanup, conn, finished, &err)
		return 0, cause
	}
	if err != nil {
		return 0, err
	}
	return model.ParseLSN(row[0])
}

// watchCreation returns nil once finished is closed, or why to wait no longer.
func (s *Source) watchCreation(ctx context.Context, owner Owner, finished <-chan struct{}, waiting func(string)) error {
	const sql = `
		SELECT count(*) > 0, coalesce(string_agg(CASE blocker WHEN 0 THEN 'a prepared transaction' ELSE 'the transaction of pid ' || blocker END, ', '), '')
		FROM pg_replication_slots JOIN pg_stat_activity ON pid = active_pid LEFT JOIN unnest(pg_blocking_pids(pid)) AS blocker ON true
		WHERE slot_name = $1 AND application_name = $2`
	for seen := time.Now(); time.Since(seen) < callTimeout; {
		select {
		case <-finished:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(250 * time.Millisecond):
		}
		var atWork bool
		var blockers string
		if s.scan(ctx, "watching the slot", sql, []any{s.slot, owner.applicationName()}, &atWork, &blockers) == nil && atWork {
			seen = time.Now()
		}
		if blockers != "" && waiting != nil {
			waiting(blockers + " to end")
		}
	}
	return errors.New("the connection has gone silent")
}

// undoCreation cancels the statement, and drops the slot if it came too late.
// outcome is set when finished closes.
func (s *Source) undoCreation(ctx context.Context, conn *pgconn.PgConn, finished <-chan struct{}, outcome *error) {
	_ = conn.CancelRequest(ctx) // closing the connection has the same effect, a little later
	<-finished
	if *outcome == nil {
		_ = s.DropSlot(ctx) // the caller has a better error to report
	}
}

// DropSlot drops the slot if it is there. It must not be in use.
func (s *Source) DropSlot(ctx context.Context) error {
	// A walsender takes a moment to notice that its client has left.
	patience := time.Now().Add(2 * time.Second)
	return poll(ctx, 32*time.Millisecond, nil, func() (string, error) {
		slot, err := s.readSlot(ctx)
		switch {
		case err != nil || slot == nil:
			return "", err
		case slot.PID != 0 && time.Now().After(patience):
			return "", s.slotInUse(slot)
		case slot.PID != 0:
			return "the slot to be free", nil
		}
		var dropped int
		return "", s.scan(ctx, "dropping slot "+s.slot,
			"SELECT count(pg_drop_replication_slot(slot_name)) FROM pg_replication_slots WHERE slot_name = $1", []any{s.slot}, &dropped)
	})
}
