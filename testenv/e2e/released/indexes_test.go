package released

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"waldex/testenv"
)

// Indexes are kept as JSON, since a snapshot does not restore into an older OpenSearch.
type index struct {
	Aliases   json.RawMessage   `json:"aliases"`
	Mappings  json.RawMessage   `json:"mappings"`
	Settings  map[string]string `json:"settings"`
	Documents []testenv.Hit     `json:"documents"`
}

const (
	books       = "released_books"
	authors     = "released_authors"
	allIndexes  = "/released_*"
	uuidSetting = "index.uuid"
)

var historyUUID = regexp.MustCompile(`"history_uuid":"([^"]+)"`)

// emptySearch clears the indexes' names, which the store fixes, now and after the test.
func emptySearch(t *testing.T) *testenv.OpenSearch {
	search := testenv.SharedOpenSearch(t)
	remove := func() { search.Do(t, "DELETE", allIndexes, nil) }
	remove()
	t.Cleanup(remove)
	return search
}

func dumpIndexes(t *testing.T, search *testenv.OpenSearch) (indexes map[string]*index) {
	testenv.Must(t, search.Call("GET", allIndexes+"?flat_settings=true", nil, &indexes))
	for name, x := range indexes {
		maps.DeleteFunc(x.Settings, func(key, _ string) bool {
			return key == "index.creation_date" || key == "index.provided_name" || strings.HasPrefix(key, "index.version.")
		})
		search.Refresh(t, name)
		testenv.Must(t, search.EachDocument(name, func(hit testenv.Hit) error {
			x.Documents = append(x.Documents, hit)
			return nil
		}))
	}
	return indexes
}

// restoreIndexes gives a URL at which the indexes are as they were recorded. OpenSearch chooses an index's UUID
// itself, and waldex takes a new one for a restored backup, so a gateway shows the recorded one in its place. It hides
// the history of the shards, by which waldex would find them lost and write every document again.
func (r release) restoreIndexes(t *testing.T, search *testenv.OpenSearch) (url string) {
	var indexes map[string]*index
	testenv.Must(t, json.Unmarshal([]byte(r.read(t, indexesFile)), &indexes))
	var uuids []string
	for name, x := range indexes {
		recorded := x.Settings[uuidSetting]
		delete(x.Settings, uuidSetting)
		search.Do(t, "PUT", "/"+name, map[string]any{"aliases": x.Aliases, "mappings": x.Mappings, "settings": x.Settings})
		var made map[string]index
		testenv.Must(t, search.Call("GET", "/"+name+"?flat_settings=true", nil, &made))
		uuids = append(uuids, made[name].Settings[uuidSetting], recorded)
		_, statistics, err := search.Request("GET", "/"+name+"/_stats/indexing?level=shards", nil)
		testenv.Must(t, err)
		for _, history := range historyUUID.FindAllSubmatch(statistics, -1) {
			uuids = append(uuids, string(history[1]), "")
		}

		var bulk bytes.Buffer
		for _, hit := range x.Documents {
			fmt.Fprintf(&bulk, `{"index":{"_id":%q,"version":%d,"version_type":"external"}}`+"\n", hit.ID, hit.Version)
			testenv.Must(t, json.NewEncoder(&bulk).Encode(hit.Source))
		}
		if reply := search.Do(t, "POST", "/"+name+"/_bulk?refresh=true", bulk.Bytes()); reply["errors"] != false {
			t.Fatalf("restoring %s: %v", name, reply)
		}
	}
	asRecorded := strings.NewReplacer(uuids...)
	gateway := testenv.NewGateway(t, search.URL, nil)
	gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		r.Header.Del("Accept-Encoding")
		reply := httptest.NewRecorder()
		server.ServeHTTP(reply, r)
		w.Header().Set("Content-Type", reply.Header().Get("Content-Type"))
		w.WriteHeader(reply.Code)
		_, _ = asRecorded.WriteString(w, reply.Body.String()) // It fails only when the node has gone.
	})
	return gateway.URL
}
