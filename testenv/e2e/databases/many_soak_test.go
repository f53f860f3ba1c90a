//go:build soak

package databases

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"waldex/testenv"
)

func TestFiftyDatabasesFitInWhatCheckAsksFor(t *testing.T) {
	w := prepare(t, map[string]string{"max_replication_slots": "50", "max_wal_senders": "51", "max_connections": "69"}, config)
	var tenants []string
	for i := range 50 {
		tenants = append(tenants, fmt.Sprint(i))
	}
	w.signUp(tenants...)
	w.run(0, []string{"check"}, "need 66 connections", "room for 0 more")
	testenv.Must(t, w.node.Start())
	w.requireEqual(tenants...)
	for _, tenant := range tenants {
		w.db(tenant).Exec(t, "UPDATE people SET name = name || ' again'")
	}
	w.ok("resync")
	w.ok("verify", w.alias)
	w.requireEqual(tenants...)
	w.awaitHealthy(len(tenants))
	log, err := os.ReadFile(w.postgres.LogFile)
	testenv.Must(t, err)
	for line := range strings.Lines(string(log)) {
		if strings.Contains(line, "too many clients") || strings.Contains(line, "max_wal_senders") || strings.Contains(line, "slots are in use") {
			t.Fatal(line)
		}
	}
}
