package consensus

import (
	"slices"
	"strings"

	"github.com/hashicorp/raft"
)

// A raft id is NAME/RANDOM, and a raft address is ID@HOST:PORT. The id in the
// address lets a connection insist on one incarnation of a member, and lets the
// old and the new incarnation share a host and port while the leader swaps them.

func newID(name string) raft.ServerID { return raft.ServerID(name + "/" + randomID()) }

func nameOf(id raft.ServerID) string {
	return string(id[:max(strings.LastIndexByte(string(id), '/'), 0)])
}

func raftAddress(id raft.ServerID, hostPort string) raft.ServerAddress {
	return raft.ServerAddress(string(id) + "@" + hostPort)
}

func splitAddress(address raft.ServerAddress) (id raft.ServerID, hostPort string) {
	at := strings.LastIndexByte(string(address), '@')
	return raft.ServerID(address[:max(at, 0)]), string(address[at+1:])
}

func hostPortOf(server raft.Server) string {
	_, hostPort := splitAddress(server.Address)
	return hostPort
}

func voter(id raft.ServerID, hostPort string) raft.Server {
	return raft.Server{Suffrage: raft.Voter, ID: id, Address: raftAddress(id, hostPort)}
}

// servers is a raft configuration.
type servers []raft.Server

// byName returns each member's latest incarnation; raft appends the servers it adds.
func (s servers) byName() map[string]raft.Server {
	members := make(map[string]raft.Server, len(s))
	for _, server := range s {
		members[nameOf(server.ID)] = server
	}
	return members
}

func (s servers) voters() servers {
	return slices.DeleteFunc(slices.Clone(s), func(server raft.Server) bool { return server.Suffrage != raft.Voter })
}

func (s servers) has(id raft.ServerID) bool {
	return slices.ContainsFunc(s, func(server raft.Server) bool { return server.ID == id })
}

// quorum reports whether present holds for a majority of the voters.
func (s servers) quorum(present func(raft.ServerID) bool) bool {
	voters, count := s.voters(), 0
	for _, server := range voters {
		if present(server.ID) {
			count++
		}
	}
	return count > len(voters)/2
}
