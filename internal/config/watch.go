package config

import (
	"os"
	"sync"

	"waldex/internal/plan"
)

// Again reads the same file once more.
func (c *Config) Again() (*Config, error) {
	if c.path == "" {
		return nil, &plan.Error{At: plan.Position{File: c.File}, Message: "the config came through a pipe, and cannot be read again; restart the node"}
	}
	return Load(c.path, nil)
}

// WatchDefinitions gives a function that returns the definitions which the file
// has at the time. It parses the file again only when that has changed.
func (c *Config) WatchDefinitions() func() ([]*plan.Definition, error) {
	var mutex sync.Mutex
	var seen os.FileInfo
	definitions, err := c.MemberDefinitions()
	return func() ([]*plan.Definition, error) {
		mutex.Lock()
		defer mutex.Unlock()
		now, gone := os.Stat(c.path)
		if gone == nil && (seen == nil || !now.ModTime().Equal(seen.ModTime()) || now.Size() != seen.Size()) {
			var file *Config
			if file, err = Load(c.path, nil); err == nil {
				definitions, err = file.MemberDefinitions()
			}
			seen = now
		}
		return definitions, err
	}
}
