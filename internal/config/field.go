package config

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"waldex/internal/plan"
)

// reading keeps the first error of one pass over the file, so that the code that
// reads a section need not check after each value.
type reading struct {
	config *Config
	err    error
}

// field is a value at its place in the file.
type field struct {
	*reading
	// value is nil if the key was left out. line is then that of its section.
	value *value
	name  string
	line  int
	// parent is the path of the section that holds the field, and path its own.
	parent, path string
}

func (f field) given() bool { return f.value != nil }

func (f field) is(k kind) bool { return f.given() && f.value.kind == k }

func (f field) at() plan.Position { return plan.Position{File: f.config.File, Line: f.line} }

func (f field) failf(format string, args ...any) {
	if f.err == nil && !f.unknowable() {
		f.err = &plan.Error{At: f.at(), Path: f.parent, Message: fmt.Sprintf(format, args...)}
	}
}

func below(path, name string) string {
	if path == "" {
		return name
	}
	return path + ": " + name
}

func (f field) child(e entry) field {
	return field{reading: f.reading, value: e.value, name: e.key, line: e.line, parent: f.path, path: below(f.path, plan.Show(e.key))}
}

// entries reads a mapping. One with nothing under its key is empty.
func (f field) entries() []field {
	if !f.given() || f.is(null) || f.err != nil {
		return nil
	}
	if !f.is(mapping) {
		f.failf("%s must be a mapping, with a key, a colon and a space before each value", plan.Show(f.name))
	}
	children := make([]field, len(f.value.entries))
	for i, e := range f.value.entries {
		children[i] = f.child(e)
	}
	return children
}

// named reads a mapping of things that errors call by a noun and their name.
func (f field) named(noun string) []field {
	children := f.entries()
	for i := range children {
		children[i].parent = f.parent
		children[i].path = below(f.parent, noun+" "+plan.Show(children[i].name))
	}
	return children
}

func (f field) get(key string) field {
	if f.given() {
		for _, e := range f.value.entries {
			if e.key == key {
				return f.child(e)
			}
		}
	}
	return f.child(entry{key: key, line: f.line})
}

// items reads a list. Any other value is a list of one.
func (f field) items() []field {
	if !f.given() {
		return nil
	}
	if !f.is(list) {
		return []field{f}
	}
	items := make([]field, len(f.value.items))
	for i, item := range f.value.items {
		items[i] = f
		items[i].value, items[i].line = item, item.line
	}
	return items
}

// text reads and expands a single value. It is empty if the key was left out.
func (f field) text() string {
	switch {
	case !f.given():
	case f.is(null):
		f.failf("%s has no value; give one or remove the key", plan.Show(f.name))
	case f.is(list) || f.is(mapping):
		f.failf("%s takes a single value here; if the brackets or the colon belong to it, %s", plan.Show(f.name), quoteIt)
	default:
		return reference.ReplaceAllStringFunc(f.value.text, f.expand)
	}
	return ""
}

var (
	reference = regexp.MustCompile(`\$\$\{|\$\{[^{}]*\}?`)
	variable  = regexp.MustCompile(`^\$\{([A-Za-z_]\w*)(:-[^{}]*)?\}$`)
)

func (f field) expand(found string) string {
	if found == "$${" {
		return "${"
	}
	parts := variable.FindStringSubmatch(found)
	if parts == nil {
		f.failf("%s has a ${ that is neither ${NAME} nor ${NAME:-default}; write $${ for the characters themselves", plan.Show(f.name))
		return ""
	}
	if f.lacks(found) {
		return standIn(found)
	}
	content, set := os.LookupEnv(parts[1])
	if fallback, has := strings.CutPrefix(parts[2], ":-"); has && content == "" {
		return fallback
	}
	if !set {
		f.failf("%s needs the environment variable %s, which is not set; set it, or give a default as ${%[2]s:-value}",
			plan.Show(f.name), parts[1])
	}
	return content
}

func (f field) required() string {
	content := f.text()
	switch {
	case !f.given():
		f.failf("%s is required", f.name)
	case strings.TrimSpace(content) != "":
	case variable.MatchString(f.value.text):
		f.failf("%s is empty, because the environment variable %s is", plan.Show(f.name), variable.FindStringSubmatch(f.value.text)[1])
	default:
		f.failf("%s is empty", plan.Show(f.name))
	}
	return content
}

// word reads a name or an expression, which may be left out but not empty.
func (f field) word() plan.Word {
	if !f.given() {
		return plan.Word{}
	}
	return plan.Word{Text: f.required(), At: f.at()}
}

func (f field) words() []plan.Word {
	var words []plan.Word
	for _, item := range f.items() {
		words = append(words, item.word())
	}
	return words
}

// choice reads one of the given words. It is the first if the key was left out.
func (f field) choice(choices ...string) string {
	if !f.given() {
		return choices[0]
	}
	content := f.required()
	for _, choice := range choices {
		if strings.EqualFold(content, choice) {
			return choice
		}
	}
	f.failf("%s must be %s", f.name, strings.Join(choices, " or "))
	return choices[0]
}

func (f field) positive() int {
	if !f.given() {
		return 0
	}
	n, err := strconv.ParseInt(f.required(), 10, 32)
	if err != nil || n < 1 {
		f.failf("%s must be a whole number from 1 to 2147483647", f.name)
	}
	return int(n)
}

// file reads a path, which starts in the config file's folder unless it is absolute.
func (f field) file() string {
	path := f.text()
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(f.config.dir, path)
}

// object reads a mapping that goes to OpenSearch. It is nil if that is empty.
func (f field) object() json.RawMessage {
	if len(f.entries()) == 0 {
		return nil
	}
	object, err := json.Marshal(f.plain())
	if err != nil {
		f.failf("%s cannot be written as JSON: %v", f.name, err)
	}
	return object
}

func (f field) plain() any {
	switch f.value.kind {
	case null:
		return nil
	case mapping:
		object := map[string]any{}
		for _, child := range f.entries() {
			object[child.name] = child.plain()
		}
		return object
	case list:
		items := []any{}
		for _, item := range f.items() {
			items = append(items, item.plain())
		}
		return items
	case literal:
		if lower := json.RawMessage(strings.ToLower(f.value.text)); json.Valid(lower) {
			return lower
		}
	case text:
	}
	return f.text()
}
