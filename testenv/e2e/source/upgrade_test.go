//go:build soak

package source

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"waldex/testenv"
)

// TestAMajorUpgrade takes the steps that docs/postgres.md gives.
func TestAMajorUpgrade(t *testing.T) {
	t.Parallel()
	checksums := []string{"--data-checksums"} // the two must agree, and their defaults differ
	old := testenv.NewPostgres(t, testenv.PostgresOptions{Version: 14, InitdbArgs: checksums})
	next := testenv.NewPostgres(t, testenv.PostgresOptions{Version: 18, InitdbArgs: checksums})
	l := newLibrary(t, old.Database(t))
	l.start(t)
	requireResult(t, l.CLI("teardown", "--slot-only", "--yes"), 0)
	l.db.Exec(t, "DELETE FROM books WHERE id = 20")
	testenv.Must(t, old.Stop())
	testenv.Must(t, next.Stop())
	for _, pg := range []*testenv.Postgres{old, next} { // pg_upgrade connects through a socket
		testenv.Must(t, os.WriteFile(filepath.Join(pg.DataDir, "pg_hba.conf"), []byte("local all all trust\nhost all all 127.0.0.1/32 trust\n"), 0o600))
	}

	upgrade := exec.Command(next.Program("pg_upgrade"), "--username", "postgres", "--no-sync",
		"--old-bindir", filepath.Dir(old.Program("postgres")), "--old-datadir", old.DataDir, "--new-datadir", next.DataDir)
	upgrade.Dir = filepath.Dir(next.DataDir)
	if os.Geteuid() == 0 {
		info, err := os.Stat(next.DataDir)
		testenv.Must(t, err)
		owner := info.Sys().(*syscall.Stat_t)
		upgrade.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: owner.Uid, Gid: owner.Gid}}
	}
	if output, err := upgrade.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	next.Port, next.Address = old.Port, old.Address
	testenv.Must(t, next.Start())

	requireResult(t, l.CLI("resync"), 1, "resync --adopt")
	requireResult(t, l.CLI("resync", "--adopt", "--yes"), 0)
	l.requireFlowing(t)
	l.requireGeneration(t, 2)
	l.requireFootprint(t, "1 slots, 1 publications")
}
