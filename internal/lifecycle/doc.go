// Package lifecycle has the phases of a generation, and the events that lead from one
// to the next. It is pure: raftstate stores each generation's Phase, and does the work
// that goes with a transition.
//
// The usual way is
//
//	MainLoading ──────▶ MainSyncing ──────┬─▶ Serving ─▶ PreviousSyncing ─▶ Retired ─▶ Gone
//	CandidateLoading ─▶ CandidateSyncing ─┘
//
// and the table in phase_test.go has every other.
//
// A pause and a halt are no phases. Each can come in any phase, stops only the writes,
// and leaves the phase to move on meanwhile.
//
// To add a phase, give it a constant and a row of phases, name it in the rows that lead
// to it, and add its line to the test's table. Then have a command of raftstate call
// advance with the event. Format 1 knows only the phases in raftstate/format1.go, so
// that command must wait for a later format.
package lifecycle
