package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/types"
	"reflect"
	"strconv"
	"strings"

	"waldex/raftstate"
)

// releasedCommands has, for each released format, how many commands it knows.
var releasedCommands = map[int]int{1: 26}

// storedFields lists the JSON fields of the state and of each command, under the format that brought them. A field
// that was renamed would be read as zero, and the recorded data directories do not use them all.
func (c code) storedFields() (names []string) {
	p := c.parse("raftstate")
	var state, layout, shards types.Type
	var commands []types.Type
	for _, file := range p.files {
		for node := range ast.Preorder(file) {
			if spec, is := node.(*ast.TypeSpec); is && spec.Name.Name == "format1State" {
				state = p.info.Defs[spec.Name].Type()
			} else if is && spec.Name.Name == "format1Layout" {
				layout = p.info.Defs[spec.Name].Type()
			} else if is && spec.Name.Name == "ShardRecord" {
				shards = p.info.Defs[spec.Name].Type()
			} else if spec, is := node.(*ast.ValueSpec); is && spec.Names[0].Name == "commands" {
				for _, element := range spec.Values[0].(*ast.CompositeLit).Elts {
					commands = append(commands, p.info.TypeOf(element.(*ast.CallExpr).Fun.(*ast.IndexExpr).Index))
				}
			}
		}
	}
	var earlier []string
	paths := map[types.Type]string{}
	for format := 1; format <= raftstate.Format; format++ {
		w := &storedWalk{format: format, paths: paths, seen: map[types.Type]bool{}}
		w.visit("state", state)
		w.visit("layout", layout)
		if format > 1 { // Format 1's layout leads to every other kind of record.
			w.fields = append(w.fields, "layout.shards")
			w.visit("layout.shards", shards)
		}
		for number, command := range commands[:cmp.Or(releasedCommands[format], len(commands))] {
			w.fields = append(w.fields, fmt.Sprint("command ", number))
			w.visit(fmt.Sprint("command ", number), command)
		}
		names = append(names, prefixed(storedPrefix(format), without(w.fields, earlier))...)
		earlier = w.fields
	}
	return names
}

func storedPrefix(format int) string { return fmt.Sprintf("stored %d ", format) }

// storedWalk lists the fields that one format has. A type is listed once, under the first path that ever led to it:
// a plan is reached by too many paths to list them all.
type storedWalk struct {
	format int
	paths  map[types.Type]string
	seen   map[types.Type]bool
	fields []string
}

func (w *storedWalk) visit(path string, of types.Type) {
	if of = types.Unalias(of); w.seen[of] {
		return
	}
	if named, is := of.(*types.Named); is && named.Obj().Pkg() != nil {
		path = cmp.Or(w.paths[of], path)
		w.seen[of], w.paths[of] = true, path
	}
	switch shape := of.Underlying().(type) {
	case interface{ Elem() types.Type }:
		w.visit(path, shape.Elem())
	case *types.Struct:
		for i := range shape.NumFields() {
			field, tag := shape.Field(i), reflect.StructTag(shape.Tag(i))
			name, _, _ := strings.Cut(tag.Get("json"), ",")
			since, _ := strconv.Atoi(tag.Get("format"))
			switch {
			case !field.Exported() && !field.Embedded() || name == "-" || since > w.format:
			case field.Embedded() && name == "":
				w.visit(path, field.Type())
			default:
				inner := path + "." + cmp.Or(name, field.Name())
				w.fields = append(w.fields, inner)
				w.visit(inner, field.Type())
			}
		}
	default:
		w.fields = append(w.fields, typeFields(path, of, nil)...)
	}
}
