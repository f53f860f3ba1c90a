package pgsync

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"waldex/internal/importer/draft"
	"waldex/internal/plan"
)

// transform applies each kind to the whole document in turn, as PGSync does, so
// replace sees the old names and concat the new ones.
func (im *importer) transform(root draft.Map) {
	im.replace("", &im.index.Object, im.rules("", root, "replace"))
	im.rename("", &im.index.Object, im.rules("", root, "rename"))
	im.concat("", &im.index.Object, im.rules("", root, "concat"))
}

// steps is the key under which rules keeps a list of concats. No field has that name.
const steps = ""

// rules gives a node's transforms of one kind, with those of each child under its label.
func (im *importer) rules(path string, node draft.Map, kind string) draft.Map {
	rules := node.Map("transform").Map(kind)
	if list, ok := node.Map("transform").Get(kind).([]any); ok {
		rules = rules.With(steps, list)
	}
	for _, child := range childrenOf(node) {
		label := labelOf(child)
		if inner := im.rules(path+label+".", child, kind); len(inner) > 0 {
			if rules.Get(label) != nil {
				im.Lost.Addf("%s: the %s of %s, which PGSync too ignores when that node has one of its own.", im.at(path), kind, plan.Show(label))
			}
			rules = rules.With(label, inner)
		}
	}
	return rules
}

func embedNamed(object *draft.Object, name string) *draft.Embed {
	if i := slices.IndexFunc(object.Embeds, func(e *draft.Embed) bool { return e.Name == name }); i >= 0 {
		return object.Embeds[i]
	}
	return nil
}

func (im *importer) unapplied(path, kind, name string) {
	im.Lost.Addf("%s: the %s of %s, which names no field that it can be applied to. waldex does not transform what is inside a JSON column.",
		im.at(path), kind, plan.Show(name))
}

func (im *importer) replace(path string, object *draft.Object, rules draft.Map) {
	for _, rule := range rules {
		pairs, _ := rule.Value.(draft.Map)
		plain := len(pairs) > 0 && !slices.ContainsFunc(pairs, func(pair draft.Entry) bool { return form(pair.Value) != aText })
		field, found := object.Get(rule.Key)
		switch embed := embedNamed(object, rule.Key); {
		case embed != nil && !embed.Pluck && !plain:
			im.replace(path+embed.Name+".", &embed.Object, pairs)
		case embed != nil && embed.Pluck && plain && replaceIn(&embed.List[0], pairs):
		case embed == nil && found && plain && replaceIn(&field, pairs):
			object.Set(field)
		case embed != nil:
			embed.Off = "PGSync replaces text in it, which waldex cannot do here, and which may hide something."
			im.Lost.Addf("%s, which is commented out: %s", im.at(path+embed.Name), embed.Off)
		case found:
			object.Drop(rule.Key)
			im.Lost.Addf("%s: the field %s. Its replace may hide something, and waldex replaces only in text, not inside JSON.", im.at(path), plan.Show(rule.Key))
		default:
			im.unapplied(path, "replace", rule.Key)
		}
	}
}

// replaceIn reports false for a field that is known to hold no text.
func replaceIn(field *draft.Field, pairs draft.Map) bool {
	nest := func(value string) string {
		for _, pair := range pairs {
			value = fmt.Sprintf("replace(%s, %q, %q)", value, pair.Key, pair.Value)
		}
		return value
	}
	textual := []plan.Class{plan.Text, plan.Enum, plan.Other, plan.Date, plan.Timestamp, plan.TimestampTZ}
	switch {
	case field.Type == nil || field.Is(textual...):
		field.Expression = nest(field.Value())
	case field.Is(plan.Array) && slices.Contains(textual, field.Type.Element.Class):
		field.Expression = fmt.Sprintf("map(%s, %s)", field.Value(), nest("#"))
	default:
		return false
	}
	return true
}

