package consensus

import (
	"bytes"
	"encoding/json"
	"testing"

	"waldex/testenv"
)

// Other releases read and write these, so a name or a number may be added and never changed.
func TestFilesAndMessagesKeepTheirFields(t *testing.T) {
	const (
		info    = `"name":"a","version":"0.2.0","format":1,"reads":2,"cluster":"c","epoch":3`
		members = `[{"Suffrage":0,"ID":"a/1","Address":"a/1@h:1"},{"Suffrage":1,"ID":"b/1","Address":"b/1@h:2"}]`
	)
	var snapshot marker
	for into, text := range map[any]string{
		new(identity): `{"name":"a","format":1,"id":"a/1","cluster":"c","epoch":3,"joined":true,"installed":4,"setting_aside":true}`,
		&snapshot:     `{"index":5,"term":6,"servers":` + members + `,"servers_index":1,"applied":4,"received":true}`,
		new(request):  `{` + info + `,"purpose":"raft","to":"b/1"}`,
		new(reply): `{` + info + `,"id":"a/1","state":"member","listed":["a"],"servers":` + members + `,"term":6,"leads":true,"caught_up":true,` +
			`"durable":4,"disk_free":7,"cert_expires":"2030-01-01T00:00:00Z","cert_error":"e","refusal":{"code":"c","message":"m","fix":"f"}}`,
		new(manifest):   `{"applied":4,"files":1}`,
		new(fileHeader): `{"name":"f","size":8}`,
		new(receipt):    `{"error":"e"}`,
	} {
		testenv.Must(t, json.Unmarshal([]byte(text), into))
		written, err := json.Marshal(into)
		testenv.Must(t, err)
		if !bytes.Equal(written, []byte(text)) {
			t.Errorf("a %T was read as\n%s\nand written as\n%s", into, text, written)
		}
	}
	if voters := snapshot.Servers.voters(); len(voters) != 1 || voters[0].ID != "a/1" {
		t.Errorf("the voters are %v", voters)
	}
	words, err := json.Marshal([]any{forReport, forRaft, forCheckpoint, forCommands, stateStarting, stateEmpty, stateMember, stateUnusable})
	testenv.Must(t, err)
	if string(words) != `["report","raft","checkpoint","commands","starting","empty","member","unusable"]` {
		t.Errorf("the purposes and states are %s", words)
	}
}
