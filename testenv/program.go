package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// Program is any other process, such as a tool that waldex is compared with.
type Program struct {
	proc    *process
	logFile string
	peak    atomic.Int64
}

// StartProgram starts cmd, with its output in a file that errors quote.
func StartProgram(cmd *exec.Cmd) (*Program, error) {
	dir, err := TempDir("program")
	if err != nil {
		return nil, err
	}
	p := &Program{logFile: filepath.Join(dir, "log")}
	if p.proc, err = startLogged(cmd, syscall.SIGKILL, p.logFile); err != nil {
		return nil, err
	}
	// Linux keeps no peak for a process together with its children.
	go func() {
		for !p.proc.endsWithin(100 * time.Millisecond) {
			p.peak.Store(max(p.peak.Load(), familyUsage(cmd.Process.Pid).RSS))
		}
	}()
	return p, nil
}

// Await polls until ready returns nil. It fails if the program ends first, or takes too long.
func (p *Program) Await(ready func() error) error { return p.proc.awaitReady(p.logFile, ready) }

// Wait returns when the program has ended, with the end of its output if it failed.
func (p *Program) Wait() error {
	if <-p.proc.done; !p.proc.cmd.ProcessState.Success() {
		return fmt.Errorf("%s: %s\n%s", p.proc.cmd.Path, p.proc.cmd.ProcessState, logTail(p.logFile))
	}
	return nil
}

// Output is all that the program has printed.
func (p *Program) Output() ([]byte, error) { return os.ReadFile(p.logFile) }

// EndsWithin waits so long for the program to end.
func (p *Program) EndsWithin(limit time.Duration) bool { return p.proc.endsWithin(limit) }

// Kill ends the program with its workers, and returns when it is gone.
func (p *Program) Kill() {
	if p.proc.alive() {
		_ = syscall.Kill(-p.proc.cmd.Process.Pid, syscall.SIGKILL) // it leads a group of its own
	}
	p.proc.kill()
}

// Usage is that of the program and its children, whether it still runs or not.
func (p *Program) Usage() Usage {
	if state := p.proc.cmd; !p.proc.alive() {
		return Usage{PeakRSS: p.peak.Load(), CPU: state.ProcessState.UserTime() + state.ProcessState.SystemTime()}
	}
	usage := familyUsage(p.proc.cmd.Process.Pid)
	usage.PeakRSS = max(usage.RSS, p.peak.Load())
	return usage
}

// familyUsage leaves out whatever ends while it is being read.
func familyUsage(pid int) Usage {
	usage, _ := readUsage(pid)
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/children", pid, pid))
	for child := range strings.FieldsSeq(string(children)) {
		id, _ := strconv.Atoi(child)
		more := familyUsage(id)
		usage.RSS, usage.CPU = usage.RSS+more.RSS, usage.CPU+more.CPU
	}
	return usage
}
