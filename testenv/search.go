package testenv

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"
)

// httpClient keeps no connections, so that none is stale after a server restarts.
var httpClient = &http.Client{Timeout: 3 * Patience, Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true, TLSClientConfig: anyAuthority}}

// anyAuthority is for the tests' own requests to the servers that they started, each of which has its own authority.
var anyAuthority = &tls.Config{InsecureSkipVerify: true}

// Request sends one request and returns the reply, whatever its status. A body that is a string or []byte goes as
// it is, nil is no body, and anything else is encoded as JSON.
func (s *OpenSearch) Request(method, path string, body any) (status int, reply []byte, err error) {
	var content []byte
	switch body := body.(type) {
	case nil:
	case string:
		content = []byte(body)
	case []byte:
		content = body
	default:
		if content, err = json.Marshal(body); err != nil {
			return 0, nil, err
		}
	}
	request, err := http.NewRequest(method, s.URL+"/"+strings.TrimPrefix(path, "/"), bytes.NewReader(content))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := httpClient.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	reply, err = io.ReadAll(response.Body)
	return response.StatusCode, reply, err
}

// Call is a Request that must succeed. Unless result is nil the reply is decoded into it, with json.Number for
// numbers that have no other type.
func (s *OpenSearch) Call(method, path string, body, result any) error {
	status, reply, err := s.Request(method, path, body)
	// A change of low priority, such as a pipeline's, is dropped after 30 s behind other tests' indexes.
	for began := time.Now(); status == http.StatusServiceUnavailable && time.Since(began) < Patience &&
		bytes.Contains(reply, []byte("process_cluster_event_timeout_exception")); {
		status, reply, err = s.Request(method, path, body)
	}
	if err != nil {
		return err
	}
	if status >= 300 {
		return fmt.Errorf("%s %s: status %d: %.1000s", method, path, status, reply)
	}
	if result == nil || len(reply) == 0 {
		return nil
	}
	return decodeExact(reply, result)
}

func decodeExact(text []byte, result any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(result)
}

// Do is Call for tests, where the reply is a JSON object.
func (s *OpenSearch) Do(t T, method, path string, body any) map[string]any {
	t.Helper()
	var reply map[string]any
	Must(t, s.Call(method, path, body, &reply))
	return reply
}

// IndexName returns a name that no other test has. When the test ends, every index whose name starts with it is
// deleted; call it before starting a node that writes there, so that the node is stopped first.
func (s *OpenSearch) IndexName(t T, prefix string) string {
	name := UniqueName(prefix)
	s.DeleteAfter(t, name)
	return name
}

// DeleteAfter deletes, when the test ends, every index whose name starts so.
func (s *OpenSearch) DeleteAfter(t T, name string) {
	t.Cleanup(func() {
		all := url.PathEscape(name) + "*?expand_wildcards=all"
		err := s.Call(http.MethodDelete, all, nil, nil)
		if err != nil && strings.Contains(err.Error(), "index_not_found_exception") {
			// The node was killed while it deleted a retired generation. OpenSearch had
			// matched that one too, and then deleted none.
			err = s.Call(http.MethodDelete, all, nil, nil)
		}
		if err != nil && !errors.Is(err, syscall.ECONNREFUSED) { // a test may leave its own server stopped
			t.Errorf("delete the test's indexes: %v", err)
		}
	})
}

// Refresh makes all that was written to an index or alias searchable.
func (s *OpenSearch) Refresh(t T, index string) {
	t.Helper()
	s.Do(t, http.MethodPost, url.PathEscape(index)+"/_refresh", nil)
}

// A Hit is a document as a search returns it.
type Hit struct {
	Index   string          `json:"_index"`
	ID      string          `json:"_id"`
	Version int64           `json:"_version"`
	Source  json.RawMessage `json:"_source"`
}

// EachDocument visits all that a search of an index or alias finds at this moment. It does not refresh, so it sees
// what an application would.
func (s *OpenSearch) EachDocument(index string, visit func(Hit) error) error {
	path := url.PathEscape(index) + "/_search?scroll=5m"
	body := map[string]any{"size": 2000, "sort": "_doc", "version": true}
	var scrollID string
	defer func() {
		if scrollID != "" {
			_ = s.Call(http.MethodDelete, "_search/scroll", map[string]any{"scroll_id": scrollID}, nil) // or it expires
		}
	}()
	for {
		var page struct {
			ScrollID string                          `json:"_scroll_id"`
			Shards   struct{ Total, Successful int } `json:"_shards"`
			Hits     struct{ Hits []Hit }
		}
		if err := s.Call(http.MethodPost, path, body, &page); err != nil {
			return err
		}
		scrollID = page.ScrollID
		if page.Shards.Successful < page.Shards.Total {
			return fmt.Errorf("read %s: %d of %d shards answered", index, page.Shards.Successful, page.Shards.Total)
		}
		if len(page.Hits.Hits) == 0 {
			return nil
		}
		for _, hit := range page.Hits.Hits {
			if err := visit(hit); err != nil {
				return err
			}
		}
		path, body = "_search/scroll", map[string]any{"scroll": "5m", "scroll_id": scrollID}
	}
}

// Versions gives the version of each document that a search finds.
func (s *OpenSearch) Versions(t T, index string) map[string]int64 {
	t.Helper()
	versions := map[string]int64{}
	Must(t, s.EachDocument(index, func(hit Hit) error {
		versions[hit.ID] = hit.Version
		return nil
	}))
	return versions
}

// Documents returns what EachDocument finds, by id, with _waldex and with json.Number for numbers.
func (s *OpenSearch) Documents(t T, index string) map[string]map[string]any {
	t.Helper()
	documents := map[string]map[string]any{}
	Must(t, s.EachDocument(index, func(hit Hit) error {
		var document map[string]any
		err := decodeExact(hit.Source, &document)
		documents[hit.ID] = document
		return err
	}))
	return documents
}
