package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"waldex/internal/plan"
)

const maxFileBytes = 1 << 20

const localFile, systemFile = "waldex.yaml", "/etc/waldex/waldex.yaml"

// ErrNotFound says that no file was named and none is in the usual places.
var ErrNotFound = errors.New("no config file: name one with -c FILE or $WALDEX_CONFIG, " +
	"or create ./waldex.yaml or /etc/waldex/waldex.yaml")

// Config is a file whose syntax and keys are right.
type Config struct {
	// File is the file's name as it was given, or "stdin".
	File string
	dir  string
	root *value
	// path is empty unless the file can be read again.
	path string
	// lacking is nil unless the file is read Offline.
	lacking map[string]bool
}

// Load reads the file at path, or stdin if that is "-". With an empty path it
// takes $WALDEX_CONFIG, ./waldex.yaml or /etc/waldex/waldex.yaml.
func Load(path string, stdin io.Reader) (*Config, error) {
	path, err := find(path)
	if err != nil {
		return nil, err
	}
	if path == "-" {
		return Read("stdin", stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	defer func() { _ = file.Close() }()
	config, err := Read(path, file)
	if info, unknown := file.Stat(); err == nil && unknown == nil && info.Mode().IsRegular() {
		config.path = path
	}
	return config, err
}

func find(path string) (string, error) {
	for _, named := range []string{path, os.Getenv("WALDEX_CONFIG")} {
		if named != "" {
			return named, nil
		}
	}
	// Under `sudo -u waldex` the working directory is often one that cannot be searched.
	if _, err := os.Stat(localFile); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		return localFile, nil
	}
	if _, err := os.Stat(systemFile); !errors.Is(err, fs.ErrNotExist) {
		return systemFile, nil
	}
	return "", ErrNotFound
}

// Read reads a config from input. Errors call it by name, and its relative paths
// start in that name's folder.
func Read(name string, input io.Reader) (*Config, error) {
	data, err := io.ReadAll(io.LimitReader(input, maxFileBytes+1))
	if err != nil {
		return nil, unreadable(name, err)
	}
	if len(data) > maxFileBytes {
		return nil, &plan.Error{At: plan.Position{File: name}, Message: "a config file may be 1 MiB at most; is this the right file?"}
	}
	dir, err := filepath.Abs(filepath.Dir(name))
	if err != nil {
		return nil, unreadable(name, err)
	}
	root, err := parseYAML(name, data)
	if err != nil {
		return nil, err
	}
	if root.kind != mapping {
		return nil, &plan.Error{At: plan.Position{File: name, Line: root.line}, Message: "expected the keys source, opensearch and indexes; is this the right file?"}
	}
	config := &Config{File: name, dir: dir, root: root}
	top := config.top()
	top.checkKeys(fileKeys())
	return result(config, top)
}

func unreadable(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return &plan.Error{At: plan.Position{File: name}, Message: fmt.Sprintf("cannot read the config file: %v", err)}
}

// top starts a reading of the file, with no error yet.
func (c *Config) top() field {
	return field{reading: &reading{config: c}, value: c.root}
}

func result[T any](read T, from field) (T, error) {
	if from.err != nil {
		var none T
		return none, from.err
	}
	return read, nil
}
