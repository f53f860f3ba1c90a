// Package raftstate is the state machine that every member applies the raft log
// to: the rows that definitions use, the marks that say which documents are out
// of date, and the progress of loads and builds. It alone knows Pebble and its
// keys. The raft node that drives it is in raftstate/consensus.
//
// Its invariants:
//
//   - It is deterministic. It reads no clock, network or local setting, and
//     members that applied the same entries hold the same bytes, however often
//     each of them crashed on the way.
//   - A row change and its marks are in one Pebble batch. Pebble's own log is
//     off, so a crash loses a suffix of the batches, and the raft log restores it.
//   - A View shows whole transactions. An entry too large for one batch is
//     applied in several, with its progress in each. Until the last, also after a
//     crash, the store gives no view.
//   - An entry copies and writes only the records of the State that it changes, and
//     wakes only the topics that these are in.
//   - Work that grows with a table is a chore, done a page in each entry. An index
//     that is not whole is not read, and truncated rows stand for their marks.
//   - A command that depends on a state names it, and is refused with ErrStale,
//     changing nothing, if that has passed.
//   - A mark that no commit made is not served until the version has moved on.
package raftstate
