package main

import (
	"os/exec"
	"testing"

	"waldex/testenv"
)

func TestOnlyASingleNodeTakesItsNameFromItsDataDirectory(t *testing.T) {
	db, search := testenv.Shop(t, 10), testenv.SharedOpenSearch(t)
	config := shopConfig(t, search.IndexName(t, "named"))
	node := testenv.RunNode(t, testenv.NodeOptions{Name: "former-host", Config: config, Env: testenv.Connections(db, search)})
	node.Wait(t)
	node.Terminate()

	expect(t, node.CLI("run", "--node", "other", "--http", node.HTTP), 1, `belongs to member "former-host"`)
	testenv.Must(t, node.WriteConfig(config+"cluster: {members: {former-host: '"+testenv.FreeAddress(t)+"', b: '"+testenv.FreeAddress(t)+"'}}\n"))
	expect(t, node.CLI("run", "--http", node.HTTP), 2, "cluster.members has no such member")

	testenv.Must(t, node.WriteConfig(config))
	binary, err := testenv.Binary()
	testenv.Must(t, err)
	unnamed := node.Command("run", "--http", node.HTTP)
	run := exec.Command(binary, unnamed.Args...)
	run.Env = append(run.Environ(), unnamed.Env...)
	program, err := testenv.StartProgram(run)
	testenv.Must(t, err)
	defer program.Kill()
	testenv.Must(t, program.Await(func() error { return node.CLI("wait").Err() }))
	expect(t, node.CLI("member", "list"), 0, "former-host")
}
