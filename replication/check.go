package replication

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"waldex/internal/model"
)

// Finding is a prerequisite that is not met, or with Warning a risk.
type Finding struct {
	model.Problem
	Warning bool
	// Stalls is set on a warning of something that keeps changes from flowing now.
	Stalls bool
}

// settings is what checkSQL finds.
type settings struct {
	WALLevel, KeepSize, IdleSlotTimeout, SynchronousNames, Encoding string
	// AbsentStandbys are those in synchronized_standby_slots that are not streaming.
	AbsentStandbys string
	// Unguarded are the slots of standbys that changes reach waldex ahead of.
	Unguarded string
	FreeSlots int
	// OldTransaction has been writing for long, as far as the role can see.
	OldTransaction *transaction
	// FenceGrant is set if the role may not write a fence.
	FenceGrant string
	Slot       *SlotState
}

func (s *Source) checkSQL() string {
	return `SELECT json_build_object(
	'WALLevel', current_setting('wal_level'), 'KeepSize', current_setting('max_slot_wal_keep_size'),
	'IdleSlotTimeout', coalesce(current_setting('idle_replication_slot_timeout', true), '0'),
	'SynchronousNames', current_setting('synchronous_standby_names'), 'Encoding', current_setting('server_encoding'),
	'AbsentStandbys', (
		SELECT string_agg(name, ', ') FROM regexp_split_to_table(lower(current_setting('synchronized_standby_slots', true)), '[\s,"]+') AS name
		WHERE name <> '' AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = name AND active)),
	'Unguarded', (
		SELECT string_agg(slot_name, ', ' ORDER BY slot_name) FROM pg_replication_slots
		WHERE slot_type = 'physical' AND catalog_xmin IS NOT NULL AND current_setting('synchronized_standby_slots', true) = ''),
	'OldTransaction', (
		SELECT json_build_object('XID', xid::text::int8, 'PID', pid, 'Application', application_name, 'Prepared', gid)
		FROM (SELECT backend_xid, xact_start, pid, application_name, NULL FROM pg_stat_activity WHERE backend_xid IS NOT NULL
			UNION ALL SELECT transaction, prepared, NULL, NULL, gid FROM pg_prepared_xacts) AS open(xid, began, pid, application_name, gid)
		WHERE began < now() - interval '5s' ORDER BY began LIMIT 1),
	'FreeSlots', current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_replication_slots),
	'FenceGrant', (
		SELECT format('GRANT EXECUTE ON FUNCTION %s TO %I;', oid::regprocedure, current_user) FROM pg_proc
		WHERE proname = 'pg_logical_emit_message' AND pronamespace = 'pg_catalog'::regnamespace AND proargtypes[2] = 'text'::regtype
		  AND NOT has_function_privilege(oid, 'EXECUTE')),
	'Slot', ` + s.slotSQL() + `)`
}

// Check tests the primary and the role, and changes nothing. An
// error means that the primary could not be asked. While a stream is open, Check
// makes no new connection.
func (s *Source) Check(ctx context.Context) ([]Finding, error) {
	var found settings
	if err := s.scan(ctx, "checking the server", s.checkSQL(), nil, &found); err != nil {
		return asFinding(nil, err)
	}
	s.synchronous.Store(found.SynchronousNames != "")
	findings := append(s.failures(ctx, found), s.risks(found)...)
	if s.openStreams.Load() > 0 {
		return findings, nil
	}
	// Managed services grant replication in ways of their own, so it is just tried.
	_, err := s.Inspect(ctx)
	if problem, ok := errors.AsType[*model.Problem](err); ok && problem.Code == "no_free_sender" && found.Slot != nil && found.Slot.PID != 0 {
		return findings, nil // the slot's holder has the sender that a new leader will use
	}
	return asFinding(findings, err)
}

func asFinding(findings []Finding, err error) ([]Finding, error) {
	if problem, ok := errors.AsType[*model.Problem](err); ok {
		return append(findings, Finding{Problem: *problem}), nil
	}
	return findings, err
}

var namesWalsender = regexp.MustCompile(`(?i)(^|[\s,(])("?\*"?|"waldex:[^"]*")($|[\s,)])`)

