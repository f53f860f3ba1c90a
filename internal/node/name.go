package node

import (
	"cmp"

	"waldex/internal/config"
	"waldex/raftstate/consensus"
)

// Self gives this member's settings. A single node that is given no name keeps the one in
// its data directory, since a container gets a new host name with each start. A member of
// a larger cluster does not: a copy of its machine would then vote in its name.
func Self(file *config.Config, flags config.Node) (config.Node, error) {
	self, err := file.Node(flags)
	if err != nil || flags.Name != "" || file.NamesNode() {
		return self, err
	}
	cluster, err := file.Cluster()
	if len(cluster.Members) <= 1 {
		self.Name = cmp.Or(consensus.Owner(self.DataDir), self.Name)
	}
	return self, err
}
