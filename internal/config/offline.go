package config

import (
	"maps"
	"os"
	"slices"
	"strings"
)

// Offline gives the file as a machine sees it that has none of its secrets. A variable
// without a value, or a file that it names, is no mistake there, and nor is what follows from one.
func (c *Config) Offline() *Config {
	offline := *c
	offline.lacking = map[string]bool{}
	return &offline
}

// Lacking names the variables that were read Offline and had no value.
func (c *Config) Lacking() []string { return slices.Sorted(maps.Keys(c.lacking)) }

func (f field) offline() bool { return f.config.lacking != nil }

// lacks reports whether a reference is to a variable that has no value offline. A
// pipeline often sets a secret that it may not have to the empty text.
func (f field) lacks(found string) bool {
	parts := variable.FindStringSubmatch(found)
	if !f.offline() || parts == nil || parts[2] != "" || os.Getenv(parts[1]) != "" {
		return false
	}
	f.config.lacking[parts[1]] = true
	return true
}

// standIn is a text that most keys take, and that differs between variables.
func standIn(found string) string { return strings.ToLower(strings.Trim(found, "${}")) }

// unknowable reports whether a value, or an item of it, rests on a variable that is lacking.
func (f field) unknowable() bool {
	return f.offline() && slices.ContainsFunc(f.items(), func(item field) bool {
		return slices.ContainsFunc(reference.FindAllString(item.value.text, -1), f.lacks)
	})
}
