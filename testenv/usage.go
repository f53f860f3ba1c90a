package testenv

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// Usage is what a process has used since it started.
type Usage struct {
	RSS, PeakRSS int64         // resident bytes, now and at most
	CPU          time.Duration // user and system time
}

// Usage measures the current run, so call it before stopping the node. The peak that Linux reports at exit is of
// no use: it counts the memory of the process that started the node.
func (n *Node) Usage() (Usage, error) {
	if err := n.requireRunning(); err != nil {
		return Usage{}, err
	}
	return readUsage(n.proc.Load().cmd.Process.Pid)
}

// Usage measures the server's current run.
func (s *OpenSearchServer) Usage() (Usage, error) { return readUsage(s.proc.cmd.Process.Pid) }

// SessionUsage measures the process behind one of the server's sessions.
func (pg *Postgres) SessionUsage(pid uint32) (Usage, error) { return readUsage(int(pid)) }

func readUsage(pid int) (Usage, error) {
	var usage Usage
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return usage, err
	}
	for label, bytes := range map[string]*int64{"VmRSS:": &usage.RSS, "VmHWM:": &usage.PeakRSS} {
		_, value, _ := strings.Cut(string(status), label)
		if _, err := fmt.Sscan(value, bytes); err != nil {
			return usage, fmt.Errorf("read %s of process %d: %w", label, pid, err)
		}
		*bytes *= 1024
	}

	fields, err := processStat(pid)
	if err != nil {
		return usage, err
	}
	const userTime, systemTime, tick = 11, 12, 10 * time.Millisecond
	for _, field := range []string{fields[userTime], fields[systemTime]} {
		ticks, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			return usage, err
		}
		usage.CPU += time.Duration(ticks) * tick
	}
	return usage, nil
}

// processStat returns the fields of /proc/PID/stat from the state on, after a name that may hold spaces.
func processStat(pid int) ([]string, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return strings.Fields(string(stat)[strings.LastIndex(string(stat), ")")+1:]), err
}
