package testenv

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"waldex/internal/model"
)

// NodeOptions describes a waldex node.
type NodeOptions struct {
	Name   string   // default "a"
	Config string   // the text of waldex.yaml
	Env    []string // "NAME=value", over this process's environment; see Connections
	Args   []string // more arguments for `waldex run`
	Binary string   // another waldex than [Binary], for the node and its commands
	Prefix []string // as in Command, for the node and for the commands that ask it
	// Verbatim keeps the config from going through [ForEngine], for a test that chooses its engines.
	Verbatim bool
}

// Connections returns the DATABASE_URL, OPENSEARCH_URL and ELASTICSEARCH_URL that a config such as the shop's reads.
func Connections(db *DB, search *OpenSearch) []string {
	return []string{"DATABASE_URL=" + db.URL, "OPENSEARCH_URL=" + search.URL, "ELASTICSEARCH_URL=" + search.URL}
}

// A Node is a config file, a data directory and the `waldex run` that uses them, across restarts. One goroutine at
// a time may start and stop it, while any may ask it things.
type Node struct {
	Name       string
	ConfigFile string
	DataDir    string
	LogFile    string // stdout and stderr of every run
	HTTP       string // 127.0.0.1:port

	// These begin as in NodeOptions, and may be changed between runs.
	Binary            string
	Env, Args, Prefix []string

	dir      string
	verbatim bool
	proc     atomic.Pointer[process]
	frozen   atomic.Bool
}

// NewNode prepares a node without starting it. When the test ends the node is killed, and if the test failed the
// end of its log is shown.
func NewNode(t T, options NodeOptions) *Node {
	t.Helper()
	options.Verbatim = options.Verbatim || engineFor(t) != Engine()
	n, err := PrepareNode(options)
	Must(t, err)
	closeAfter(t, "node "+n.Name, n.LogFile, n.Close)
	return n
}

// RunNode is NewNode and then Start.
func RunNode(t T, options NodeOptions) *Node {
	t.Helper()
	n := NewNode(t, options)
	Must(t, n.Start())
	return n
}

