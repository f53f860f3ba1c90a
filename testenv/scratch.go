package testenv

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
)

// claims keeps this process's claims from the garbage collector, which would close them.
var claims sync.Map

// claim takes a machine-wide name until the result is closed or the process ends. It is an abstract Unix socket, so
// it works across users and leaves nothing on disk.
func claim(name string) (net.Listener, error) {
	return net.Listen("unix", "@"+name)
}

// FreePort returns a TCP port that nothing listens on. It stays free while its server is stopped: no other process
// gets it from FreePort while this one lives, and it is below the ports that Linux gives to outgoing connections.
func FreePort() (int, error) {
	const first, firstEphemeral = 20000, 32768
	var err error
	for range 1000 {
		port := first + rand.IntN(firstEphemeral-first)
		var held, probe net.Listener
		if held, err = claim("waldex-test-port-" + strconv.Itoa(port)); err != nil {
			continue
		}
		if probe, err = net.Listen("tcp", loopback(port)); err != nil {
			held.Close()
			continue
		}
		claims.Store(held, nil)
		return port, probe.Close()
	}
	return 0, fmt.Errorf("no free port from %d to %d: %w", first, firstEphemeral, err)
}

// FreeAddress returns "127.0.0.1:port" for a [FreePort].
func FreeAddress(t T) string {
	t.Helper()
	port, err := FreePort()
	Must(t, err)
	return loopback(port)
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// scratch is the one directory that holds all of this process's temporary files.
var scratch struct {
	sync.Mutex
	dir string
}

// TempDir makes a directory that [Shutdown] removes. Its path is short enough to hold a Unix socket.
func TempDir(name string) (string, error) {
	scratch.Lock()
	defer scratch.Unlock()
	if scratch.dir == "" {
		dir, err := newScratch()
		if err != nil {
			return "", err
		}
		scratch.dir = dir
	}
	return os.MkdirTemp(scratch.dir, name+"-")
}

// newScratch also removes the directories of killed processes: those whose names nobody claims.
func newScratch() (string, error) {
	// A claim is seen only in its own network namespace, so the name says which that is.
	var namespace uint64
	link, err := os.Readlink("/proc/self/ns/net")
	if err == nil {
		_, err = fmt.Sscanf(link, "net:[%d]", &namespace)
	}
	if err != nil {
		return "", err
	}
	prefix := fmt.Sprintf("waldex-test-%d-%x", os.Geteuid(), namespace)
	others, err := filepath.Glob(filepath.Join(os.TempDir(), prefix+"_*"))
	if err != nil {
		return "", err
	}
	for _, dir := range others {
		if held, err := claim(filepath.Base(dir)); err == nil {
			_ = os.RemoveAll(dir) // the next process tries again
			held.Close()
		}
	}

	name := UniqueName(prefix)
	held, err := claim(name)
	if err != nil {
		return "", err
	}
	claims.Store(held, nil)
	dir := filepath.Join(os.TempDir(), name)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o711) // the servers' user must pass through, whatever the umask
}

// Shutdown ends every process that this package started and removes its temporary files.
func Shutdown() {
	for p := range running.Range {
		p.(*process).kill()
	}
	removeCgroups()
	scratch.Lock()
	defer scratch.Unlock()
	_ = os.RemoveAll(scratch.dir) // what stays is removed by the next process
	scratch.dir = ""
}

// startDir is read before any test can change directory.
var startDir, startDirErr = os.Getwd()

// ModuleRoot returns the top of the checkout that this process was started in.
func ModuleRoot() (string, error) {
	if startDirErr != nil {
		return "", startDirErr
	}
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("no go.mod in or above " + startDir + ": run this inside a checkout of waldex")
}
