package replication

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"waldex/internal/model"
)

// overruled are the libpq keywords for what waldex decides itself. pgx does not
// know them, and would send them to the server as settings.
var overruled = []string{
	"replication", "fallback_application_name", "load_balance_hosts", "sslcompression",
	"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count",
}

var (
	settingName = regexp.MustCompile(`^[\w.]+$`)
	// strayAt is an @ in a URL's path, or before the first value of its query.
	strayAt = regexp.MustCompile(`^postgres(ql)?://[^/]*/[^=]*@`)
)

func (s *Source) parseURL(key, url string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, s.problem("source_config", "Correct the path, or let this user read the file.", "%s: %v", key, file)
	}
	if err != nil || url == "" || spillsPassword(url, &config.ConnConfig.Config) {
		// The parser's own message may quote the password.
		return nil, s.problem("source_config",
			"Write it as postgres://user:password@host:5432/database, with special characters percent-encoded.",
			"%s is not a Postgres connection string", key)
	}
	conn := &config.ConnConfig.Config
	maps.DeleteFunc(conn.RuntimeParams, func(name, value string) bool {
		return pinned[strings.ToLower(name)] != "" || slices.Contains(overruled, name) || name == "gssencmode" && value != "require"
	})
	settings := conn.RuntimeParams
	conn.RuntimeParams = map[string]string{"options": settings["options"]}
	delete(settings, "options")
	addSettings(conn, settings)
	addSettings(conn, pinned)
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = 4 * time.Second // for each host
	}
	dialer := net.Dialer{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 3 * time.Second, Count: 3}}
	conn.DialFunc = dialer.DialContext
	s.attach(config)
	return config, nil
}

// attach makes the sessions of a config this source's.
func (s *Source) attach(config *pgxpool.Config) {
	conn := &config.ConnConfig.Config
	conn.BuildFrontend = s.newFrontend
	conn.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		if err := s.prepareSession(ctx, conn); err != nil {
			return err
		}
		return s.takeOverConversion(ctx, conn)
	}
	config.AfterConnect = s.preferText
}

// spillsPassword finds a password with an unescaped @, / or space. Its end is then
// read as the host, the database or a setting, which error messages name.
func spillsPassword(url string, conn *pgconn.Config) bool {
	for name := range conn.RuntimeParams {
		if !settingName.MatchString(name) {
			return true
		}
	}
	spilt := func(host string) bool { return strings.Contains(host, "@") && !strings.HasPrefix(host, "/") }
	return strayAt.MatchString(url) || spilt(conn.Host) ||
		slices.ContainsFunc(conn.Fallbacks, func(other *pgconn.FallbackConfig) bool { return spilt(other.Host) })
}

// Follows says which server the stored rows came from. Among several hosts, one
// that is still on an earlier timeline of it is passed over: that is a former
// primary which came back, and following it would undo all that was written since.
func (s *Source) Follows(origin model.Origin) { s.followed.Store(&origin) }

func (s *Source) hasSeveralHosts() bool {
	return slices.ContainsFunc(s.primary.Fallbacks, func(other *pgconn.FallbackConfig) bool {
		return other.Host != s.primary.Host || other.Port != s.primary.Port
	})
}

// requirePrimary is target_session_attrs=read-write, except that a role may be
// read-only by default.
func (s *Source) requirePrimary(ctx context.Context, conn *pgconn.PgConn) error {
	severalHosts := s.hasSeveralHosts()
	standby := conn.ParameterStatus("in_hot_standby") == "on"
	switch {
	case standby && severalHosts:
		return errors.New("it is a standby")
	case standby:
		return s.problem("source_is_standby", "Point url at the primary, or list every host in it. A standby belongs in replica_url.",
			"the server is a standby")
	case !severalHosts:
		return nil
	case conn.ParameterStatus("default_transaction_read_only") == "on":
		row, err := lastRow(ctx, conn, "SELECT source FROM pg_settings WHERE name = 'default_transaction_read_only'")
		if err != nil {
			return err
		} else if row[0] == "configuration file" {
			return errors.New("it is read-only")
		}
	}
	return s.refuseFormerPrimary(ctx, conn)
}

func (s *Source) refuseFormerPrimary(ctx context.Context, conn *pgconn.PgConn) error {
	followed := s.followed.Load()
	if other := s.listing().databases.furthest.Load(); followed == nil || other != nil && other.Timeline > followed.Timeline {
		followed = other
	}
	if followed == nil || followed.Timeline <= 1 {
		return nil
	}
	row, err := lastRow(ctx, conn, "SELECT (pg_control_system()).system_identifier, "+timelineSQL)
	if serverError(err).Code == insufficientPrivilege {
		return nil // its history is still judged before anything is read
	} else if err != nil {
		return err
	}
	timeline, err := strconv.Atoi(row[1])
	if err == nil && row[0] == followed.SystemID && timeline < int(followed.Timeline) {
		return fmt.Errorf("it is a former primary, on timeline %d where waldex has reached %d; to go back to it, make it the URL's only host",
			timeline, followed.Timeline)
	}
	return err
}