// PrepareNode writes a node's config file and chooses its port, but does not start it.
func PrepareNode(options NodeOptions) (*Node, error) {
	if _, err := Binary(); err != nil {
		return nil, err
	}
	dir, err := TempDir("node")
	if err != nil {
		return nil, err
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	n := &Node{
		Name: cmp.Or(options.Name, "a"), HTTP: loopback(port), dir: dir, verbatim: options.Verbatim,
		ConfigFile: filepath.Join(dir, "waldex.yaml"), DataDir: filepath.Join(dir, "data"), LogFile: filepath.Join(dir, "log"),
		Binary: options.Binary, Env: slices.Clone(options.Env), Args: slices.Clone(options.Args), Prefix: slices.Clone(options.Prefix),
	}
	return n, errors.Join(n.WriteConfig(options.Config), os.WriteFile(n.LogFile, nil, 0o644))
}

// WriteConfig replaces the config file.
func (n *Node) WriteConfig(config string) error {
	if !n.verbatim {
		config = ForEngine(config)
	}
	return os.WriteFile(n.ConfigFile, []byte(config), 0o600)
}

// Command returns a call of waldex with this node's config file, data directory and environment.
func (n *Node) Command(args ...string) Command {
	args = slices.Concat(args, []string{"-c", n.ConfigFile, "--data-dir", n.DataDir})
	return Command{Binary: n.Binary, Args: args, Env: slices.Clone(n.Env), Dir: n.dir, Prefix: n.Prefix}
}

// CLI runs a command such as "status" against this node.
func (n *Node) CLI(args ...string) Result { return n.Command(args...).Run() }

// Start launches `waldex run` and returns at once; Ready and Wait return when it has got further.
func (n *Node) Start() error {
	if n.Running() {
		return fmt.Errorf("node %s is already running", n.Name)
	}
	cmd, err := n.Command(append([]string{"run", "--node", n.Name, "--http", n.HTTP}, n.Args...)...).prepare()
	if err != nil {
		return err
	}
	proc, err := startLogged(cmd, syscall.SIGKILL, n.LogFile)
	if err != nil {
		return err
	}
	n.frozen.Store(false)
	n.proc.Store(proc)
	return nil
}

// Running reports whether the process exists, frozen or not.
func (n *Node) Running() bool { return n.proc.Load().alive() }

// Signal sends a signal to the node, if it runs.
func (n *Node) Signal(sig syscall.Signal) { n.proc.Load().signal(sig) }

// Kill is kill -9, and returns when the process is gone.
func (n *Node) Kill() { n.proc.Load().kill() }

// Terminate sends SIGTERM and returns the exit code, as AwaitExit does.
func (n *Node) Terminate() int {
	n.Signal(syscall.SIGTERM)
	n.Thaw()
	return n.AwaitExit()
}

// AwaitExit returns the node's exit code once it has ended. The code is -1 if it never started or a signal ended
// it, which includes being killed for still running after [Patience].
func (n *Node) AwaitExit() int {
	proc := n.proc.Load()
	if proc == nil {
		return -1
	}
	if !proc.endsWithin(Patience) {
		proc.kill()
	}
	return proc.cmd.ProcessState.ExitCode()
}

// Freeze stops the process with SIGSTOP. Its connections stay open and unanswered.
func (n *Node) Freeze() {
	n.frozen.Store(true)
	n.proc.Load().freeze()
}

// Thaw lets a frozen process go on.
func (n *Node) Thaw() {
	n.Signal(syscall.SIGCONT)
	n.frozen.Store(false)
}

// Wipe kills the node and removes its data directory, as if its disk were lost.
func (n *Node) Wipe() error {
	n.Kill()
	return os.RemoveAll(n.DataDir)
}

// Close kills the node and removes all its files.
func (n *Node) Close() {
	n.Kill()
	_ = os.RemoveAll(n.dir) // Shutdown tries again
}

// Log returns all that the node has printed, in every run.
func (n *Node) Log(t T) string {
	t.Helper()
	text, err := os.ReadFile(n.LogFile)
	Must(t, err)
	return string(text)
}

// LogTail returns the last lines that the node printed.
func (n *Node) LogTail() string { return logTail(n.LogFile) }

// Status decodes `waldex status --json`. Bad health is not an error; no answer is.
func (n *Node) Status() (model.Status, error) {
	command := n.Command("status", "--json")
	command.Timeout = 30 * time.Second
	result := command.Run()
	var status model.Status
	if err := json.Unmarshal([]byte(result.Stdout), &status); err != nil || status.Health == "" {
		return status, fmt.Errorf("node %s gave no status (exit code %d): %s%s", n.Name, result.ExitCode, result.Stdout, result.Stderr)
	}
	return status, nil
}

// AwaitStatus returns the first status that accept likes. It fails after [Patience], or as soon as the node exits.
func (n *Node) AwaitStatus(accept func(model.Status) bool) (model.Status, error) {
	var status model.Status
	err := Poll(Patience, func() (err error) {
		if !n.Running() {
			return nil
		}
		if status, err = n.Status(); err != nil || accept(status) {
			return err
		}
		return fmt.Errorf("node %s has the status %+v", n.Name, status)
	})
	return status, cmp.Or(n.requireRunning(), err)
}

func (n *Node) requireRunning() error {
	switch proc := n.proc.Load(); {
	case proc == nil:
		return fmt.Errorf("node %s was never started", n.Name)
	case !proc.alive():
		return fmt.Errorf("node %s has ended (%s); its log ends:\n%s", n.Name, proc.cmd.ProcessState, n.LogTail())
	}
	return nil
}

// AwaitHealthy returns the first status that has no problem. A single look may find one that is passing.
func (n *Node) AwaitHealthy(t T) model.Status {
	t.Helper()
	status, err := n.AwaitStatus(func(status model.Status) bool { return status.Health == model.Healthy })
	Must(t, err)
	return status
}

// WaitInVain wants `waldex wait` to fail and name a cause. It allows more time until the node gets as far as that.
func (n *Node) WaitInVain(t T, cause string, args ...string) Result {
	t.Helper()
	for timeout := time.Second; ; timeout *= 2 {
		result := n.CLI(append([]string{"wait", "--timeout", timeout.String()}, args...)...)
		if result.ExitCode != 1 || timeout > Patience/2 {
			t.Fatalf("wait should fail with %q, and gave %+v", cause, result)
		}
		if strings.Contains(strings.Join(strings.Fields(result.Stderr), " "), cause) {
			return result
		}
	}
}

// Ready returns when the node answers commands and knows a leader.
func (n *Node) Ready() error {
	_, err := n.AwaitStatus(func(status model.Status) bool { return status.Leader != "" })
	return err
}

// Wait is WaitFor with [Patience], for tests.
func (n *Node) Wait(t T) {
	t.Helper()
	Must(t, n.WaitFor(Patience))
}

// WaitFor runs `waldex wait`, so on success all that was committed before the call is searchable or rejected. It
// tries again only while the node is not yet Ready: any later failure is waldex's answer.
func (n *Node) WaitFor(timeout time.Duration) error {
	if err := n.Ready(); err != nil {
		return err
	}
	command := n.Command("wait", "--timeout", timeout.String())
	command.Timeout = timeout + Patience
	if err := command.Run().Err(); err != nil {
		return fmt.Errorf("wait on node %s: %w\nits status: %s", n.Name, err, n.CLI("status", "--json").Stdout)
	}
	return nil
}
