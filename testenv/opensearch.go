package testenv

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"waldex/internal/model"
)

// OpenSearchOptions describes a single-node server without security. The zero value will do.
type OpenSearchOptions struct {
	Engine   model.Engine   // default Engine()
	Version  string         // default EngineVersion
	HeapMB   int            // default 1024
	Settings map[string]any // for opensearch.yml or elasticsearch.yml, over the defaults; disk watermarks are off unless set here
	Listen   []string       // addresses besides 127.0.0.1, such as one that a network namespace can reach
	// FullSpeed keeps Java's optimizing compiler, which costs a short test more time than it saves.
	FullSpeed bool
}

// OpenSearch is a server, of either engine, that tests can ask but not stop.
type OpenSearch struct {
	URL string
}

// OpenSearchServer is a server that its owner can stop and start, from one goroutine at a time.
type OpenSearchServer struct {
	*OpenSearch
	Port    int
	Address string // 127.0.0.1:Port
	RepoDir string // path.repo, for snapshot repositories
	LogFile string

	engine    model.Engine
	version   string
	installed installation
	hosts     []string
	ownPort   int // Port, unless a front has that
	front     *front
	frontTLS  *tls.Config // set if the server behind it speaks TLS
	home      serverHome
	proc      *process
}

// installation has the directories of a server's program and of its Java.
type installation struct{ home, java string }

// engines has what differs in running each.
var engines = map[model.Engine]struct {
	version string
	install func(version string) (installation, error)
	// variables starts the names of those that the start script reads.
	variables string
}{
	model.OpenSearch:    {"3.5.0", installOpenSearch, "OPENSEARCH"},
	model.Elasticsearch: {"9.1.0", installElasticsearch, "ES"},
}

// ServerVariable names the one that has the URL of an engine's shared server.
func ServerVariable(engine model.Engine) string {
	return "WALDEX_TEST_" + strings.ToUpper(string(engine))
}

// EngineVersion is the version that an engine's servers have by default.
func EngineVersion(engine model.Engine) string {
	return cmp.Or(os.Getenv(ServerVariable(engine)+"_VERSION"), engines[engine].version)
}

// sharedServers has a func() (*OpenSearch, error) for each engine that was asked for.
var sharedServers sync.Map

// FindSearch returns the server at the engine's [ServerVariable], or else one that it starts once for this process.
func FindSearch(engine model.Engine) (*OpenSearch, error) {
	find, _ := sharedServers.LoadOrStore(engine, sync.OnceValues(func() (*OpenSearch, error) {
		if url := os.Getenv(ServerVariable(engine)); url != "" {
			search := &OpenSearch{URL: strings.TrimSuffix(url, "/")}
			if err := search.Call(http.MethodGet, "/", nil, nil); err != nil {
				return nil, fmt.Errorf("%s names no working server; start it or unset that: %w", ServerVariable(engine), err)
			}
			return search, nil
		}
		server, err := StartOpenSearch(OpenSearchOptions{Engine: engine})
		if err != nil {
			return nil, err
		}
		return server.OpenSearch, nil
	}))
	return find.(func() (*OpenSearch, error))()
}

// SharedSearch is [FindSearch] for tests. Other tests use the server too: name indexes with
// [OpenSearch.IndexName] and change no cluster setting.
func SharedSearch(t T, engine model.Engine) *OpenSearch {
	t.Helper()
	search, err := FindSearch(engine)
	Must(t, err)
	return search
}

// SharedOpenSearch is [SharedSearch] of the suite's [Engine], but see [OnFullEngine].
func SharedOpenSearch(t T) *OpenSearch {
	t.Helper()
	return SharedSearch(t, engineFor(t))
}

// NewOpenSearch starts a server for this test alone, which takes some twenty seconds.
func NewOpenSearch(t T, options OpenSearchOptions) *OpenSearchServer {
	t.Helper()
	options.Engine = cmp.Or(options.Engine, engineFor(t))
	server, err := StartOpenSearch(options)
	Must(t, err)
	closeAfter(t, server.engine.Title(), server.LogFile, server.Close)
	return server
}

