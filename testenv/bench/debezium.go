package main

import (
	"embed"
	"encoding/binary"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"

	"waldex/testenv"
)

//go:embed debezium
var debeziumFiles embed.FS

// debezium runs a Kafka broker, and Kafka Connect with Debezium's Postgres connector.
type debezium struct {
	*bench
	jars string

	// Of the present set-up:
	dir             string
	broker, connect *testenv.Program
	api             *testenv.OpenSearch
	// read is how far each segment of the topics has been counted.
	read              map[string]int64
	records, expected int
}

func (d *debezium) install() {
	d.jars = must(testenv.TempDir("debezium"))
	check(os.WriteFile(filepath.Join(d.jars, "pom.xml"), must(debeziumFiles.ReadFile("debezium/pom.xml")), 0o600))
	cmd := exec.Command("mvn", "--batch-mode", "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies", "-DoutputDirectory=.")
	cmd.Dir = d.jars
	check(d.launch("Debezium", cmd).Wait())
}

// java has the heap and the collector that Kafka's own start scripts give.
func (d *debezium) java(least, most string, args ...string) *testenv.Program {
	cmd := exec.Command("java", append([]string{
		"-Xms" + least, "-Xmx" + most, "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
		"-XX:MaxInlineLevel=15", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", filepath.Join(d.jars, "*"),
	}, args...)...)
	cmd.Dir = d.dir
	return d.launch("Debezium", cmd)
}

// start returns when the connector is streaming.
func (d *debezium) start() {
	d.dir, d.read, d.records, d.expected = must(testenv.TempDir("kafka")), map[string]int64{}, 0, 0
	ports := map[string]string{"POSTGRES_PORT": fmt.Sprint(d.postgres.Port)}
	for _, name := range []string{"BROKER_PORT", "CONTROLLER_PORT", "CONNECT_PORT"} {
		ports[name] = fmt.Sprint(must(testenv.FreePort()))
	}
	for _, name := range []string{"broker.properties", "connect.properties", "connector.properties"} {
		text := os.Expand(string(must(debeziumFiles.ReadFile("debezium/"+name))), func(name string) string { return ports[name] })
		check(os.WriteFile(filepath.Join(d.dir, name), []byte(text), 0o600))
	}
	check(d.java("64m", "256m", "kafka.tools.StorageTool", "format", "--cluster-id", "d2FsZGV4LWJlbmNoLTAwMQ", "--config", "broker.properties").Wait())
	d.broker = d.java("1g", "1g", "kafka.Kafka", "broker.properties")
	check(d.broker.Await(func() error { return listens("127.0.0.1:" + ports["BROKER_PORT"]) }))
	d.connect = d.java("256m", "2g", "org.apache.kafka.connect.cli.ConnectStandalone", "connect.properties", "connector.properties")
	d.api = &testenv.OpenSearch{URL: "http://127.0.0.1:" + ports["CONNECT_PORT"]}
	check(d.connect.Await(func() error {
		var pid int
		return d.db.Scan(&pid, `SELECT pid FROM pg_stat_replication WHERE application_name = 'Debezium Streaming' AND state = 'streaming'`)
	}))
}

func (d *debezium) stop() { d.endPeer("Debezium") }

// stopConnector leaves both Java processes running, and warm.
func (d *debezium) stopConnector() {
	check(d.api.Call(http.MethodPut, "/connectors/shop/stop", nil, nil))
	check(poll(func() bool { return !d.hasReader("debezium") }))
}

// catchUp times the connector from its first read until so many more changes are in the topics.
func (d *debezium) catchUp(into *costs, changes int) {
	check(d.api.Call(http.MethodPut, "/connectors/shop/resume", nil, nil))
	d.awaitChanges(1)
	before := together(d.broker.Usage(), d.connect.Usage())
	took := timed(func() { d.awaitChanges(changes - 1) })
	usage := together(d.broker.Usage(), d.connect.Usage())
	usage.CPU -= before.CPU
	into.add(took, usage, d.topicBytes())
	if d.stopConnector(); d.count() != d.expected {
		check(fmt.Errorf("the topics have %d records for %d changes", d.records, d.expected))
	}
}

func (d *debezium) awaitChanges(more int) {
	d.expected += more
	check(poll(func() bool { return d.count() >= d.expected }))
}

// count reads the headers of the record batches in the broker's files, which costs it nothing.
func (d *debezium) count() int {
	const lengthAt, lengthEnd, recordsAt, headerSize = 8, 12, 57, 61
	for _, path := range must(filepath.Glob(filepath.Join(d.dir, "topics", "shop.public.*", "*.log"))) {
		segment, header := must(os.Open(path)), make([]byte, headerSize)
		for {
			if _, err := segment.ReadAt(header, d.read[path]); err != nil {
				break // at the end of what is written
			}
			d.read[path] += lengthEnd + int64(binary.BigEndian.Uint32(header[lengthAt:]))
			d.records += int(binary.BigEndian.Uint32(header[recordsAt:]))
		}
		check(segment.Close())
	}
	return d.records
}

func (d *debezium) topicBytes() (sum int64) {
	for _, bytes := range d.read {
		sum += bytes
	}
	return sum
}
