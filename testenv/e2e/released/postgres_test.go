package released

import (
	"encoding/binary"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

// A store names its server's system identifier, OIDs, transaction ids and WAL positions. A data directory of
// Postgres is too large to keep and opens in one version only, so each test sets those counters on a new server.
const (
	systemIdentifier = 7_000_000_000_000_000_001
	firstOID         = "100000"
	firstWALFile     = "000000010000000000000100" // 0/10000000, in files of 1 MiB
)

// A slot continues a store if it stands between the store's last commit and the store's position, on a server that
// is past both. A recording commits below slotAt, and then streams on to storeAt.
const (
	slotAt   model.LSN = 0x10A00000
	storeAt  model.LSN = 0x10C00000
	serverAt model.LSN = 0x10E00000
	// postGISWAL moves all three on, for a schema that has that extension.
	postGISWAL = 16 << 20
)

// sameDatabase gives a database that waldex cannot tell from any other that it gave for this release.
func (r release) sameDatabase(t *testing.T) *testenv.DB {
	options := testenv.PostgresOptions{InitdbArgs: []string{"--wal-segsize=1"}, Settings: map[string]string{"autovacuum": "off"}}
	if r == clusterRelease {
		options.Version = 18 // keys and extensions take other OIDs in each version
		options.PostGIS, options.Locales, options.Settings["lc_monetary"] = true, []string{"ja_JP.UTF-8"}, "ja_JP.UTF-8"
	}
	pg := testenv.NewPostgres(t, options)
	testenv.Must(t, pg.Stop())
	resetCounters(t, pg)
	testenv.Must(t, pg.Start())
	db, err := pg.CreateDatabase("library")
	testenv.Must(t, err)
	db.Exec(t, `DO $$ BEGIN WHILE txid_current() < 2000 LOOP COMMIT; END LOOP; END $$`)
	db.Exec(t, r.read(t, "schema.sql"))
	return db
}

func resetCounters(t *testing.T, pg *testenv.Postgres) {
	// The identifier opens the control file. pg_resetwal keeps it, and fixes the checksum.
	control, err := os.OpenFile(filepath.Join(pg.DataDir, "global", "pg_control"), os.O_WRONLY, 0)
	testenv.Must(t, err)
	testenv.Must(t, errors.Join(binary.Write(control, binary.NativeEndian, uint64(systemIdentifier)), control.Close()))

	reset := exec.Command(pg.Program("pg_resetwal"), "--force", "-o", firstOID, "-l", firstWALFile, pg.DataDir)
	reset.Dir = pg.DataDir
	if os.Geteuid() == 0 {
		info, err := os.Stat(pg.DataDir)
		testenv.Must(t, err)
		owner := info.Sys().(*syscall.Stat_t)
		reset.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: owner.Uid, Gid: owner.Gid}}
	}
	if output, err := reset.CombinedOutput(); err != nil {
		t.Fatalf("pg_resetwal: %v\n%s", err, output)
	}
}

// skipWAL moves the server just past a position, and changes no row.
func (r release) skipWAL(t *testing.T, db *testenv.DB, position model.LSN) {
	if r == clusterRelease {
		position += postGISWAL
	}
	for testenv.Value[bool](t, db, `SELECT pg_current_wal_lsn() <= $1::pg_lsn`, position.String()) {
		db.Exec(t, `SELECT pg_switch_wal(), pg_logical_emit_message(true, 'filler', '')`)
	}
}

// continuingDatabase has the recorded rows, and a slot that continues the recorded store.
func (r release) continuingDatabase(t *testing.T, changes ...string) *testenv.DB {
	db := r.sameDatabase(t)
	for _, file := range changes {
		db.Exec(t, r.read(t, file))
	}
	r.skipWAL(t, db, slotAt)
	db.Exec(t, `SELECT pg_create_logical_replication_slot('released', 'pgoutput')`)
	r.skipWAL(t, db, serverAt)
	return db
}
