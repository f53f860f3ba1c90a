package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/types"
	"reflect"
	"strings"
)

// storedFields lists each command's number in the log, and the JSON fields of the commands and the state. A field
// that was renamed would be read as zero, and the recorded data directory does not use them all.
func (c code) storedFields() (names []string) {
	p, seen := c.parse("raftstate"), map[types.Type]bool{}
	for _, file := range p.files {
		for node := range ast.Preorder(file) {
			if spec, is := node.(*ast.TypeSpec); is && (spec.Name.Name == "State" || spec.Name.Name == "Layout") {
				names = append(names, fieldsByType("", p.info.Defs[spec.Name].Type(), seen)...)
			} else if spec, is := node.(*ast.ValueSpec); is && spec.Names[0].Name == "commands" {
				for number, element := range spec.Values[0].(*ast.CompositeLit).Elts {
					command := element.(*ast.CallExpr).Fun.(*ast.IndexExpr).Index
					names = append(names, fmt.Sprintf("command %s = %d", types.ExprString(command), number))
					names = append(names, fieldsByType("", p.info.TypeOf(command), seen)...)
				}
			}
		}
	}
	return prefixed("stored ", names)
}

// fieldsByType lists a field once, under its type's name: a plan is reached by too many paths to list those.
func fieldsByType(owner string, of types.Type, seen map[types.Type]bool) (fields []string) {
	if of = types.Unalias(of); seen[of] {
		return nil
	}
	if named, is := of.(*types.Named); is && named.Obj().Pkg() != nil {
		seen[of], owner = true, named.Obj().Pkg().Name()+"."+named.Obj().Name()
	}
	switch shape := of.Underlying().(type) {
	case interface{ Elem() types.Type }:
		return fieldsByType(owner, shape.Elem(), seen)
	case *types.Struct:
		for i := range shape.NumFields() {
			field := shape.Field(i)
			if name, _, _ := strings.Cut(reflect.StructTag(shape.Tag(i)).Get("json"), ","); field.Exported() && name != "-" {
				path := owner + "." + cmp.Or(name, field.Name())
				fields = append(append(fields, path), fieldsByType(path, field.Type(), seen)...)
			}
		}
		return fields
	}
	return typeFields(owner, of, nil)
}
