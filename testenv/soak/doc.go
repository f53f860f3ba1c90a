// Package soak runs three nodes in network namespaces of their own, and strikes
// them with seeded random faults and operators' commands while a writer moves
// stock and a reader searches the alias and gets documents by id. Healing is on,
// and the run fails if it ever finds something to fix. It needs root and iproute2:
//
//	go test -tags soak -v -timeout 2h ./testenv/soak -faults 300 -seed 7
//
// The seed fixes the faults, their targets and their lengths, but not how
// processes interleave, so a failure may take a few runs to come again.
package soak