func openSearchHome(prefix string) string { return filepath.Join(prefix, "libexec", "opensearch") }

func installOpenSearch(version string) (installation, error) {
	// Not the newest Java: OpenSearch 2 needs the security manager, which Java 24 removed.
	java := "openjdk=25"
	if strings.HasPrefix(version, "2.") {
		java = "openjdk=21"
	}
	prefix, err := Install("opensearch", version, java)
	if err != nil {
		return installation{}, err
	}
	home, err := withPlugin(openSearchHome(prefix), "knn", version)
	return installation{home: home, java: filepath.Join(prefix, "lib", "jvm")}, err
}

// withPlugin gives a copy of an installation that has one of OpenSearch's plugins, since a server loads
// all that it finds. The k-NN plugin comes without its native libraries, so only its Lucene engine works.
func withPlugin(home, name, version string) (string, error) {
	plugin, err := InstallZip("org.opensearch.plugin:opensearch-" + name + ":" + version + ".0")
	if err != nil {
		return "", err
	}
	return cached("opensearch-"+version+"-"+name, func() (string, error) { return exec.LookPath("cp") }, func(cp, dir string) error {
		if err := runToEnd(exec.Command(cp, "-a", home, dir)); err != nil {
			return err
		}
		return os.CopyFS(filepath.Join(dir, "plugins", "opensearch-"+name), os.DirFS(plugin))
	})
}

// StartOpenSearch starts a new server.
func StartOpenSearch(options OpenSearchOptions) (*OpenSearchServer, error) {
	s, err := prepareOpenSearch(options)
	if err != nil {
		return nil, err
	}
	return s, s.Start()
}

