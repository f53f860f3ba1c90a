package consensus

import (
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"waldex/testenv"
)

// Raft counts the whole batch as stored if the answer is a success.
func TestLargeBatchTravelsInPartsUntilOneIsRefused(t *testing.T) {
	files, err := openLogFiles(t.TempDir(), appendBytes, hclog.NewNullLogger())
	testenv.Must(t, err)
	defer files.Close()
	var headers []*raft.Log
	for index := uint64(1); index <= 5; index++ {
		testenv.Must(t, files.write([]*raft.Log{{Index: index, Term: index, Data: make([]byte, appendBytes/2)}}))
		headers = append(headers, &raft.Log{Index: index, Term: index})
	}
	listen := func() *raft.NetworkTransport {
		end, err := raft.NewTCPTransport("127.0.0.1:0", nil, 1, testenv.Patience, io.Discard)
		testenv.Must(t, err)
		t.Cleanup(func() { _ = end.Close() })
		return end
	}
	far := listen()
	near := &transport{NetworkTransport: listen(), replica: &replica{log: &raftLog{files: files}}, followers: followers{byID: map[raft.ServerID]follower{}}}

	parts := []string{"after 0/0: 2 entries", "after 2/2: 2 entries", "after 4/4: 1 entries"}
	for refused := range len(parts) + 1 {
		var answer raft.AppendEntriesResponse
		done := make(chan error, 1)
		go func() {
			done <- near.AppendEntries("b", far.LocalAddr(), &raft.AppendEntriesRequest{Term: 5, Entries: headers}, &answer)
		}()
		var received []string
		for waiting := true; waiting; {
			select {
			case call := <-far.Consumer():
				part := call.Command.(*raft.AppendEntriesRequest)
				call.Respond(&raft.AppendEntriesResponse{Success: len(received) != refused}, nil)
				received = append(received, fmt.Sprintf("after %d/%d: %d entries", part.PrevLogEntry, part.PrevLogTerm, len(part.Entries)))
			case err := <-done:
				testenv.Must(t, err)
				waiting = false
			}
		}
		if !slices.Equal(received, parts[:min(refused+1, len(parts))]) || answer.Success != (refused == len(parts)) {
			t.Errorf("with part %d refused, the follower got %q and raft was told of success: %t", refused, received, answer.Success)
		}
	}
}
