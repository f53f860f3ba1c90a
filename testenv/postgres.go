package testenv

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// PostgresOptions describes a server. The zero value is ready for logical replication and trusts every client.
type PostgresOptions struct {
	Version    int               // the major version; default PostgresVersion()
	Minor      int               // the minor version, without pgvector; default the newest
	Settings   map[string]string // for postgresql.conf, over the defaults; fsync is off unless set here
	Encoding   string            // default UTF8, always with the C locale unless InitdbArgs names another
	InitdbArgs []string
	Locales    []string // libc's locales that it is to have, such as ja_JP.UTF-8
	PostGIS    bool     // has the extension, in place of pgvector
	TLS        bool     // accept only TLS connections with a SCRAM password
	Listen     []string // addresses besides 127.0.0.1, such as one that a network namespace can reach
}

// Postgres is a server whose superuser is postgres. Start, Stop and the like are for one goroutine at a time.
type Postgres struct {
	Major    int
	Port     int
	Address  string // 127.0.0.1:Port
	DataDir  string
	LogFile  string
	Password string // the superuser's, with TLS
	CAFile   string // the authority behind the certificate for 127.0.0.1 and localhost, with TLS

	prefix string
	// locales is the directory of those that were asked for.
	locales string
	home    serverHome
	proc    *process
}

const newestPostgres = 18

// PostgresVersion is the major version of the shared server, and of others by default.
func PostgresVersion() int {
	text := cmp.Or(os.Getenv("WALDEX_TEST_POSTGRES_VERSION"), strconv.Itoa(newestPostgres))
	major, err := strconv.Atoi(text)
	if err != nil {
		panic(fmt.Sprintf("WALDEX_TEST_POSTGRES_VERSION is %q; set it to a major version such as 18", text))
	}
	return major
}

// VersionWithICU is [PostgresVersion], unless conda-forge builds that without ICU.
func VersionWithICU() int {
	if major := PostgresVersion(); major > 14 {
		return major
	}
	return newestPostgres
}

var sharedPostgres = sync.OnceValues(func() (*Postgres, error) { return StartPostgres(PostgresOptions{}) })

// NewPostgres starts a server for this test alone.
func NewPostgres(t T, options PostgresOptions) *Postgres {
	t.Helper()
	pg, err := StartPostgres(options)
	Must(t, err)
	closeAfter(t, "Postgres", pg.LogFile, pg.Close)
	return pg
}

