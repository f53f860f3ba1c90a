package raftstate

import (
	"testing"

	"waldex/internal/model"
)

// A removal at one below the version must still be above the copy that it is for.
func TestAServersVersionsLeaveRoomForARemoval(t *testing.T) {
	a := &application{State: &State{}}
	for _, position := range []model.LSN{0, 100, 101, 200} {
		server := &Source{Commit: model.Commit{End: 100}}
		if a.tick(server, position, 0); server.Commit.End-1 <= 100 || server.Commit.End < position {
			t.Errorf("a commit at %d raises version 100 to %d", position, server.Commit.End)
		}
	}
}
