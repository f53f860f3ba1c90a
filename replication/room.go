package replication

import (
	"context"
	"fmt"
)

// busyConnections is what the tenants' databases need besides one each: for listing them,
// and for those that are being looked into, given a slot, loaded or verified.
const busyConnections = 16

// roomSQL counts what others take of each limit. Any role may see that much of other sessions.
const roomSQL = `
WITH sessions AS (
	SELECT usename = current_user AS own_role FROM pg_stat_activity
	WHERE datid IS NOT NULL AND usesysid IS NOT NULL AND pid NOT IN (SELECT pid FROM pg_stat_replication)
	  AND NOT (usename = current_user AND application_name LIKE 'waldex%' AND (datname = ANY ($2::text[]) OR datname = current_database())))
SELECT json_build_object(
	'Slots', json_build_object('Limit', current_setting('max_replication_slots')::int,
		'Taken', (SELECT count(*) FROM pg_replication_slots WHERE slot_name <> ALL ($1::text[]))),
	'Senders', json_build_object('Limit', current_setting('max_wal_senders')::int,
		'Taken', (SELECT count(*) FROM pg_stat_replication WHERE NOT EXISTS (
			SELECT FROM pg_replication_slots WHERE active_pid = pid AND slot_name = ANY ($1::text[])))),
	'Connections', json_build_object('Limit', current_setting('max_connections')::int,
		'Taken', (SELECT count(*) FROM sessions) + current_setting('superuser_reserved_connections')::int
			+ coalesce(current_setting('reserved_connections', true)::int, 0)),
	'Role', (
		SELECT json_build_object('Limit', rolconnlimit, 'Taken', (SELECT count(*) FROM sessions WHERE own_role))
		FROM pg_roles WHERE rolname = current_user AND rolconnlimit >= 0 AND NOT rolsuper))`

// usage is one of a server's limits, and what others have of it.
type usage struct{ Limit, Taken int }

// CheckRoom finds what the server has too little of to follow some tenants' databases, and
// warns of what a few more tenants would use up. ownSlot is set if the source itself needs one.
func (s *Source) CheckRoom(ctx context.Context, databases []string, ownSlot bool) (findings []Finding, err error) {
	slots := []string{}
	for _, name := range databases {
		slots = append(slots, s.SlotOf(name))
	}
	if ownSlot {
		slots = append(slots, s.slot)
	}
	var found struct{ Slots, Senders, Connections, Role *usage }
	if err := s.scan(ctx, "reading the server's limits", roomSQL, []any{slots, append([]string{}, databases...)}, &found); err != nil {
		return nil, err
	}
	const restart = " = %d; -- on the standbys first; then restart Postgres."
	spare := max(2, len(databases)/10)
	for _, limit := range []struct {
		*usage
		code, name, what string
		needed           int
	}{
		{usage: found.Slots, code: "no_free_slot", name: "max_replication_slots", what: "replication slots", needed: len(slots)},
		// A database is inspected over a replication connection while all others stream.
		{usage: found.Senders, code: "no_free_sender", name: "max_wal_senders", what: "walsenders", needed: len(slots) + 1},
		{usage: found.Connections, code: "no_free_connection", name: "max_connections", what: "connections", needed: len(slots) + busyConnections},
		{usage: found.Role, code: "no_free_connection", name: "the role's connection limit", what: "connections", needed: len(slots) + busyConnections},
	} {
		if limit.usage == nil {
			continue
		}
		left, enough := limit.Limit-limit.Taken-limit.needed, limit.Taken+limit.needed+5*spare
		fix := fmt.Sprintf("ALTER SYSTEM SET "+limit.name+restart, enough)
		if limit.usage == found.Role {
			fix = fmt.Sprintf("ALTER ROLE %s CONNECTION LIMIT %d;", quote(s.primary.User), enough)
		}
		facts := fmt.Sprintf("%d tenants' databases need %d %s; %s is %d, and others have %d", len(databases), limit.needed, limit.what, limit.name, limit.Limit, limit.Taken)
		if left < 0 {
			findings = append(findings, Finding{Problem: *s.problem(limit.code, fix, "%s", facts)})
		} else if left < spare {
			findings = append(findings, Finding{Problem: *s.problem("little_room", fix, "%s, which leaves room for %d more", facts, left), Warning: true})
		}
	}
	return findings, nil
}
