package vector

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"waldex/internal/expression"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/sink"
)

// MaxChunks is how many one field of a document may have.
const MaxChunks = 1000

// numberBytes is about the most that a float32 takes in a list.
const numberBytes = len("-0.000123456789,")

// Lookup gives what is known of a text.
type Lookup func(model.VectorKey) (model.Vector, error)

// None knows of no text.
func None(model.VectorKey) (model.Vector, error) { return model.Vector{}, nil }

// Filler completes the documents of one plan. It is safe for concurrent use.
type Filler struct {
	fields []plan.Embedding
	// programs and names are for a query, whose documents come without their texts.
	programs []*expression.Program
	names    map[string]expression.Type
}

// NewFiller prepares for a plan, which need have no vectors.
func NewFiller(index *plan.Index) (*Filler, error) {
	f := &Filler{fields: index.Vectors}
	if index.Query == nil {
		return f, nil
	}
	f.names = index.Query.Names()
	for _, field := range f.fields {
		program, err := expression.Compile(field.Text.Text, f.names)
		if err != nil {
			return nil, fmt.Errorf("text of vector %s: %w", field.Name, err)
		}
		f.programs = append(f.programs, program)
	}
	return f, nil
}

// Filled is a document with those of its vectors that there are.
type Filled struct {
	Body []byte
	// Needs has one for each of the plan's vectors.
	Needs []Need
	// Refusal says why it will never get one of them. It may quote row data.
	Refusal string
}

// Need is what one field of a document is made of.
type Need struct {
	// Keys has the VectorKey of each text, end to end.
	Keys []byte
	// Missing are the texts that have no answer yet.
	Missing []string
}

// Waits reports whether any text has no answer yet.
func (f Filled) Waits() bool {
	return slices.ContainsFunc(f.Needs, func(need Need) bool { return need.Missing != nil })
}

// Fill takes a body as the assembler or a query made it. The error is one from lookup.
func (f *Filler) Fill(body []byte, lookup Lookup) (Filled, error) {
	return f.FillInto(nil, body, lookup)
}

// FillInto is Fill that writes over a buffer, such as the last document's Body.
func (f *Filler) FillInto(buffer, body []byte, lookup Lookup) (Filled, error) {
	if f.fields == nil {
		return Filled{Body: body}, nil
	}
	filled := Filled{Body: append(buffer[:0], '{'), Needs: make([]Need, len(f.fields))}
	values, inputs := make([]gjson.Result, len(f.fields)), columns{names: f.names, values: map[string]string{}}
	for key, value := range gjson.ParseBytes(body).ForEach {
		if i := slices.IndexFunc(f.fields, func(field plan.Embedding) bool { return field.Name == key.Str }); i >= 0 {
			values[i] = value
			continue
		}
		filled.Body = append(append(append(append(filled.Body, key.Raw...), ':'), value.Raw...), ',')
		if f.programs != nil {
			inputs.values[key.Str] = value.Raw
		}
	}
	for i, program := range f.programs {
		if value, err := program.AppendJSON(nil, inputs); err != nil {
			filled.refuse(f.fields[i], "its text fails "+err.Error())
		} else {
			values[i] = gjson.ParseBytes(value)
		}
	}
	for i, field := range f.fields {
		texts, refusal := textsOf(values[i], field.Chunk)
		filled.refuse(field, refusal)
		if err := filled.add(field, texts, &filled.Needs[i], lookup); err != nil {
			return Filled{}, err
		}
	}
	filled.Body = closed(filled.Body, '}')
	return filled, nil
}

// columns is the expression.Inputs of a query's document.
type columns struct {
	names  map[string]expression.Type
	values map[string]string
}

func (c columns) Input(name string) (any, error) {
	return expression.Decode([]byte(cmp.Or(c.values[name], "null")), c.names[name])
}

func textsOf(value gjson.Result, chunk plan.Chunking) (texts []string, refusal string) {
	switch text := value.Str; {
	case value.Type != gjson.String && value.Type != gjson.Null:
		return nil, "its text is no string; make one with string() or join()"
	case strings.TrimSpace(text) == "":
		return nil, ""
	case chunk.Size > 0:
		if texts = split(text, chunk, MaxChunks); len(texts) > MaxChunks {
			return nil, fmt.Sprintf("its text has more than %d chunks; raise size, or shorten the text", MaxChunks)
		}
		return texts, ""
	case len(text) > model.MaxTextBytes:
		return nil, fmt.Sprintf("its text is longer than %d KiB; give the vector a chunk, or shorten the text", model.MaxTextBytes>>10)
	default:
		return []string{text}, ""
	}
}

func (f *Filled) refuse(field plan.Embedding, reason string) {
	if f.Refusal == "" && reason != "" {
		f.Refusal = "indexed without its vector " + plan.Show(field.Name) + ": " + reason
	}
}

// add writes one field. A chunk keeps its text while it has no vector.
func (f *Filled) add(field plan.Embedding, texts []string, need *Need, lookup Lookup) error {
	chunked := field.Chunk.Size > 0 && texts != nil
	if chunked {
		f.Body = append(sink.AppendString(f.Body, field.Name), ":["...)
	}
	for _, text := range texts {
		key := field.Key(text)
		found, err := lookup(key)
		if err != nil {
			return err
		}
		f.refuse(field, found.Refusal)
		if need.Keys = append(need.Keys, key[:]...); !found.Answered() {
			need.Missing = append(need.Missing, text)
		}
		if !chunked {
			f.Body = appendVector(f.Body, field.Name, found.Values)
			return nil
		}
		f.Body = append(sink.AppendString(append(f.Body, `{"`+plan.ChunkText+`":`...), text), ',')
		f.Body = append(closed(appendVector(f.Body, plan.ChunkVector, found.Values), '}'), ',')
	}
	if chunked {
		f.Body = append(closed(f.Body, ']'), ',')
	}
	return nil
}

func appendVector(out []byte, name string, values []byte) []byte {
	if values == nil {
		return out
	}
	out = slices.Grow(append(sink.AppendString(out, name), ":["...), len(values)/4*numberBytes)
	for ; len(values) > 0; values = values[4:] {
		out = append(strconv.AppendFloat(out, float64(math.Float32frombits(binary.LittleEndian.Uint32(values))), 'g', -1, 32), ',')
	}
	return append(closed(out, ']'), ',')
}

// closed ends an object or a list in which each item has a comma after it.
func closed(out []byte, bracket byte) []byte {
	if last := len(out) - 1; out[last] == ',' {
		out = out[:last]
	}
	return append(out, bracket)
}
