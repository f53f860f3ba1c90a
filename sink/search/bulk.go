package search

import (
	"bytes"
	"encoding/json"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"waldex/internal/model"
	"waldex/sink"
)

// bulkCall asks for no more of the reply than is judged. The time-out in it is
// how long the engine waits for a shard before it fails the shard's items.
func bulkCall(alias string, body []byte) call {
	const query = "?require_alias=true&timeout=10s&filter_path=took,ingest_took,errors,items.*._index,items.*.status,items.*.error"
	return call{
		method: http.MethodPost, path: pathOf(alias) + "/_bulk" + query, body: body, ndjson: true,
		extra: time.Duration(len(body)>>20) * time.Second,
	}
}

// appendAddress starts an action. With no index, it is for the one in the request's path.
func appendAddress(body []byte, verb, index string, at sink.Address) []byte {
	body = append(append(append(body, `{"`...), verb...), `":{`...)
	if index != "" {
		body = appendIndex(body, index)
	}
	body = sink.AppendString(append(body, `"_id":`...), string(at.ID))
	if at.Routing != "" {
		body = sink.AppendString(append(body, `,"routing":`...), at.Routing)
	}
	return body
}

func appendIndex(body []byte, index string) []byte {
	return append(sink.AppendString(append(body, `"_index":`...), index), ',')
}

func appendAction(body []byte, verb, index string, at sink.Address, version model.Version, versionType string) []byte {
	body = appendAddress(body, verb, index, at)
	body = strconv.AppendInt(append(body, `,"version":`...), int64(version), 10)
	return append(append(append(body, `,"version_type":"`...), versionType...), "\"}}\n"...)
}

// appendSource writes a document of the given members, and _waldex.
func appendSource(body, members []byte, version model.Version, indexedAt []byte, deleted bool) []byte {
	body = append(body, '{')
	if len(members) > 0 {
		// In JSON a line break can only be white space, but here it would end the document.
		if bytes.IndexByte(members, '\n') >= 0 {
			members = bytes.ReplaceAll(members, []byte("\n"), []byte(" "))
		}
		body = append(append(body, members...), ',')
	}
	body = strconv.AppendInt(append(body, `"_waldex":{"source_version":`...), int64(version), 10)
	body = append(append(append(body, `,"indexed_at":"`...), indexedAt...), '"')
	if deleted {
		body = append(body, `,"deleted":true`...)
	}
	return append(body, "}}\n"...)
}

// replyHead is what comes before the items of a reply, where Elasticsearch has errors first and
// OpenSearch last. took leaves out the time in ingest pipelines.
var replyHead = regexp.MustCompile(`^\{(?:"errors":(\w+),)?"took":(\d{1,9}),(?:"ingest_took":(\d{1,9}),)?(?:"errors":(\w+),)?`)

// readHead gives the time for which the engine worked, and whether it says that no item failed.
func readHead(reply []byte) (took time.Duration, faultless, found bool) {
	fields := replyHead.FindSubmatch(reply)
	if fields == nil {
		return 0, false, false
	}
	for _, digits := range fields[2:4] {
		milliseconds, _ := strconv.Atoi(string(digits)) // zero for a field that is absent
		took += time.Duration(milliseconds) * time.Millisecond
	}
	return took, string(fields[1])+string(fields[4]) == "false", true
}

// allDone recognizes, without parsing it, the reply in which the generation's
// own index took all of n items.
func allDone(reply []byte, gen sink.Generation, n int) bool {
	_, faultless, _ := readHead(reply)
	return faultless && bytes.HasSuffix(reply, []byte(`}]}`)) && bytes.Count(reply, []byte(`"_index":"`+gen.Name()+`"`)) == n
}

// result is the answer for one item.
type result struct {
	Index  string     `json:"_index"`
	Status int        `json:"status"`
	Error  *exception `json:"error"`
	// deletes is set if the item was a delete.
	deletes bool
	engine  *engine
}

// parseResults wants an answer for each of n items: with fewer, nothing says
// which items they are for.
func (c *Cluster) parseResults(reply []byte, n int) ([]result, error) {
	var parsed struct {
		Items []struct{ Index, Delete result }
	}
	if json.Unmarshal(reply, &parsed) != nil || len(parsed.Items) != n {
		return nil, errGarbled
	}
	results := make([]result, n)
	for i, item := range parsed.Items {
		if results[i] = item.Index; item.Index.Status == 0 {
			results[i] = item.Delete
			results[i].deletes = true
		}
		results[i].engine = c.engine
		if results[i].Status == 0 {
			return nil, errGarbled
		}
	}
	return results, nil
}

// failure is nil if the item is done, and else ErrIndexMissing or a *refusal.
func (r result) failure(gen sink.Generation) error {
	// A 404 with no error is the delete of what was not there.
	if r.Error == nil && (r.Status < http.StatusMultipleChoices || r.Status == http.StatusNotFound) ||
		r.Error.has("version_conflict_engine_exception") {
		if owns(gen, r.Index) && r.Error == nil && !r.deletes {
			// Such an item is answered before the alias is looked up.
			return &refusal{engine: r.engine, status: http.StatusBadRequest, exception: exception{Type: "dropped", Reason: "an ingest pipeline dropped the document"}}
		} else if r.Index != gen.Name() {
			// With the alias gone, a delete makes an index of that name and succeeds there.
			return sink.ErrIndexMissing
		}
		return nil
	}
	failure := &refusal{engine: r.engine, status: r.Status}
	if r.Error != nil {
		failure.exception = *r.Error
	}
	// A validation_exception is the limit on shards, met in making such an index.
	if failure.has("index_not_found_exception") || failure.Type == "validation_exception" && r.Index != gen.Name() ||
		strings.HasPrefix(failure.Reason, "no write index is defined for alias") {
		return sink.ErrIndexMissing
	}
	return failure
}

// blamesDocument reports whether an item would be refused however often it is sent.
func (r *refusal) blamesDocument() bool {
	return r.problem() == nil && !r.overloaded() &&
		(r.status == http.StatusBadRequest || r.has("mapper_parsing_exception", "document_parsing_exception", "fail_processor_exception", "find_match"))
}

// isBug reports whether an item failed with an exception that the engine has no status for.
func (r *refusal) isBug() bool {
	return r.status == http.StatusInternalServerError && r.problem() == nil && !r.overloaded()
}
