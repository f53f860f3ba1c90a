package main

import (
	"cmp"
	"go/ast"
	"go/constant"
	"go/types"
	"reflect"
	"slices"
	"strings"
)

func constantText(p *source, e ast.Expr) string {
	if value := p.info.Types[e].Value; value != nil && value.Kind() == constant.String {
		return constant.StringVal(value)
	}
	return ""
}

// literalField gives the constant text that a struct literal has for a field, if node is one.
func literalField(p *source, node ast.Node, field string) string {
	if literal, is := node.(*ast.CompositeLit); is {
		for _, element := range literal.Elts {
			if pair, is := element.(*ast.KeyValueExpr); is && types.ExprString(pair.Key) == field {
				return constantText(p, pair.Value)
			}
		}
	}
	return ""
}

func functions(p *source) map[types.Object]*ast.FuncDecl {
	found := map[types.Object]*ast.FuncDecl{}
	for _, file := range p.files {
		for _, declaration := range file.Decls {
			if function, is := declaration.(*ast.FuncDecl); is {
				found[p.info.Defs[function.Name]] = function
			}
		}
	}
	return found
}

// written lists the JSON fields that start, and the package's functions that it names, give to writers. writers has
// each such function's name, and the place of the argument that it writes.
func (c code) written(p *source, start ast.Node, writers map[string]int) (fields []string) {
	unvisited := functions(p)
	for queue := []ast.Node{start}; len(queue) > 0; queue = queue[1:] {
		for node := range ast.Preorder(queue[0]) {
			switch node := node.(type) {
			case *ast.Ident:
				object := p.info.Uses[node]
				if _, writes := writers[node.Name]; !writes && unvisited[object] != nil {
					queue = append(queue, unvisited[object])
					delete(unvisited, object)
				}
			case *ast.CallExpr:
				name := types.ExprString(node.Fun)
				if place, writes := writers[name[strings.LastIndex(name, ".")+1:]]; writes {
					fields = append(fields, c.argumentFields(p, node.Args[place])...)
				}
			}
		}
	}
	return fields
}

func (c code) argumentFields(p *source, argument ast.Expr) (fields []string) {
	of := p.info.TypeOf(argument)
	_, isMap := of.Underlying().(*types.Map)
	if literal, is := argument.(*ast.CompositeLit); is && isMap {
		for _, element := range literal.Elts {
			pair := element.(*ast.KeyValueExpr)
			path := "." + constantText(p, pair.Key)
			fields = append(append(fields, path), typeFields(path, p.info.TypeOf(pair.Value), nil)...)
		}
		return fields
	}
	if isMap || types.IsInterface(of) {
		c.t.Errorf("%s: the fields of a %s cannot be listed; write a struct", c.positions.Position(argument.Pos()), of)
	}
	return typeFields("", of, nil)
}

// typeFields lists the paths in a type's JSON, and the values of those that are enumerations.
func typeFields(path string, of types.Type, above []types.Type) (fields []string) {
	if of = types.Unalias(of); slices.Contains(above, of) {
		return nil
	}
	above = append(above, of)
	switch shape := of.Underlying().(type) {
	case *types.Pointer:
		return typeFields(path, shape.Elem(), above)
	case *types.Slice:
		return typeFields(path+"[]", shape.Elem(), above)
	case *types.Map:
		return typeFields(path+".*", shape.Elem(), above)
	case *types.Basic:
		if named, is := of.(*types.Named); is && shape.Kind() == types.String {
			scope := named.Obj().Pkg().Scope()
			for _, name := range scope.Names() {
				if value, is := scope.Lookup(name).(*types.Const); is && value.Type() == of && constant.StringVal(value.Val()) != "" {
					fields = append(fields, path+" = "+constant.StringVal(value.Val()))
				}
			}
		}
	case *types.Struct:
		for i := range shape.NumFields() {
			field := shape.Field(i)
			name, _, _ := strings.Cut(reflect.StructTag(shape.Tag(i)).Get("json"), ",")
			if field.Embedded() && name == "" {
				fields = append(fields, typeFields(path, field.Type(), above)...)
			} else if field.Exported() && name != "-" {
				inner := path + "." + cmp.Or(name, field.Name())
				fields = append(append(fields, inner), typeFields(inner, field.Type(), above)...)
			}
		}
	}
	return fields
}

// outputFields knows the function that makes a command by the command's Short.
func (c code) outputFields() (names []string) {
	p := c.parse("cmd/waldex")
	makers := map[string]*ast.FuncDecl{}
	for _, function := range functions(p) {
		for node := range ast.Preorder(function) {
			makers[literalField(p, node, "Short")] = function
		}
	}
	for _, cmd := range allCommands() {
		// The fields that preview prints are the user's.
		if cmd.Flags().Lookup("json") == nil || cmd.Name() == "preview" {
			continue
		}
		var fields []string
		if maker := makers[cmd.Short]; maker != nil {
			fields = c.written(p, maker, map[string]int{"report": 0})
		}
		if len(fields) == 0 {
			c.t.Errorf("found nothing that %s --json prints", cmd.CommandPath())
		}
		names = append(names, prefixed("json "+cmd.CommandPath()+" ", fields)...)
	}
	return names
}

// routes lists those of the HTTP port, with the fields of their replies and of any failure.
func (c code) routes() (names []string) {
	p := c.parse("internal/api")
	for _, file := range p.files {
		for node := range ast.Preorder(file) {
			if call, is := node.(*ast.CallExpr); is && len(call.Args) == 2 && strings.HasPrefix(constantText(p, call.Args[0]), "GET /") {
				route := "route " + constantText(p, call.Args[0])
				fields := c.written(p, call.Args[1], map[string]int{"writeJSON": 2, "respond": 2, "writeError": 1})
				names = append(append(names, route), prefixed(route+" ", fields)...)
			}
		}
	}
	return names
}

// calls lists the socket's, which commands and members of different versions make of each other during an upgrade.
func (c code) calls() (names []string) {
	p := c.parse("internal/api")
	for _, file := range p.files {
		for node := range ast.Preorder(file) {
			if path := literalField(p, node, "path"); path != "" {
				request := types.Unalias(p.info.TypeOf(node.(ast.Expr))).(*types.Named).TypeArgs().At(0)
				// The fields of definitions are among the stored ones.
				fields := slices.DeleteFunc(typeFields("", request, nil), func(field string) bool {
					return strings.HasPrefix(strings.TrimPrefix(field, ".definitions"), "[]")
				})
				names = append(append(names, "call "+path), prefixed("call "+path+" ", fields)...)
			}
		}
	}
	return names
}

func (c code) notificationFields() []string {
	return prefixed("notification ", typeFields("", c.load("internal/model").Scope().Lookup("Event").Type(), nil))
}
