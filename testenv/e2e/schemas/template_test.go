package schemas

import (
	"testing"

	"waldex/testenv"
)

func TestAnotherTemplateRenamesTheTenants(t *testing.T) {
	p := prepare(t, "a", "b")
	p.edit("shop_{tenant}", "shop{tenant}")
	testenv.Must(t, p.node.Start())
	p.node.Wait(t)
	p.requireGeneration("_b", 1)

	// Its documents must not go unnoticed for having another name.
	p.in("b", `ALTER TABLE S.users RENAME name TO other`)
	p.awaitHalted("_b")
	p.edit("shop{tenant}", "shop_{tenant}")
	p.run(1, "tenant b is halted, so its documents may be missing", "apply", "--yes")
	p.requireGeneration("_b", 1)

	p.in("b", `ALTER TABLE S.users RENAME other TO name`)
	p.node.Wait(t)
	p.run(0, "", "swap", p.alias)
	p.requireEqual()
}
