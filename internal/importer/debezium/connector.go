package debezium

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"waldex/internal/importer/draft"
	"waldex/internal/plan"
)

// connector is one config. It remembers which of its settings were read.
type connector struct {
	file     draft.File
	name     string
	settings []*setting
	// asked has the keys whose values were looked at, and not just skipped.
	asked map[string]bool
	// err is the first mistake found in it.
	err error
}

type setting struct {
	key, value string
	// line is 0 in JSON.
	line int
	read bool
}

// readConnectors takes .properties, or JSON as the REST API takes or gives it.
func readConnectors(file draft.File) ([]*connector, error) {
	var found []*connector
	if start := bytes.TrimSpace(file.Data); len(start) == 0 || start[0] == '{' || start[0] == '[' || strings.HasSuffix(strings.ToLower(file.Name), ".json") {
		value, err := file.JSON()
		if err != nil {
			return nil, err
		}
		found = inJSON(file, value, "")
	} else {
		settings, err := readProperties(file)
		if err != nil {
			return nil, err
		}
		if c := (&connector{file: file, settings: settings}); c.get("connector.class") != "" {
			found = append(found, c)
		}
	}
	if len(found) == 0 {
		return nil, file.Errorf("there is no connector.class in this file; give a connector's config as .properties, or as the JSON of GET /connectors/NAME")
	}
	for _, c := range found {
		c.name = cmp.Or(c.get("name"), c.name, file.Name)
	}
	return found, nil
}

// inJSON finds configs at any depth, which also covers GET /connectors?expand=info.
func inJSON(file draft.File, value any, name string) []*connector {
	var found []*connector
	list, _ := value.([]any)
	for _, item := range list {
		found = append(found, inJSON(file, item, "")...)
	}
	object, _ := value.(draft.Map)
	if object.Text("connector.class") == "" {
		for _, entry := range object {
			found = append(found, inJSON(file, entry.Value, object.Text("name"))...)
		}
		return found
	}
	c := &connector{file: file, name: name}
	for _, entry := range object {
		values, isList := entry.Value.([]any)
		if !isList {
			values = []any{entry.Value}
		}
		var texts []string
		for _, v := range values {
			if v != nil {
				texts = append(texts, fmt.Sprint(v))
			}
		}
		c.settings = append(c.settings, &setting{key: entry.Key, value: strings.Join(texts, ",")})
	}
	return []*connector{c}
}

// get gives the value of the first of the keys that has one. Of a key that is given twice, the last counts.
func (c *connector) get(keys ...string) string {
	var first string
	if c.asked == nil {
		c.asked = map[string]bool{}
	}
	for _, key := range keys {
		c.asked[key] = true
		var value string
		for _, s := range c.settings {
			if s.key == key {
				value, s.read = strings.TrimSpace(s.value), true
			}
		}
		first = cmp.Or(first, value)
	}
	return first
}

// is compares without regard to case, as Kafka Connect does for booleans and modes.
func (c *connector) is(key, value string) bool { return strings.EqualFold(c.plain(key), value) }

// plain is get for a value that decides the documents, which therefore cannot be left to a config provider.
func (c *connector) plain(keys ...string) string {
	value := c.get(keys...)
	if provided.MatchString(value) {
		c.failf("%s comes from a config provider; write its value in the file", keys[0])
		return ""
	}
	return value
}

// provided also matches the gaps of a template that was never filled in.
var provided = regexp.MustCompile(`\$\{[^}]*:[^}]*\}|\$\{[A-Z_][A-Z0-9_]*\}|\{\{.*\}\}`)

// either is plain for a setting that has an older name. Which of the two counts depends on the version.
func (c *connector) either(keys ...string) string {
	value := c.plain(keys...)
	for _, key := range keys {
		if other := c.plain(key); other != "" && other != value {
			c.failf("%s and %s are one setting, and differ; keep the one that the connector reads", keys[0], key)
		}
	}
	return value
}

func (c *connector) list(keys ...string) []string { return split(c.plain(keys...), ",") }

func split(text, separator string) []string {
	var items []string
	for item := range strings.SplitSeq(text, separator) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// pairs reads a list of old:new.
func (c *connector) pairs(keys ...string) draft.Map {
	var pairs draft.Map
	for _, item := range c.list(keys...) {
		from, to, _ := strings.Cut(item, ":")
		pairs = pairs.With(strings.TrimSpace(from), strings.TrimSpace(to))
	}
	return pairs
}

// skip counts the settings under a prefix as read, where a note covers them all.
func (c *connector) skip(prefix string) {
	for _, s := range c.settings {
		s.read = s.read || strings.HasPrefix(s.key, prefix)
	}
}

func (c *connector) failf(format string, args ...any) {
	if c.err == nil {
		c.err = c.file.Errorf("connector %s: "+format, append([]any{plan.Show(c.name)}, args...)...)
	}
}

var (
	secretKey = regexp.MustCompile(`(?i)password|secret|jaas|token|credential|user\.info|api\.?key|access\.key`)
	// plumbing matches settings that do not shape the documents.
	plumbing = regexp.MustCompile(`^(tasks\.max|plugin\.name|slot\.|publication\.|heartbeat\.|poll\.|max\.|batch\.|linger\.|flush\.|retry\.|retriable\.|` +
		`errors\.|(key|value|header)\.converter|(producer|consumer|admin)\.|topic\.creation\.|(schema|database)\.history\.|signal\.|notification\.|` +
		`incremental\.|snapshot\.(fetch|max|lock|delay)|provide\.transaction|include\.schema\.changes|status\.update|type\.name|bootstrap\.|sasl\.|` +
		`security\.|(connection|read)\.(timeout|compression)|offset\.|config\.|database\.tcpKeepAlive)`)
	// A slip, such as a lost backslash, can make a key of a piece of a password.
	dottedKey = regexp.MustCompile(`^[a-z]+(\.[\w-]+)+$`)
)

// noteUnread lists the settings that had no effect on the config.
func (c *connector) noteUnread(notes *draft.Notes) {
	var secrets, unneeded, unknown []string
	for _, s := range c.settings {
		switch {
		case s.read:
		case s.line > 0 && !dottedKey.MatchString(s.key):
			unknown = append(unknown, fmt.Sprintf("the setting on line %d", s.line))
		case secretKey.MatchString(s.key):
			secrets = append(secrets, plan.Show(s.key))
		case plumbing.MatchString(s.key):
			unneeded = append(unneeded, plan.Show(s.key))
		default:
			unknown = append(unknown, plan.Show(s.key))
		}
	}
	add := func(keys []string, what string) {
		if len(keys) > 0 {
			notes.Addf("%s: %s: %s.", c.name, what, strings.Join(keys, ", "))
		}
	}
	add(unknown, "settings that have no counterpart, or that the import does not know")
	add(secrets, "secrets, which are never copied")
	add(unneeded, "settings of Kafka and of the connector's own running, which waldex does not need")
}
