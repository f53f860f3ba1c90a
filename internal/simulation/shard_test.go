package simulation

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"net/http"
	"strings"
	"time"

	"waldex/internal/model"
	"waldex/sink"
)

// shard is one of a model index.
type shard struct {
	// history names its line of writes, and started its last start.
	history, started string
	// stored has the documents, and the deletes that it remembers. searchable is as of the last refresh.
	stored, searchable map[model.DocumentID]stored
	sequence, deletes  int64
}

type stored struct {
	operation
	sequence int64
	at       time.Time
}

func newShard(history string) *shard {
	return &shard{history: history, started: history, stored: map[model.DocumentID]stored{}}
}

// restart forgets the deletes, as OpenSearch does.
func (s *shard) restart(started string) {
	s.started, s.deletes = started, 0
	maps.DeleteFunc(s.stored, func(_ model.DocumentID, d stored) bool { return d.source == nil })
}

func (x *index) shardOf(at sink.Address) *shard {
	return x.shards[crc32.ChecksumIEEE([]byte(cmp.Or(at.Routing, string(at.ID))))%uint32(len(x.shards))]
}

func (x *index) refresh() {
	for _, s := range x.shards {
		s.searchable = maps.Clone(s.stored)
	}
}

func (x *index) recoveries() any {
	var shards []object
	for number, s := range x.shards {
		shards = append(shards, object{"id": number, "type": "EXISTING_STORE", "start_time_in_millis": json.Number(s.started), "target": object{"id": "node"}})
	}
	return object{"shards": shards}
}

func (x *index) statistics() any {
	shards := map[int][]object{}
	for number, s := range x.shards {
		shards[number] = []object{{
			"routing":  object{"state": "STARTED", "primary": true, "node": "node"},
			"indexing": object{"delete_total": s.deletes},
			"commit":   object{"user_data": object{"history_uuid": s.history}},
			"seq_no":   object{"max_seq_no": s.sequence, "global_checkpoint": s.sequence},
		}}
	}
	return object{"shards": shards}
}

// operation is one item of a bulk request.
type operation struct {
	Index      string           `json:"_index"`
	ID         model.DocumentID `json:"_id"`
	Routing    string           `json:"routing"`
	Version    model.Version    `json:"version"`
	Type       string           `json:"version_type"`
	IfSequence *int64           `json:"if_seq_no"`

	// source is nil for a delete. body is without _waldex, and empty for a tombstone too.
	source json.RawMessage
	stamp  object
	body   string
}

func (o operation) address() sink.Address { return sink.Address{ID: o.ID, Routing: o.Routing} }

func (o operation) String() string {
	return fmt.Sprintf("%s at %d", show(o.address()), o.Version)
}

func show(at sink.Address) string {
	if at.Routing == "" {
		return string(at.ID)
	}
	return string(at.ID) + "@" + at.Routing
}

func parseBulk(r *request) (operations []operation) {
	lines := json.NewDecoder(bytes.NewReader(r.body))
	for action := (map[string]operation{}); lines.Decode(&action) == nil; clear(action) {
		o, writes := action["index"]
		if writes && lines.Decode(&o.source) == nil {
			var fields object
			_ = json.Unmarshal(o.source, &fields) // What is no object has no fields.
			o.stamp, _ = fields["_waldex"].(object)
			if delete(fields, "_waldex"); o.stamp["deleted"] != true {
				o.body = encode(fields)
			}
		} else {
			o = action["delete"]
		}
		o.Index = cmp.Or(o.Index, r.path[0])
		operations = append(operations, o)
	}
	return operations
}

func (e *engine) acceptBulk(r *request) (carryOut func() reply) {
	operations := parseBulk(r)
	into := make([]*index, len(operations))
	for i, o := range operations {
		if found := e.resolve(o.Index); found != nil && (found[0].name != o.Index || o.source == nil) {
			into[i] = found[0]
		} else if o.source == nil {
			into[i] = e.add(o.Index, 1) // A delete ignores require_alias.
		}
	}
	return func() reply {
		var answer struct {
			Took   int      `json:"took"`
			Errors bool     `json:"errors"`
			Items  []object `json:"items"`
		}
		var told []string
		var done []int
		for i, o := range operations {
			verb, name, status, failure := "index", o.Index, http.StatusNotFound, "index_not_found_exception"
			if o.source == nil {
				verb = "delete"
			}
			if x := into[i]; x != nil && e.indexes[x.name] == x {
				e.changing(x)
				name = x.name
				status, failure = x.apply(o)
			} else {
				e.shutOut()
			}
			item := object{"_index": name, "status": status}
			if failure != "" {
				item["error"], answer.Errors = exception(failure), true
			} else {
				done = append(done, i)
			}
			answer.Items, told = append(answer.Items, object{verb: item}), append(told, fmt.Sprintf("%s %v (%d)", verb, o, status))
		}
		e.tracef(r.from, "%s: %s%s", r.path[0], strings.Join(told, ", "), r.note)
		for _, i := range done {
			e.wrote(into[i], operations[i], r)
		}
		return ok(answer)
	}
}

func (x *index) apply(o operation) (status int, failure string) {
	s := x.shardOf(o.address())
	old := s.stored[o.ID]
	memory, err := time.ParseDuration(cmp.Or(x.settings["gc_deletes"], "60s"))
	if old.source == nil && err == nil && time.Since(old.at) > memory {
		old = stored{}
	}
	switch {
	case strings.Contains(o.body, `"`+refusedTitle+`"`):
		return http.StatusBadRequest, "mapper_parsing_exception"
	case o.IfSequence != nil && *o.IfSequence == old.sequence:
		o.Version = old.Version + 1
	case o.IfSequence != nil, o.Version < old.Version, o.Version == old.Version && o.Type == "external":
		return http.StatusConflict, "version_conflict_engine_exception"
	}
	s.sequence++
	s.stored[o.ID] = stored{o, s.sequence, time.Now()}
	if o.source == nil {
		s.deletes++
		if old.source == nil {
			return http.StatusNotFound, ""
		}
	}
	return http.StatusOK, ""
}
