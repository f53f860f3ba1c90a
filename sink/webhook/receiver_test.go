package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"waldex/testenv"
)

func TestASecretSignsAsTheLibrariesReadIt(t *testing.T) {
	const key = "twenty-five bytes of key!"
	padded := base64.StdEncoding.EncodeToString([]byte(key))
	bare := strings.TrimRight(padded, "=")
	for secret, c := range map[string]struct {
		keys    []string
		refused bool
	}{
		"whsec_" + padded: {keys: []string{key}},
		"whsec_" + bare:   {keys: []string{key}},
		padded:            {keys: []string{key, padded}},
		bare:              {keys: []string{key, bare}},
		key:               {keys: []string{key}, refused: true},
	} {
		var want []string
		for _, key := range c.keys {
			mac := hmac.New(sha256.New, []byte(key))
			mac.Write([]byte("id.1.{}"))
			want = append(want, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
		}
		r, err := newReceiver("http://127.0.0.1", secret)
		testenv.Must(t, err)
		if got := strings.Fields(r.signature("id", "1", []byte("{}"))); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", secret, got, want)
		}
		if err := r.CheckSecret(); (err != nil) != c.refused || err != nil && strings.Contains(err.Error(), secret) {
			t.Errorf("%s: %v", secret, err)
		}
	}
}