// StartPostgres starts a new server, with contrib and, from version 14, pgvector.
func StartPostgres(options PostgresOptions) (*Postgres, error) {
	major := cmp.Or(options.Version, PostgresVersion())
	prefix, err := installFor(major, options)
	if err != nil {
		return nil, err
	}
	pg, err := preparePostgres(major, prefix)
	if err != nil {
		return nil, err
	}
	if pg.locales, err = installLocales(options.Locales); err != nil {
		return nil, err
	}
	settings := map[string]string{
		"listen_addresses":        strings.Join(append([]string{"127.0.0.1"}, options.Listen...), ","),
		"unix_socket_directories": "",
		"wal_level":               "logical",
		"max_replication_slots":   "100",
		"max_wal_senders":         "100",
		"max_connections":         "300",
		"fsync":                   "off",
		"jit":                     "off",
		"timezone":                "UTC",
		// Files in the data directory go when it goes; those in /dev/shm would outlast a crash.
		"dynamic_shared_memory_type": "mmap",
	}
	args := []string{
		"--pgdata", pg.DataDir, "--username", "postgres", "--no-sync", "--locale", "C",
		"--encoding", cmp.Or(options.Encoding, "UTF8"),
	}
	access := "host all all all trust\nhost replication all all trust\n"
	if options.TLS {
		access = "hostssl all all all scram-sha-256\nhostssl replication all all scram-sha-256\n"
		pg.Password = rand.Text()
		passwordFile := filepath.Join(pg.home.dir, "password")
		if err := pg.home.writeFile(passwordFile, pg.Password); err != nil {
			return nil, err
		}
		args = append(args, "--auth", "scram-sha-256", "--pwfile", passwordFile)
		settings["ssl"] = "on"
	}
	if options.Settings["wal_level"] == "minimal" {
		settings["max_wal_senders"] = "0" // or the server refuses to start
	}
	maps.Copy(settings, options.Settings)

	if err := runToEnd(pg.home.command(pg.Program("initdb"), append(args, options.InitdbArgs...)...)); err != nil {
		return nil, err
	}
	if options.TLS {
		if err := pg.issueCertificate(); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(pg.home.writeFile(filepath.Join(pg.DataDir, "pg_hba.conf"), access), pg.Configure(settings)); err != nil {
		return nil, err
	}
	return pg, pg.Start()
}

func installPostgres(major int) (prefix string, err error) {
	var extras []string
	if major >= 14 {
		extras = []string{"pgvector"}
	}
	return Install("postgresql", strconv.Itoa(major), extras...)
}

func installFor(major int, options PostgresOptions) (prefix string, err error) {
	switch {
	case options.PostGIS:
		return installAs(fmt.Sprintf("postgis-for-%d", major), "postgresql", strconv.Itoa(major), "postgis")
	case options.Minor != 0:
		return Install("postgresql", fmt.Sprintf("%d.%d", major, options.Minor))
	}
	return installPostgres(major)
}

// preparePostgres finds a server a home and a port.
func preparePostgres(major int, prefix string) (*Postgres, error) {
	home, err := newServerHome("postgres")
	if err != nil {
		return nil, err
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	return &Postgres{
		Major: major, Port: port, Address: loopback(port), prefix: prefix, home: home,
		DataDir: filepath.Join(home.dir, "data"), LogFile: filepath.Join(home.dir, "log"),
	}, nil
}

// Configure adds settings to postgresql.conf. They hold from the next Start or pg_reload_conf().
func (pg *Postgres) Configure(settings map[string]string) error {
	file, err := os.OpenFile(filepath.Join(pg.DataDir, "postgresql.conf"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	quote := strings.NewReplacer(`'`, `''`, `\`, `\\`)
	var lines strings.Builder
	for name, value := range settings {
		fmt.Fprintf(&lines, "%s = '%s'\n", name, quote.Replace(value))
	}
	_, err = file.WriteString(lines.String())
	return errors.Join(err, file.Close())
}

// Program returns the path of one of this version's programs, such as psql, pgbench or pg_recvlogical.
func (pg *Postgres) Program(name string) string { return filepath.Join(pg.prefix, "bin", name) }

// URL connects to a database as the superuser. It always has a query string, so more may be added with "&".
func (pg *Postgres) URL(database string) string {
	u := url.URL{Scheme: "postgres", User: url.User("postgres"), Host: pg.Address, Path: "/" + database, RawQuery: "sslmode=disable"}
	if pg.CAFile != "" {
		u.User = url.UserPassword("postgres", pg.Password)
		u.RawQuery = url.Values{"sslmode": {"verify-full"}, "sslrootcert": {pg.CAFile}}.Encode()
	}
	return u.String()
}

// Start starts a stopped server on the port it had, and returns when it answers queries.
func (pg *Postgres) Start() error {
	if pg.proc.alive() {
		return errors.New("this Postgres is already running")
	}
	cmd := pg.home.command(pg.Program("postgres"), "-D", pg.DataDir, "-p", strconv.Itoa(pg.Port))
	if pg.locales != "" {
		cmd.Env = append(cmd.Env, "LOCPATH="+pg.locales)
	}
	// On SIGQUIT the postmaster kills its backends and frees its shared memory, which SIGKILL would leave behind.
	proc, err := startLogged(cmd, syscall.SIGQUIT, pg.LogFile)
	if err != nil {
		return err
	}
	pg.proc = proc
	return proc.awaitReady(pg.LogFile, func() error { return pg.Open("postgres").Run("SELECT 1") })
}

// Stop is a fast shutdown: it ends sessions, writes a checkpoint, and waits for replication clients to confirm.
func (pg *Postgres) Stop() error { return pg.proc.stop(syscall.SIGINT) }

// Crash ends the server with no checkpoint, so that the next Start recovers from the WAL.
func (pg *Postgres) Crash() { pg.proc.kill() }

// Close ends the server and removes its files, snapshots included.
func (pg *Postgres) Close() {
	pg.Crash()
	_ = os.RemoveAll(pg.home.dir) // Shutdown tries again
}

// Snapshot copies the data directory of a stopped server, slots included, and returns the copy's path.
func (pg *Postgres) Snapshot() (string, error) {
	if pg.proc.alive() {
		return "", errors.New("stop or crash Postgres before taking a snapshot")
	}
	snapshot := filepath.Join(pg.home.dir, UniqueName("snapshot"))
	return snapshot, runToEnd(pg.home.command("cp", "-a", pg.DataDir, snapshot))
}

// Restore replaces the data directory of a stopped server with a snapshot.
func (pg *Postgres) Restore(snapshot string) error {
	if pg.proc.alive() {
		return errors.New("stop or crash Postgres before restoring a snapshot")
	}
	if err := os.RemoveAll(pg.DataDir); err != nil {
		return err
	}
	return runToEnd(pg.home.command("cp", "-a", snapshot, pg.DataDir))
}