func (im *importer) rename(path string, object *draft.Object, rules draft.Map) {
	var fields draft.Map
	labels := map[*draft.Embed]string{}
	for _, rule := range rules {
		name := rules.Text(rule.Key)
		_, found := object.Get(rule.Key)
		switch embed := embedNamed(object, rule.Key); {
		case embed != nil && name != "":
			labels[embed] = name
		case embed != nil && !embed.Pluck:
			im.rename(path+embed.Name+".", &embed.Object, rules.Map(rule.Key))
		case embed == nil && found && name != "":
			fields = append(fields, rule)
		default:
			im.unapplied(path, "rename", rule.Key)
		}
	}
	object.Rename(fields)
	for embed, name := range labels {
		embed.Name = name
	}
}

func (im *importer) concat(path string, object *draft.Object, rules draft.Map) {
	for _, step := range asList(rules.Get(steps)) {
		rule, _ := step.(draft.Map)
		im.concat(path, object, rule)
	}
	if rules.Get("columns") != nil {
		im.concatOne(path, object, rules)
	}
	for _, rule := range rules {
		embed := embedNamed(object, rule.Key)
		switch {
		case slices.Contains([]string{steps, "columns", "destination", "delimiter"}, rule.Key) && embed == nil:
		case embed != nil && !embed.Pluck && form(rule.Value) == aList:
			im.concat(path+embed.Name+".", &embed.Object, draft.Map{}.With(steps, rule.Value))
		case embed != nil && !embed.Pluck:
			im.concat(path+embed.Name+".", &embed.Object, rules.Map(rule.Key))
		default:
			im.unapplied(path, "concat", rule.Key)
		}
	}
}

var columnLike = regexp.MustCompile(`^[\pL_][\pL\d_]*$`)

// concatOne joins the values that Python takes for true. A name that is no field stands for itself.
func (im *importer) concatOne(path string, object *draft.Object, rule draft.Map) {
	destination := rule.Text("destination")
	if destination == "" {
		im.failf("%stransform.concat needs a destination", path)
	}
	at := im.at(path + destination)
	var parts []string
	empty := `""`
	for _, name := range im.texts(path+"transform.concat.columns", rule.Get("columns")) {
		field, found := object.Get(name)
		listed := slices.ContainsFunc(object.List, func(f draft.Field) bool { return f.Name == name })
		switch embed := embedNamed(object, name); {
		case embed != nil:
			field = draft.Field{Column: name}
			if !embed.Pluck || embed.As != plan.AsObject {
				field.Expression = "toJSON(" + field.Value() + ")"
				im.Differences.Addf("%s: %s is written as JSON, where PGSync writes it as Python prints it.", at, plan.Show(name))
			}
		case !found || !listed && !columnLike.MatchString(name):
			parts = append(parts, strconv.Quote(name))
			continue
		case field.Type == nil:
			im.Differences.Addf("%s: true and 2.0 are written as true and 2, where PGSync writes True and 2.0.", at)
			if !listed {
				im.ToDo.Addf("%s: %s is taken for a column. If it is plain text, put it in double quotes.", at, plan.Show(name))
			}
		case field.Is(plan.Boolean):
			parts = append(parts, field.Value()+` ? "True" : ""`)
			continue
		case field.Is(plan.Numeric, plan.Float):
			if field.Is(plan.Numeric) {
				field.Expression = "float(" + field.Value() + ")" // PGSync reads a float, which drops the last zeros
			}
			im.Differences.Addf("%s: a whole number in %s is written as 2, where PGSync may write 2.0.", at, plan.Show(name))
		case field.Is(plan.Array, plan.JSON, plan.Composite, plan.Hstore, plan.Vector):
			field.Expression = "string(" + field.Value() + ")"
			im.Differences.Addf("%s: %s is written as JSON, where PGSync writes it as Python prints it.", at, plan.Show(name))
		}
		if field.Type == nil {
			empty = `"", 0, false`
		} else if empty == `""` && field.Is(plan.Integer, plan.Numeric, plan.Float) {
			empty = `"", 0`
		}
		parts = append(parts, field.Value())
	}
	object.Set(draft.Field{Name: destination, Type: &plan.Type{Class: plan.Text},
		Expression: fmt.Sprintf("join(map(filter([%s], # not in [%s]), string(#)), %q)", strings.Join(parts, ", "), empty, rule.Text("delimiter"))})
}