func (s *Source) failures(ctx context.Context, found settings) (findings []Finding) {
	fail := func(problem *model.Problem) { findings = append(findings, Finding{Problem: *problem}) }
	if found.WALLevel != "logical" {
		fail(s.problem("wal_level", "ALTER SYSTEM SET wal_level = logical; -- then restart Postgres. On RDS and Aurora, set rds.logical_replication to 1.",
			"wal_level is %s, and must be logical", found.WALLevel))
	}
	if found.Slot == nil && found.FreeSlots < 1 {
		fail(s.noFreeSlot(ctx))
	}
	if found.FenceGrant != "" {
		fail(s.problem("missing_privilege", found.FenceGrant, "role %s may not call pg_logical_emit_message", quote(s.primary.User)))
	}
	if namesWalsender.MatchString(found.SynchronousNames) {
		fail(s.problem("synchronous_standby", "ALTER SYSTEM SET synchronous_standby_names = '<the real standbys, by name>'; SELECT pg_reload_conf();",
			"synchronous_standby_names is %s, which would make waldex a synchronous standby that commits wait for", literal(found.SynchronousNames)))
	}
	return findings
}

func (s *Source) risks(found settings) (findings []Finding) {
	warn := func(problem *model.Problem) { findings = append(findings, Finding{Problem: *problem, Warning: true}) }
	if found.KeepSize == "-1" {
		warn(s.problem("wal_unlimited", "ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; SELECT pg_reload_conf(); -- choose a size that the disk can spare",
			"max_slot_wal_keep_size is unlimited, so WAL can fill the disk while waldex is down"))
	}
	if found.IdleSlotTimeout != "0" {
		warn(s.problem("slot_idle_timeout", "Keep it above the longest outage that waldex should resume from.",
			"idle_replication_slot_timeout is %s: after a longer outage the tables are loaded again", found.IdleSlotTimeout))
	}
	if found.AbsentStandbys != "" {
		warn(s.problem("standby_absent", "Start the standby, or take its slot out of synchronized_standby_slots and reload Postgres.",
			"changes are held back until the standby of slot %s has them, and it is not connected", found.AbsentStandbys))
		findings[len(findings)-1].Stalls = true
	}
	if found.Unguarded != "" {
		warn(s.problem("standby_unguarded",
			"ALTER SYSTEM SET synchronized_standby_slots = "+literal(found.Unguarded)+"; SELECT pg_reload_conf(); -- changes then wait for those standbys",
			"waldex may get changes, or its own messages, before the standby of slot %s does, and a failover that loses them means building the indexes again", found.Unguarded))
	}
	if found.Slot == nil && found.OldTransaction != nil {
		warn(s.problem("open_transaction", "Let it end, or end it.", "the slot cannot be made until %s has ended", found.OldTransaction))
	}
	if strings.EqualFold(found.Encoding, sqlASCII) {
		warn(s.problem("sql_ascii", "Write only UTF-8 to published tables, or move to a database with a real encoding.",
			"the database's encoding is SQL_ASCII, so documents have U+FFFD for each byte that is not UTF-8"))
	}
	return findings
}

// CheckReplica tests the server at replica_url, if there is one. It only warns of
// one that is down: changes still flow.
func (s *Source) CheckReplica(ctx context.Context) []Finding {
	if s.replica == nil {
		return nil
	}
	astray, err := s.withReplica(ctx, callTimeout, func(context.Context, *pgconn.PgConn, model.LSN) error { return nil })
	findings, err := asFinding(nil, s.explain("checking the replica", err))
	switch {
	case findings != nil && findings[0].Code != "replica_foreign":
		findings[0].Message += " (at replica_url)"
	case err != nil:
		return []Finding{{Warning: true, Problem: *newProblem("replica_unreachable", "Start the replica, or correct replica_url. Loads and queries wait for it.", "%v", err)}}
	case astray != "":
		return []Finding{{Warning: true, Problem: *s.problem("replica_astray",
			"Point replica_url at a standby of the present primary. After a failover, CHECKPOINT on the primary and then on the standby.",
			"the server at replica_url %s, so loads and queries read the primary", astray)}}
	}
	return findings
}
