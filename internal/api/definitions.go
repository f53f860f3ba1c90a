package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"path"
	"reflect"
	"strconv"
	"strings"

	"waldex/internal/plan"
)

// Definitions are those of one config file, on their way to the leader.
type Definitions []*plan.Definition

// sentDefinitions adds the positions, which a definition's own JSON leaves out and
// the leader's errors name.
type sentDefinitions struct {
	JSON []*plan.Definition `json:"json"`
	File string             `json:"file"`
	// Lines has the line of each value, by its path in JSON, such as "0/embeds/1/table".
	Lines map[string]int `json:"lines"`
	// FirstRelease is set only by release 0.1.0.
	FirstRelease json.RawMessage `json:"gob,omitempty"`
}

// MarshalJSON gives the definitions and their positions.
func (d Definitions) MarshalJSON() ([]byte, error) {
	sent := sentDefinitions{JSON: d, Lines: map[string]int{}}
	eachPosition("", reflect.ValueOf(d), func(key string, at *plan.Position) {
		if at.File != "" {
			sent.File, sent.Lines[key] = at.File, at.Line
		}
	})
	return json.Marshal(sent)
}

// UnmarshalJSON refuses a key that only a later release knows.
func (d *Definitions) UnmarshalJSON(data []byte) error {
	var sent sentDefinitions
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&sent); err != nil {
		return err
	}
	// Its command fills in its own defaults, so an apply would bring tombstones back.
	if sent.FirstRelease != nil {
		return errors.New("these definitions come from waldex 0.1.0, which has other defaults")
	}
	*d = sent.JSON
	eachPosition("", reflect.ValueOf(*d), func(key string, at *plan.Position) {
		if line, known := sent.Lines[key]; known {
			*at = plan.Position{File: sent.File, Line: line}
		}
	})
	return nil
}

// eachPosition visits the positions in a value, each with the JSON path of the
// struct that holds it. Where a struct has more than one, an `at` tag extends the path.
func eachPosition(key string, value reflect.Value, visit func(key string, at *plan.Position)) {
	switch value.Kind() {
	case reflect.Pointer:
		eachPosition(key, value.Elem(), visit)
	case reflect.Slice:
		if value.Type().Elem().Kind() == reflect.Uint8 {
			return
		}
		for i := range value.Len() {
			eachPosition(path.Join(key, strconv.Itoa(i)), value.Index(i), visit)
		}
	case reflect.Struct:
		for field, inner := range value.Fields() {
			if !field.IsExported() {
				continue
			}
			if at, is := inner.Addr().Interface().(*plan.Position); is {
				visit(path.Join(key, field.Tag.Get("at")), at)
				continue
			}
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			eachPosition(path.Join(key, name), inner, visit)
		}
	}
}
