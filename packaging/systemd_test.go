package packaging

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"waldex/internal/config"
	"waldex/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func read(t *testing.T, name string) string {
	text, err := os.ReadFile(name)
	testenv.Must(t, err)
	return string(text)
}

func TestUnitPassesVerify(t *testing.T) {
	// verify wants the program to exist.
	binary, err := testenv.Binary()
	testenv.Must(t, err)
	unit := filepath.Join(t.TempDir(), "waldex.service")
	text := strings.ReplaceAll(read(t, "waldex.service"), "/usr/bin/waldex", binary)
	testenv.Must(t, os.WriteFile(unit, []byte(text), 0o644))

	// An unknown setting is only a warning, with exit code 0.
	output, err := exec.Command("systemd-analyze", "verify", unit).CombinedOutput()
	if err != nil || strings.Contains(string(output), "waldex.service") {
		t.Errorf("systemd-analyze verify (from the systemd package): %v\n%s", err, output)
	}
}

func TestSysusersFileMakesTheUnitsUser(t *testing.T) {
	command := exec.Command("systemd-sysusers", "--dry-run", "--root", t.TempDir(), "-")
	command.Stdin = strings.NewReader(read(t, "waldex.sysusers"))
	output, err := command.CombinedOutput()
	if err != nil || !strings.Contains(string(output), "user 'waldex'") || !strings.Contains(read(t, "waldex.service"), "\nUser=waldex\n") {
		t.Errorf("systemd-sysusers: %v\n%s", err, output)
	}
}

func TestEnvironmentFileCompletesTheConfig(t *testing.T) {
	for line := range strings.Lines(read(t, "waldex.env")) {
		if name, value, ok := strings.Cut(line, "="); ok && !strings.HasPrefix(line, "#") {
			t.Setenv(name, strings.Trim(value, "'\n"))
		}
	}
	file, err := config.Load("waldex.yaml", nil)
	testenv.Must(t, err)
	_, err = file.Sources()
	testenv.Must(t, err)
	_, err = file.Targets()
	testenv.Must(t, err)
	_, err = file.Cluster()
	testenv.Must(t, err)
	_, err = file.Definitions()
	testenv.Must(t, err)
	dataDir, err := file.DataDir()
	testenv.Must(t, err)
	if !strings.Contains(read(t, "waldex.service"), "\nStateDirectory="+strings.TrimPrefix(dataDir, "/var/lib/")+"\n") {
		t.Errorf("the unit cannot write to %s", dataDir)
	}
}

func TestNotifyProtocolWithNoQuorumAndNoServers(t *testing.T) {
	dir, err := testenv.TempDir("notify")
	testenv.Must(t, err)
	address := &net.UnixAddr{Net: "unixgram", Name: filepath.Join(dir, "socket")}
	manager, err := net.ListenUnixgram(address.Net, address)
	testenv.Must(t, err)
	defer manager.Close()
	testenv.Must(t, manager.SetReadDeadline(time.Now().Add(testenv.Patience)))

	shop, err := testenv.ShopConfig("products")
	testenv.Must(t, err)
	node := testenv.NewCluster(t, testenv.NodeOptions{Config: shop, Env: []string{
		"NOTIFY_SOCKET=" + address.Name, "WATCHDOG_USEC=400000",
		"DATABASE_URL=postgres://waldex@" + testenv.FreeAddress(t) + "/shop", "OPENSEARCH_URL=http://" + testenv.FreeAddress(t),
	}}).Nodes[0]
	expect := func(assignment string) {
		t.Helper()
		for message := make([]byte, 4096); ; {
			n, err := manager.Read(message)
			if err != nil {
				t.Fatalf("no %s: %v", assignment, err)
			}
			if strings.Contains(string(message[:n]), assignment) {
				return
			}
		}
	}

	testenv.Must(t, node.Start())
	expect("READY=1")
	if _, err := node.Status(); err != nil {
		t.Errorf("ready before it answers commands: %v", err)
	}
	expect("STATUS=stalled")
	for range 20 {
		expect("WATCHDOG=1")
	}
	node.Signal(syscall.SIGTERM)
	expect("STOPPING=1")
	if code := node.AwaitExit(); code != 0 {
		t.Errorf("exit code %d after SIGTERM", code)
	}
}

func TestTheWatchdogsSignalDoesNotLookLikeAWrongConfig(t *testing.T) {
	env := []string{"DATABASE_URL=postgres://waldex@" + testenv.FreeAddress(t) + "/shop", "OPENSEARCH_URL=http://" + testenv.FreeAddress(t)}
	for line := range strings.Lines(read(t, "waldex.service")) {
		if assignment, is := strings.CutPrefix(strings.TrimSpace(line), "Environment="); is {
			env = append(env, assignment)
		}
	}
	shop, err := testenv.ShopConfig("products")
	testenv.Must(t, err)
	node := testenv.RunNode(t, testenv.NodeOptions{Config: shop, Env: env, Prefix: []string{"prlimit", "--core=0"}})
	testenv.Must(t, node.Ready())
	node.Signal(syscall.SIGABRT)
	if code := node.AwaitExit(); code == 2 {
		t.Error("exit code 2, after which the unit does not restart")
	}
}
