//go:build soak

package install

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"waldex/testenv"
)

// A machine is this one with throwaway system directories. It seems to run systemd, and its
// systemctl only notes each call.
type machine struct {
	t   *testing.T
	pid int
	dir string
	env []string
}

const boot = `set -e
mount -t tmpfs tmpfs /run
for dir in etc usr var; do
	mkdir -p /run/upper/$dir /run/work/$dir
	mount -t overlay overlay -o lowerdir=/$dir,upperdir=/run/upper/$dir,workdir=/run/work/$dir /$dir
done
mkdir -p /run/systemd/system
printf '#!/bin/sh\necho "$*" >>/run/systemctl.log\n' | install /dev/stdin /usr/bin/systemctl
echo ready
exec cat`

func newMachine(t *testing.T, env ...string) *machine {
	// The namespace lasts until this process's end of the pipe closes.
	holder := exec.Command("unshare", "--mount", "sh", "-c", boot)
	holder.Stderr = os.Stderr
	stdin, err := holder.StdinPipe()
	testenv.Must(t, err)
	stdout, err := holder.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, holder.Start())
	t.Cleanup(func() { _, _ = stdin.Close(), holder.Wait() })
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		t.Fatal("no mount namespace with overlays: run as root")
	}
	return &machine{t, holder.Process.Pid, t.TempDir(), env}
}

func (m *machine) command(script string) *exec.Cmd {
	cmd := exec.Command("nsenter", "--mount", "--target", fmt.Sprint(m.pid), "sh", "-ec", "cd "+m.dir+"\n"+script)
	cmd.Env = append(os.Environ(), m.env...)
	return cmd
}

// sh runs a script that must succeed, and wants each text in its output.
func (m *machine) sh(script string, texts ...string) string {
	m.t.Helper()
	output, err := m.command(script).CombinedOutput()
	m.t.Logf("$ %s\n%s", script, output)
	testenv.Must(m.t, err)
	for _, text := range texts {
		if !strings.Contains(string(output), text) {
			m.t.Errorf("no %q in the output", text)
		}
	}
	return string(output)
}

// startNode runs `waldex run` as a user, and returns once it answers.
func (m *machine) startNode(user string) (stop func()) {
	m.t.Helper()
	node := m.command("exec setpriv --reuid " + user + " --regid " + user + " --clear-groups --pdeathsig KILL waldex run --http " + testenv.FreeAddress(m.t))
	node.Stderr = m.t.Output()
	testenv.Must(m.t, node.Start())
	stop = func() { _, _ = node.Process.Signal(syscall.SIGTERM), node.Wait() }
	m.t.Cleanup(stop)
	testenv.Eventually(m.t, func() error { return m.command("waldex member list").Run() })
	return stop
}

// expectSystemctl wants these calls since the last look, and no others.
func (m *machine) expectSystemctl(want ...string) {
	m.t.Helper()
	if got := m.sh("cat /run/systemctl.log; : >/run/systemctl.log"); got != strings.Join(want, "\n")+"\n" {
		m.t.Errorf("want the calls %q", want)
	}
}
