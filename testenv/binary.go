package testenv

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("WALDEX_TEST_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	root, err := ModuleRoot()
	if err != nil {
		return "", err
	}
	dir, err := TempDir("bin")
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "waldex")
	build := exec.Command("go", "build", "-o", path, "./cmd/waldex")
	build.Dir = root
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	return path, runToEnd(build)
})

// Binary returns the waldex at WALDEX_TEST_BINARY, or else one that it builds once for this process.
func Binary() (string, error) { return binary() }

// A Command is one call of waldex that is expected to end by itself.
type Command struct {
	Binary  string // default Binary()
	Args    []string
	Env     []string // "NAME=value", over this process's environment
	Dir     string
	Stdin   string
	Prefix  []string      // a program and its arguments that end by executing waldex, such as ip netns exec NAME
	Timeout time.Duration // after which it is killed; default 2 * Patience
}

// A Result is what a command printed and how it ended.
type Result struct {
	Stdout, Stderr string
	// ExitCode is -1 if the command could not start or was killed, and then Stderr says why.
	ExitCode int
}

// Err is nil if the command exited with 0, and otherwise shows all that it printed.
func (r Result) Err() error {
	if r.ExitCode == 0 {
		return nil
	}
	return fmt.Errorf("waldex exited with %d:\n%s%s", r.ExitCode, r.Stdout, r.Stderr)
}

func (c Command) prepare() (*exec.Cmd, error) {
	path, err := Binary()
	if err != nil {
		return nil, err
	}
	line := slices.Concat(c.Prefix, []string{cmp.Or(c.Binary, path)}, c.Args)
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Dir = c.Dir
	cmd.Env = append(cmd.Environ(), c.Env...)
	if c.Stdin != "" {
		cmd.Stdin = strings.NewReader(c.Stdin)
	}
	return cmd, nil
}

// Run runs the command to its end.
func (c Command) Run() Result {
	cmd, err := c.prepare()
	if err != nil {
		return Result{Stderr: err.Error(), ExitCode: -1}
	}
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	proc, err := startProcess(cmd, syscall.SIGKILL)
	if err != nil {
		return Result{Stderr: err.Error(), ExitCode: -1}
	}
	if c.Timeout == 0 {
		c.Timeout = 2 * Patience
	}
	if !proc.endsWithin(c.Timeout) {
		proc.kill()
		fmt.Fprintf(&stderr, "\n(still running after %s)", c.Timeout)
	}
	if !cmd.ProcessState.Exited() {
		fmt.Fprintf(&stderr, "\n(%s)", cmd.ProcessState)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}
}
