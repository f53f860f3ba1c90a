// Package consensus is the raft node: it replicates opaque entries into a Machine.
//
// A Node lasts as long as the process. It runs one replica after another: a
// replica is the open files and the raft instance over them, and it ends when
// the files turn out to be damaged or out of date.
//
// # What is here, and why
//
// Elections, replication, commitment and changes of configuration are
// hashicorp/raft's, and the log's files are raft-wal's. They lack:
//
//   - A data directory that is locked, checked, and replaced from the other members
//     when damaged: datadir.go, lostfiles.go, open.go, wal.go, recover.go.
//   - One port with TLS that refuses another cluster, member or format:
//     port.go, handshake.go, stream.go, format.go.
//   - Members that find each other, rejoin, and get a vote when they have caught up,
//     with no operator: join.go, poll.go, autopilot.go, membership.go, status.go.
//   - Limits in bytes, since raft's count entries, and a Machine that may be slow:
//     log.go, applier.go, transport.go.
//   - A store on disk as the snapshot, sent beside raft's main loop: marker.go,
//     checkpoint.go, store.go, followers.go.
//   - Leadership as a context, whose proposals commit in order or not at all: term.go.
//   - Rare heartbeats together with a quick failover, since raft derives both from
//     one timeout: timers.go, and the retries in transport.go.
//
// A few functions guard against faults of the libraries, and say so: Term.Verify,
// transport.SetHeartbeatHandler, transport.intercept, replica.markerSaved and
// unsealTail. What is relied on beyond their documentation is in library_test.go.
//
// # Invariants
//
//   - A raft id names one incarnation of one data directory. A member that lost its
//     files gets a new id and answers no call for the old one, so it never votes
//     twice. The leader swaps the ids, and gives the vote back after catch-up.
//   - Only the first listed member founds a cluster, and only when all listed
//     members answer that they are empty. A member belongs to a cluster from its
//     second log entry on; until then nothing can have been committed with its
//     help, and it may start over.
//   - Raft never waits for the Machine and holds no backlog in memory. It sees
//     the log without payloads: the applier and the transport read those.
//   - A snapshot is a marker that says how much the store holds durably. It is
//     written after the store holds that much, and the log is trimmed after that.
//   - Once the log has failed, no message leaves the replica.
//   - Files are set aside only while a leader and a quorum can replace them.
//   - Recover starts a new epoch. Raft traffic stays within one epoch, and a
//     member that meets a later one gives way to it.
package consensus
