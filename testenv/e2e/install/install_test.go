//go:build soak

package install

import (
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestInstalling(t *testing.T) {
	root, err := testenv.ModuleRoot()
	testenv.Must(t, err)
	builder := newMachine(t)
	builder.sh("git clone -q file://" + root + " . && make dist && cd dist && sha256sum -c SHA256SUMS")
	commit := "commit " + strings.TrimSpace(builder.sh("git rev-parse HEAD")) + ","
	dist := builder.dir + "/dist/"

	t.Run("go install", func(t *testing.T) {
		m, check := newShop(t)
		// GOFLAGS may turn off what Go does by default.
		m.sh("CGO_ENABLED=0 GOBIN=/usr/local/bin go install -C " + builder.dir + " -buildvcs=auto -trimpath ./cmd/waldex")
		m.sh("waldex version", commit)
		m.sh(draft + " >waldex.yaml && waldex check")
		m.startNode("root")
		check()
		m.sh("waldex teardown --yes")
	})

	t.Run("tar", func(t *testing.T) {
		m := newMachine(t)
		m.sh("tar -xzf " + dist + "*_" + runtime.GOARCH + ".tar.gz -C /usr/local --strip-components=1 --no-overwrite-dir --keep-directory-symlink")
		m.sh("waldex version", commit)
		m.sh("systemd-sysusers && id waldex && systemd-analyze verify waldex.service")
	})

	t.Run("deb", func(t *testing.T) {
		install := "dpkg -i " + dist + "*_" + runtime.GOARCH + ".deb"
		m := testPackage(t, commit, install, install, "dpkg -r waldex")
		m.sh("dpkg -P waldex")
		m.sh("test ! -e /etc/waldex")
		m.sh("find /var/lib/waldex -mindepth 1 -user waldex | grep -c .")
	})

	t.Run("rpm", func(t *testing.T) {
		if _, err := exec.LookPath("rpm"); err != nil {
			t.Skip(err)
		}
		rpm, file := "rpm --dbpath /run/rpm --nodeps ", dist+"*.$(uname -m).rpm"
		testPackage(t, commit, rpm+"-i "+file, rpm+"-U --replacepkgs "+file, rpm+"-e waldex")
	})
}

// newShop gives a machine that knows the servers, and a check that its node follows a change.
func newShop(t *testing.T) (*machine, func()) {
	db, search := testenv.Shop(t, 200), testenv.SharedSearch(t, model.OpenSearch) // as in the packaged config
	alias := search.IndexName(t, "products")
	m := newMachine(t, append(testenv.Connections(db, search), "INDEX="+alias, "PATH=/usr/local/bin:"+os.Getenv("PATH"))...)
	return m, func() {
		db.Exec(t, "UPDATE sellers SET name = name || '!'")
		m.sh("waldex wait --timeout 2m && waldex verify")
	}
}

// testPackage takes a node with data through an upgrade, a removal and a new install.
func testPackage(t *testing.T, commit, install, upgrade, remove string) *machine {
	m, check := newShop(t)
	m.sh(install, "systemctl enable")
	m.expectSystemctl("daemon-reload")
	m.sh("waldex version", commit)
	m.sh("systemd-analyze verify waldex.service")
	m.sh("stat -c '%n %a %U:%G' /etc/waldex/* /var/lib/waldex",
		"waldex.env 600 root:root", "waldex.yaml 640 root:waldex", "/var/lib/waldex 700 waldex:waldex")

	m.sh(draft + " >/etc/waldex/waldex.yaml && echo 'node: {data_dir: /var/lib/waldex}' >>/etc/waldex/waldex.yaml && waldex check")
	m.sh("echo '# edited' >>/etc/waldex/waldex.env && sha256sum /etc/waldex/* >config.sum && chmod 755 . ..")
	stop := m.startNode("waldex")
	check()

	m.sh(upgrade, "systemctl restart")
	if calls := m.sh("cat /run/systemctl.log; : >/run/systemctl.log"); strings.ReplaceAll(calls, "daemon-reload\n", "") != "" {
		t.Error("an upgrade may only reload systemd")
	}
	check()

	stop()
	m.sh("find /var/lib/waldex -type f -exec sha256sum {} + >data.sum")
	m.sh(remove, "waldex teardown")
	m.expectSystemctl("stop waldex.service", "--no-reload disable waldex.service", "daemon-reload")
	m.sh("test ! -e /usr/bin/waldex")
	m.sh(install)
	m.sh("sha256sum --quiet -c config.sum data.sum")

	stop = m.startNode("waldex")
	check()
	stop()
	m.sh("waldex teardown --yes", "Dropped the replication slot")
	return m
}

// draft prints a config whose index has a name of the test's own.
const draft = `waldex init products | sed "s/^  products:/  $INDEX:/"`
