//go:build soak

package schemas

import (
	"fmt"
	"strings"
	"testing"

	"waldex/testenv"
)

// There are more tenants here than one entry of the log, one round of loads or one page takes.
func TestManyTenants(t *testing.T) {
	p := prepare(t)
	var tenants []string
	var script strings.Builder
	for i := range 210 {
		tenants = append(tenants, fmt.Sprint(i))
		script.WriteString(inTenant(tenants[i], "BEGIN; CREATE SCHEMA S; "+strings.Join(migration, "; ")+"; COMMIT;"))
	}
	p.db.Exec(t, script.String())
	testenv.Must(t, p.node.Start())
	for _, change := range []string{"SELECT", "UPDATE plans SET name = 'changed'"} {
		p.db.Exec(t, change)
		p.node.Wait(t)
		p.search.RequireEqual(t, p.alias, p.db, p.documents(tenants...))
	}
}
