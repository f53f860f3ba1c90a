package testenv

import "testing"

func TestFingerprint(t *testing.T) {
	of := func(idsAndDocuments ...string) (f Fingerprint) {
		for i := 0; i < len(idsAndDocuments); i += 2 {
			Must(t, f.Add(idsAndDocuments[i], []byte(idsAndDocuments[i+1])))
		}
		return f
	}
	want := of("1", `{"a": 1.50, "b": 2}`, "2", `{"a": 3}`)
	if of("2", `{"a":3,"_waldex":{}}`, "1", `{"b":2,"a":1.5}`) != want {
		t.Error("equal documents in another order have another fingerprint")
	}
	for change, got := range map[string]Fingerprint{
		"another value": of("1", `{"a": 1.51, "b": 2}`, "2", `{"a": 3}`),
		"swapped ids":   of("2", `{"a": 1.50, "b": 2}`, "1", `{"a": 3}`),
		"one missing":   of("2", `{"a": 3}`),
	} {
		if got == want {
			t.Errorf("%s leaves the fingerprint as it was", change)
		}
	}
}
