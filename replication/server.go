package replication

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"

	"waldex/internal/model"
)

// Server is where a server and the slot stand.
type Server struct {
	Origin  model.Origin
	Flushed model.LSN
	// History has the timelines before Origin's.
	History []Switch
	// Slot is nil if there is none.
	Slot *SlotState
	// StaleCaches is set if a walsender that decodes a transaction which was open across
	// a change of the catalog may keep the old catalog for as long as it runs. It then
	// sends nothing of a table that the change has published.
	StaleCaches bool
}

// cachesMendedIn has the first minor version without StaleCaches. No later major one has them.
var cachesMendedIn = map[int]int{14: 18, 15: 13, 16: 9, 17: 5}

func hasStaleCaches(conn *pgconn.PgConn) bool {
	var major, minor int
	_, _ = fmt.Sscanf(conn.ParameterStatus("server_version"), "%d.%d", &major, &minor) // a beta has no minor version
	return minor < cachesMendedIn[major]
}

// Switch is the position at which a server's history left a timeline.
type Switch struct {
	Timeline int32
	End      model.LSN
}

// Inspect asks everything in one session, so that it is all of one server.
func (s *Source) Inspect(ctx context.Context) (Server, error) {
	server, err := s.inspect(ctx)
	return server, s.explain("inspecting the server", err)
}

func (s *Source) inspect(ctx context.Context) (Server, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := s.connectWalsender(ctx, pinned["application_name"])
	if err != nil {
		return Server{}, err
	}
	defer hangUp(conn)
	system, err := pglogrepl.IdentifySystem(ctx, conn)
	if serverError(err).Code == syntaxError {
		return Server{}, s.pooler("a replication connection came out as an ordinary one")
	} else if err != nil {
		return Server{}, err
	}
	server := Server{
		Origin:  model.Origin{SystemID: system.SystemID, Database: system.DBName, Slot: s.slot, Timeline: system.Timeline},
		Flushed: model.LSN(system.XLogPos), StaleCaches: hasStaleCaches(conn),
	}
	row, err := lastRow(ctx, conn, "SELECT oid, "+s.slotSQL()+" FROM pg_database WHERE datname = current_database()")
	if err != nil {
		return Server{}, err
	}
	oid, err := strconv.ParseUint(row[0], 10, 32)
	if err != nil {
		return Server{}, err
	}
	server.Origin.DatabaseOID = model.OID(oid)
	if row[1] != "" {
		if err := json.Unmarshal([]byte(row[1]), &server.Slot); err != nil {
			return Server{}, err
		}
		if server.Slot.Foreign {
			return Server{}, s.foreignSlot()
		}
	}
	server.History, err = readHistory(ctx, conn, system.Timeline)
	return server, err
}

func readHistory(ctx context.Context, conn *pgconn.PgConn, timeline int32) ([]Switch, error) {
	if timeline == 1 {
		return nil, nil
	}
	file, err := pglogrepl.TimelineHistory(ctx, conn, timeline)
	if serverError(err).Code == undefinedFile {
		return nil, nil // any change of timeline is then taken for a fork
	} else if err != nil {
		return nil, err
	}
	var history []Switch
	for line := range strings.Lines(string(file.Content)) {
		fields := strings.Fields(line)
		if len(fields) < 2 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		earlier, errTimeline := strconv.ParseInt(fields[0], 10, 32)
		end, errEnd := model.ParseLSN(fields[1])
		if errTimeline != nil || errEnd != nil {
			return nil, fmt.Errorf("%s has the line %q", file.FileName, line)
		}
		history = append(history, Switch{Timeline: int32(earlier), End: end})
	}
	return history, nil
}

// Verdict is how stored rows stand with a server.
type Verdict uint8

const (
	// Resume means that the slot has every change after the stored ones.
	Resume Verdict = iota
	// SlotLost means that the slot is gone, invalidated or ahead.
	SlotLost
	// Forked means that the server's history lacks a stored commit.
	Forked
	// Foreign means another server, database or slot than the rows came from.
	Foreign
)

func (v Verdict) String() string { return [...]string{"resume", "slot lost", "forked", "foreign"}[v] }

// Judge compares the server with the origin of stored rows, the end of the last
// stored commit, and the position that the slot may have been confirmed up to.
func (s Server) Judge(stored model.Origin, lastCommit, position model.LSN) Verdict {
	if stored.SystemID != s.Origin.SystemID || stored.DatabaseOID != s.Origin.DatabaseOID || stored.Slot != s.Origin.Slot {
		return Foreign
	}
	shared, related := s.Shared(stored.Timeline)
	switch {
	case !related || shared < lastCommit:
		return Forked
	case s.Slot == nil || s.Slot.Lost || s.Slot.Confirmed == 0 || s.Slot.Confirmed > position:
		return SlotLost
	case stored.Timeline != s.Origin.Timeline && s.Slot.Confirmed > shared:
		// It has skipped part of the new timeline, which nothing stored has seen.
		return SlotLost
	}
	return Resume
}

// Shared gives how much of a timeline is in the server's history. A stored
// position above that describes WAL which this server never had, and must not be
// confirmed to it.
func (s Server) Shared(timeline int32) (end model.LSN, related bool) {
	for _, earlier := range s.History {
		if earlier.Timeline == timeline {
			return earlier.End, true
		}
	}
	return s.Flushed, timeline == s.Origin.Timeline
}

// Lag is what the slot costs the server.
type Lag struct {
	Flushed model.LSN
	// Retained is the bytes of WAL that the slot holds back.
	Retained int64
	// Room is how many more it may hold before it is invalidated, if Limited.
	Room    int64
	Limited bool
	// Clock is the server's time, which commits are stamped with.
	Clock model.Moment
}

// Lag is one cheap query.
func (s *Source) Lag(ctx context.Context) (Lag, error) {
	const sql = `
		SELECT flushed - '0/0', greatest(flushed - restart_lsn, 0), greatest(safe_wal_size, 0), safe_wal_size IS NOT NULL,
			(extract(epoch FROM clock_timestamp()) * 1000000)::int8
		FROM pg_current_wal_flush_lsn() AS flushed LEFT JOIN pg_replication_slots ON slot_name = $1`
	var lag Lag
	err := s.listing().scan(ctx, "measuring lag", sql, []any{s.slot}, (*uint64)(&lag.Flushed), &lag.Retained, &lag.Room, &lag.Limited, (*int64)(&lag.Clock))
	return lag, err
}
