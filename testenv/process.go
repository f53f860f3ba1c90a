package testenv

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A process is a child that does not outlive this process.
type process struct {
	cmd   *exec.Cmd
	fatal syscall.Signal // ends it at once, along with any children it has
	done  chan struct{}  // closed once cmd.ProcessState is set
	group atomic.Bool    // signals go to its children too
}

// running holds every *process that has not exited.
var running sync.Map

func startProcess(cmd *exec.Cmd, fatal syscall.Signal) (*process, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	// A change of user clears the death signal, but Go sets it afterwards.
	cmd.SysProcAttr.Pdeathsig = fatal
	// Ctrl-C reaches only the owner, which can then stop things in order.
	cmd.SysProcAttr.Setpgid = true

	p := &process{cmd: cmd, fatal: fatal, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The death signal is sent when the forking thread ends, so no other goroutine may have that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if err := cmd.Start(); err != nil {
			started <- err
			return
		}
		running.Store(p, nil)
		started <- nil
		_ = cmd.Wait() // ProcessState has the outcome
		running.Delete(p)
		close(p.done)
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// startLogged starts cmd with its output appended to logFile.
func startLogged(cmd *exec.Cmd, fatal syscall.Signal, logFile string) (*process, error) {
	log, err := os.OpenFile(logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	return startProcess(cmd, fatal)
}

// runToEnd runs cmd and, if it fails, returns its output in the error.
func runToEnd(cmd *exec.Cmd) error {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	p, err := startProcess(cmd, syscall.SIGKILL)
	if err != nil {
		return err
	}
	<-p.done
	if !cmd.ProcessState.Success() {
		return fmt.Errorf("%s: %s\n%s", cmd, cmd.ProcessState, &output)
	}
	return nil
}

// alive is false for a nil process, which stands for one that was never started.
func (p *process) alive() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

func (p *process) signal(sig syscall.Signal) {
	// Either fails only if it has just exited.
	if p.alive() && p.group.Load() {
		_ = syscall.Kill(-p.cmd.Process.Pid, sig)
	} else if p.alive() {
		_ = p.cmd.Process.Signal(sig)
	}
}

// freeze returns once every thread has stopped. On a busy machine that is well after the signal.
func (p *process) freeze() {
	p.signal(syscall.SIGSTOP)
	for p.alive() {
		err := unix.Waitid(unix.P_PID, p.cmd.Process.Pid, new(unix.Siginfo), unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
		if !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

func (p *process) kill() {
	if p.alive() {
		p.signal(p.fatal)
		p.signal(syscall.SIGCONT) // a frozen process handles no signal
		<-p.done
	}
}

// stop asks the process to end with sig. If it does not, stop kills it and says so.
func (p *process) stop(sig syscall.Signal) error {
	if !p.alive() {
		return nil
	}
	p.signal(sig)
	if !p.endsWithin(Patience) {
		p.kill()
		return fmt.Errorf("%s still ran %s after the signal %q, and was killed", p.cmd.Path, Patience, sig)
	}
	return nil
}

func (p *process) endsWithin(timeout time.Duration) bool {
	select {
	case <-p.done:
		return true
	case <-time.After(timeout):
		return false
	}
}

// awaitReady polls until ready returns nil. If the process exits or never gets ready, the error shows its log.
func (p *process) awaitReady(logFile string, ready func() error) error {
	err := Poll(3*Patience, func() error {
		if !p.alive() {
			return nil
		}
		return ready()
	})
	if !p.alive() {
		err = errors.New(p.cmd.ProcessState.String())
	}
	if err != nil {
		p.kill()
		return fmt.Errorf("%s did not start: %w; its log ends:\n%s", p.cmd.Path, err, logTail(logFile))
	}
	return nil
}

func logTail(path string) string {
	const maxBytes, maxLines = 16 << 10, 60
	f, err := os.Open(path)
	if err != nil {
		return err.Error()
	}
	defer f.Close()
	_, _ = f.Seek(-maxBytes, io.SeekEnd) // a shorter file stays at its start
	text, err := io.ReadAll(f)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(lines[max(0, len(lines)-maxLines):], "\n")
}

// serverUser is nobody under root, since neither server will run as root. Otherwise it is nil: the current user.
var serverUser = sync.OnceValues(func() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, fmt.Errorf("under root, servers run as nobody: %w", err)
	}
	uid, uidErr := strconv.ParseUint(nobody.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(nobody.Gid, 10, 32)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
})

// A serverHome is a temporary directory that belongs to the user whom servers run as.
type serverHome struct {
	dir   string
	owner *syscall.Credential
}

func newServerHome(name string) (serverHome, error) {
	owner, err := serverUser()
	if err != nil {
		return serverHome{}, err
	}
	dir, err := TempDir(name)
	if err != nil {
		return serverHome{}, err
	}
	home := serverHome{dir: dir, owner: owner}
	return home, home.own(dir)
}

func (h serverHome) own(path string) error {
	if h.owner == nil {
		return nil
	}
	return os.Chown(path, int(h.owner.Uid), int(h.owner.Gid))
}

func (h serverHome) writeFile(path, content string) error {
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		return err
	}
	return h.own(path)
}

// command runs as the home's owner, and without the caller's PG* or JAVA_* variables.
func (h serverHome) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = h.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + h.dir, "LANG=C.UTF-8"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: h.owner}
	return cmd
}
