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
	// bareSlot is pg_recvlogical's.
	bareSlot    = "bare"
	backlogGoal = 0.6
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
	bare := &baseline{name: ofRecvLogical}
	var ours, theirs costs
	command(node, "pause")
	for range b.runs {
		node.Terminate()
		b.createBareSlot()
		b.pgbench(churnScript(), transactions, withoutFsync)
		end := model.LSN(b.write(onePrice).before)
		b.tidy()

		bare.turns = append(bare.turns, b.receiveLogical(end))
		b.withDebezium(func(d *debezium) { d.catchUp(&theirs, 10*transactions+1) })
		check(node.Start())
		b.awaitReader(slot)
		ours.work(node, func() { check(poll(func() bool { return b.confirmed(slot) >= end })) })
		progress("  waldex: %s", ours.last())
	}
	command(node, "resume")
	b.finish(testenv.ShopQuery, node)
	b.note("pg_recvlogical", "%.0f changes/s at its fastest", float64(10*transactions)/bare.fastest().Seconds())
	b.ofBaseline("WAL backlog into the log", ours.took(), bare, backlogGoal)
	b.note("WAL backlog into the log", "%s", &ours)
	b.withDebezium(func(d *debezium) {
		d.stop()
		b.ofBaseline("WAL backlog by Debezium into Kafka", theirs.took(), bare, noGoal)
		b.note("WAL backlog by Debezium into Kafka", "%s", &theirs)
		b.atLeast("WAL backlog, times Debezium", ours.took(), theirs.fastest(), 1)
		most := ours.peak()
		if b.loads.memory != nil {
			most = max(most, b.loads.peak())
		}
		b.atMost("peak resident, of Debezium with Kafka", float64(most)/float64(theirs.peak()), 1.0/3, "%.0f MB", float64(most)/megabyte)
	})
}

// behind times a change that commits just after a transaction of ten rows for each product.
func (b *bench) behind() {
	b.exec(`INSERT INTO prices SELECT id, 'r' || n, 10 * n FROM products, generate_series(4, 10) n`)
	b.tidy()
	node, _ := b.firstLoad(b.options())
	bare := &baseline{name: ofRecvLogical}
	var waits []time.Duration
	for run := range b.runs {
		b.createBareSlot()
		b.exec(`UPDATE prices SET amount = amount + 1`)
		var end int64
		check(b.conn.QueryRow(context.Background(), `SELECT (pg_current_wal_lsn() - '0/0')::bigint`).Scan(&end))
		waits = append(waits, b.probeWith(`UPDATE stock SET quantity = quantity + 1 WHERE product_id = 1 AND warehouse = 'east'`))
		progress("  waldex: %.1f s", waits[run].Seconds())
		check(node.WaitFor(patience))
		b.tidy()
		b.rest()
		bare.turns = append(bare.turns, b.receiveLogical(model.LSN(end)))
	}
	b.finish(testenv.ShopQuery, node)
	b.ofBaseline(fmt.Sprintf("a change behind %d rows", 10*b.products), median(waits), bare, backlogGoal)
}

// confirmed is how far a slot's reader has said that it holds the stream durably.
func (b *bench) confirmed(slot string) model.LSN {
	var position int64
	check(b.conn.QueryRow(context.Background(), `SELECT (confirmed_flush_lsn - '0/0')::bigint FROM pg_replication_slots WHERE slot_name = $1`, slot).Scan(&position))
	return model.LSN(position)
}

func (b *bench) createBareSlot() {
	b.exec(`SELECT pg_create_logical_replication_slot($1, 'pgoutput')`, bareSlot)
}

// startReceiver has pg_recvlogical read waldex's publication, and keep nothing.
func (b *bench) startReceiver(args ...string) *testenv.Program {
	return must(testenv.StartProgram(exec.Command(b.postgres.Program("pg_recvlogical"), append(args,
		"--dbname", b.db.URL, "--slot", bareSlot, "--start", "--no-loop", "--file", os.DevNull, "--fsync-interval", "0",
		"--option", "proto_version=1", "--option", "publication_names="+slot)...)))
}

// receiveLogical times pg_recvlogical up to a position, and drops its slot.
func (b *bench) receiveLogical(end model.LSN) time.Duration {
	took := timed(func() { check(b.startReceiver("--endpos", end.String()).Wait()) })
	progress("  pg_recvlogical: %.1f s", took.Seconds())
	b.dropSlots(bareSlot)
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
