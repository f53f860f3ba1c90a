package testenv

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Cores gives the numbers of those that this process may use.
func Cores() (cores []int, err error) {
	var set unix.CPUSet
	err = unix.SchedGetaffinity(0, &set)
	for core := 0; len(cores) < set.Count(); core++ {
		if set.IsSet(core) {
			cores = append(cores, core)
		}
	}
	return cores, err
}

// Pin keeps this process, and all that it has started or will start, on those cores.
func Pin(cores ...int) error { return pin(os.Getpid(), cores) }

// Pin keeps the server and its sessions on those cores.
func (pg *Postgres) Pin(cores ...int) error { return pin(pg.proc.cmd.Process.Pid, cores) }

// Pin keeps the program on those cores.
func (p *Program) Pin(cores ...int) error { return pin(p.proc.cmd.Process.Pid, cores) }

func pin(pid int, cores []int) error {
	var set unix.CPUSet
	for _, core := range cores {
		set.Set(core)
	}
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid))
	for _, thread := range threads {
		id, _ := strconv.Atoi(filepath.Base(thread))
		if failed := unix.SchedSetaffinity(id, &set); !errors.Is(failed, unix.ESRCH) { // it may have ended meanwhile
			err = errors.Join(err, failed)
		}
		children, _ := os.ReadFile(filepath.Join(thread, "children"))
		for child := range strings.FieldsSeq(string(children)) {
			id, _ := strconv.Atoi(child)
			err = errors.Join(err, pin(id, cores))
		}
	}
	return err
}
