package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"

	"waldex/internal/model"
	"waldex/testenv"
)

const (
	// slot is also the name of waldex's publication.
	slot          = "waldex_shop"
	ofRecvLogical = "pg_recvlogical"
)

// backlog has each reader catch up with the same WAL, one after the other.
func (b *bench) backlog() {
	transactions := b.products / 20 * 6 // a third of it can still be split between two clients
	node, _ := b.firstLoad(b.options())
	b.withDebezium(func(d *debezium) {
		d.start()
		// Java is slow until it has compiled its hot code.
		b.pgbench(churnScript(), transactions/3, withoutFsync)
		d.awaitChanges(10 * transactions / 3)
		d.stopConnector()
	})
	var baselines []time.Duration
	var ours, theirs costs
	for range b.runs {
		command(node, "pause")
		node.Terminate()
		b.exec(`SELECT pg_create_logical_replication_slot('baseline', 'pgoutput')`)
		b.pgbench(churnScript(), transactions, withoutFsync)
		end := model.LSN(b.write(onePrice).before)
		b.tidy()

		baselines = append(baselines, b.receiveLogical(end))
		b.withDebezium(func(d *debezium) { d.catchUp(&theirs, 10*transactions+1) })
		check(node.Start())
		b.awaitReader(slot)
		ours.work(node, func() { check(poll(func() bool { return b.confirmed(slot) >= end })) })
		command(node, "resume")
		check(node.WaitFor(patience))
		b.compare(testenv.ShopQuery)
	}
	b.close(node)
	b.note("pg_recvlogical", "%.0f changes/s", float64(10*transactions)/median(baselines).Seconds())
	b.ofBaseline("WAL backlog into the log", ofRecvLogical, ours.took(), median(baselines), 0.4)
	b.note("WAL backlog into the log", "%s", &ours)
	b.withDebezium(func(d *debezium) {
		d.stop()
		b.ofBaseline("WAL backlog by Debezium into Kafka", ofRecvLogical, theirs.took(), median(baselines), noGoal)
		b.note("WAL backlog by Debezium into Kafka", "%s", &theirs)
		b.atLeast("WAL backlog, times Debezium", ours.took(), theirs.took(), 1)
		most := ours.peak()
		if b.loads.memory != nil {
			most = max(most, b.loads.peak())
		}
		b.atMost("peak resident, of Debezium with Kafka", float64(most)/float64(theirs.peak()), 1.0/3, "%.0f MB", float64(most)/megabyte)
	})
}

// confirmed is how far a slot's reader has said that it holds the stream durably.
func (b *bench) confirmed(slot string) model.LSN {
	var position int64
	check(b.conn.QueryRow(context.Background(), `SELECT (confirmed_flush_lsn - '0/0')::bigint FROM pg_replication_slots WHERE slot_name = $1`, slot).Scan(&position))
	return model.LSN(position)
}

func (b *bench) receiveLogical(end model.LSN) time.Duration {
	defer b.exec(`SELECT pg_drop_replication_slot('baseline')`)
	cmd := exec.Command(b.postgres.Program("pg_recvlogical"), "--dbname", b.db.URL, "--slot", "baseline", "--start", "--no-loop",
		"--endpos", end.String(), "--file", os.DevNull, "--fsync-interval", "0",
		"--option", "proto_version=1", "--option", "publication_names="+slot)
	took := timed(func() { check(must(testenv.StartProgram(cmd)).Wait()) })
	check(poll(func() bool { return !b.hasReader("baseline") }))
	return took
}

// awaitReader is where the clock starts, so that no tool is charged for starting up.
func (b *bench) awaitReader(slot string) { check(poll(func() bool { return b.hasReader(slot) })) }

func (b *bench) hasReader(slot string) (active bool) {
	check(b.conn.QueryRow(context.Background(), `SELECT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1 AND active)`, slot).Scan(&active))
	return active
}

// poll has a short and even period, since what it waits for is being timed.
func poll(done func() bool) error {
	for deadline := time.Now().Add(patience / 3); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("gave up waiting after %s", patience/3)
		}
	}
	return nil
}
