package plan_test

import (
	"encoding/json"
	"testing"

	"waldex/internal/plan"
)

func TestASyntheticSourceIsKnownInEverySpelling(t *testing.T) {
	for settings, want := range map[string]bool{
		``:                                     true,
		`{"number_of_shards": 2}`:              true,
		`{"mapping.source.mode": "SYNTHETIC"}`: false,
		`{"index": {"mapping.source": {"mode": "disabled"}}}`:      false,
		`{"index.mode": "logsdb"}`:                                 false,
		`{"mode": "logsdb", "mapping": {"source.mode": "stored"}}`: true,
	} {
		if got := (&plan.Index{Settings: json.RawMessage(settings)}).KeepsSource(); got != want {
			t.Errorf("%s: got %t", settings, got)
		}
	}
}
