package api

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"waldex/internal/plan"
)

func TestDefinitionsKeepTheirPlacesAndRefuseAnUnknownKey(t *testing.T) {
	at := plan.Position{File: "waldex.yaml", Line: 7}
	sent, err := json.Marshal(Definitions{{Name: "products", HardDeletes: true, MappingsAt: at}})
	must(t, err)
	var received Definitions
	must(t, json.Unmarshal(sent, &received))
	if len(received) != 1 || !received[0].HardDeletes || received[0].MappingsAt != at {
		t.Errorf("received %+v", received)
	}
	newer := bytes.Replace(sent, []byte(`"hard_deletes"`), []byte(`"a_later_key"`), 1)
	if err := json.Unmarshal(newer, &received); err == nil || !strings.Contains(err.Error(), "a_later_key") {
		t.Errorf("a key of a later release gave %v", err)
	}
}