// prepareOpenSearch writes a new server's files.
func prepareOpenSearch(options OpenSearchOptions) (*OpenSearchServer, error) {
	engine := cmp.Or(options.Engine, Engine())
	version := cmp.Or(options.Version, EngineVersion(engine))
	installed, err := engines[engine].install(version)
	if err != nil {
		return nil, err
	}
	home, err := newServerHome(string(engine))
	if err != nil {
		return nil, err
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	s := &OpenSearchServer{
		OpenSearch: &OpenSearch{URL: "http://" + loopback(port)}, Port: port, Address: loopback(port),
		RepoDir: filepath.Join(home.dir, "repo"), LogFile: filepath.Join(home.dir, "log"), home: home,
		engine: engine, version: version, installed: installed, hosts: append([]string{"127.0.0.1"}, options.Listen...), ownPort: port,
	}
	return s, s.configure(options)
}

const consoleLogging = `appender.console.type = Console
appender.console.name = console
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = %d{ISO8601} %p %c{1.} %m%n
rootLogger.level = info
rootLogger.appenderRef.console.ref = console
`

func (s *OpenSearchServer) configure(options OpenSearchOptions) error {
	transportPort, err := FreePort()
	if err != nil {
		return err
	}
	settings := map[string]any{
		"discovery.type":    "single-node",
		"network.host":      "127.0.0.1",
		"http.bind_host":    s.hosts,
		"http.publish_host": "127.0.0.1",
		"http.port":         s.Port,
		"transport.port":    transportPort,
		"path.data":         filepath.Join(s.home.dir, "data"),
		"path.logs":         filepath.Join(s.home.dir, "logs"),
		"path.repo":         s.RepoDir,
		"cluster.routing.allocation.disk.threshold_enabled": false,
	}
	if s.engine == model.Elasticsearch {
		if s.ownPort, err = FreePort(); err != nil {
			return err
		}
		maps.Copy(settings, map[string]any{
			"http.bind_host": "127.0.0.1", "http.port": s.ownPort, "xpack.security.enabled": false,
			"action.destructive_requires_name": false, // for IndexName
		})
	}
	if !options.FullSpeed {
		// Two cores get one such thread, at which the waits of all tests would queue.
		settings["thread_pool.refresh.max"] = 4
	}
	maps.Copy(settings, options.Settings)
	yaml, err := json.Marshal(settings) // JSON is YAML
	if err != nil {
		return err
	}

	// The options as shipped, less those that write into the installation, which the server's user may not.
	shipped, err := os.ReadFile(filepath.Join(s.installed.home, "config", "jvm.options"))
	if err != nil {
		return err
	}
	var jvm strings.Builder
	for line := range strings.SplitSeq(string(shipped), "\n") {
		if !strings.Contains(line, ".log") && !strings.Contains(line, "logs/") && !strings.Contains(line, "HeapDump") && !strings.HasPrefix(line, "-Xm") {
			fmt.Fprintln(&jvm, line)
		}
	}
	fmt.Fprintf(&jvm, "-Xms%[1]dm\n-Xmx%[1]dm\n-XX:-UsePerfData\n", cmp.Or(options.HeapMB, 1024))
	if !options.FullSpeed {
		fmt.Fprintln(&jvm, "-XX:TieredStopAtLevel=1")
	}

	if err := runToEnd(s.home.command("mkdir", "config", "tmp", "logs", s.RepoDir)); err != nil {
		return err
	}
	config := filepath.Join(s.home.dir, "config")
	return errors.Join(
		s.home.writeFile(filepath.Join(config, string(s.engine)+".yml"), string(yaml)),
		s.home.writeFile(filepath.Join(config, "jvm.options"), jvm.String()),
		s.home.writeFile(filepath.Join(config, "log4j2.properties"), consoleLogging),
	)
}

// Start starts a stopped server on the port it had, and returns when every primary shard is ready.
func (s *OpenSearchServer) Start() error {
	if s.proc.alive() {
		return errors.New("this server is already running")
	}
	cmd := s.home.command("bash", filepath.Join(s.installed.home, "bin", string(s.engine)))
	prefix := engines[s.engine].variables
	cmd.Env = append(cmd.Env,
		prefix+"_JAVA_HOME="+s.installed.java,
		prefix+"_PATH_CONF="+filepath.Join(s.home.dir, "config"),
		prefix+"_TMPDIR="+filepath.Join(s.home.dir, "tmp"),
		"CLI_JAVA_OPTS=-XX:TieredStopAtLevel=1 -XX:-UsePerfData",
	)
	proc, err := startLogged(cmd, syscall.SIGKILL, s.LogFile)
	if err != nil {
		return err
	}
	// OpenSearch's script ends by becoming the server. Elasticsearch's becomes a launcher, whose child that is.
	proc.group.Store(true)
	s.proc = proc
	if s.ownPort != s.Port {
		s.front.close()
		if s.front, err = s.openFront(); err != nil {
			return err
		}
	}
	return proc.awaitReady(s.LogFile, func() error {
		return s.Call(http.MethodGet, "/_cluster/health?wait_for_status=yellow&timeout=1s", nil, nil)
	})
}

// Stop shuts the server down cleanly.
func (s *OpenSearchServer) Stop() error {
	defer s.front.close()
	return s.proc.stop(syscall.SIGTERM)
}

// Crash kills the server.
func (s *OpenSearchServer) Crash() {
	s.proc.kill()
	s.front.close()
}

// Freeze stops the process with SIGSTOP, until Thaw. Its connections stay open and unanswered.
func (s *OpenSearchServer) Freeze() { s.proc.freeze() }

// Thaw lets a frozen server go on.
func (s *OpenSearchServer) Thaw() { s.proc.signal(syscall.SIGCONT) }

// Close kills the server and removes its files.
func (s *OpenSearchServer) Close() {
	s.Crash()
	_ = os.RemoveAll(s.home.dir) // Shutdown tries again
}
