package main

import (
	"os/exec"
	"slices"
	"strings"

	"waldex/testenv"
)

var peerNames = []string{"flusso", "pgsync", "debezium"}

// installPeers fetches those that are measured within other scenarios. flusso has its own.
func (b *bench) installPeers(names []string) {
	b.programs = map[string][]*testenv.Program{}
	if slices.Contains(names, "pgsync") {
		progress("installing PGSync")
		b.pgsync = &pgsync{bench: b}
		b.withPGSync((*pgsync).install)
	}
	if slices.Contains(names, "debezium") {
		progress("installing Debezium")
		b.debezium = &debezium{bench: b}
		b.withDebezium((*debezium).install)
	}
}

func (b *bench) withPGSync(do func(*pgsync)) {
	if b.pgsync != nil && !b.peerRuns("PGSync", func() { do(b.pgsync) }) {
		b.pgsync = nil
	}
}

func (b *bench) withDebezium(do func(*debezium)) {
	if b.debezium != nil && !b.peerRuns("Debezium", func() { do(b.debezium) }) {
		b.debezium = nil
	}
}

// peerRuns reports a peer's failure in place of its figures, and clears away what it left.
func (b *bench) peerRuns(name string, do func()) bool {
	err := attempt(do)
	if err == nil {
		return true
	}
	progress("%.3000v", err)
	b.note(name, "could not be run from here on: %s", firstLine(err))
	b.endPeer(name)
	return false
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}

// launch starts one of a peer's processes.
func (b *bench) launch(peer string, cmd *exec.Cmd) *testenv.Program {
	program := must(testenv.StartProgram(cmd))
	b.programs[peer] = append(b.programs[peer], program)
	return program
}

// endPeer ends a peer's processes and drops its slot, whose name has the peer's in it.
func (b *bench) endPeer(peer string) {
	for _, program := range b.programs[peer] {
		program.Kill()
	}
	delete(b.programs, peer)
	b.dropSlots(peer)
}
