package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"waldex/testenv"
)

// pinned gives the application and Postgres one core, and all else another. What the application then loses is what
// following it costs the database, and not a share of the machine.
func (b *bench) pinned() {
	cores := must(testenv.Cores())
	if len(cores) < 2 {
		check(errors.New("this needs two cores"))
	}
	transactions := b.products / 20 * 2
	// work also gives how much WAL the slot's reader had not been sent by the end, since one that lags costs less.
	work := func(tool, slot string) (took time.Duration, unsent int64) {
		b.tidy()
		b.rest()
		defer func() { check(testenv.Pin(cores...)) }()
		check(testenv.Pin(cores[1]))
		check(b.postgres.Pin(cores[0]))
		application := b.startPgbench(churnScript(), transactions, "")
		check(application.Pin(cores[0]))
		took = lengthOf(application, transactions)
		check(b.conn.QueryRow(context.Background(), `SELECT (pg_current_wal_lsn() - sent_lsn)::bigint
			FROM pg_stat_replication JOIN pg_replication_slots ON active_pid = pid WHERE slot_name = $1`, slot).Scan(&unsent))
		progress("  beside %s: %.0f transactions/s, %.1f MB of WAL unread", tool, float64(transactions)/took.Seconds(), float64(unsent)/megabyte)
		return took, unsent
	}

	node, _ := b.firstLoad(b.options())
	var ours, bare, lags []time.Duration
	var unread []int64
	for range b.runs {
		took, unsent := work("waldex", slot)
		ours, unread = append(ours, took), append(unread, unsent)
		lags = append(lags, timed(func() { check(node.WaitFor(patience)) }))

		node.Terminate()
		b.createBareSlot()
		receiver := b.startReceiver()
		b.awaitReader(bareSlot)
		took, _ = work(ofRecvLogical, bareSlot)
		bare = append(bare, took)
		receiver.Kill()
		b.dropSlots(bareSlot)
		check(node.Start())
		check(node.WaitFor(patience))
	}
	b.finish(testenv.ShopQuery, node)
	ratio := slices.Min(bare).Seconds() / median(ours).Seconds()
	b.judge("the application on its own core, transactions a second, of those beside pg_recvlogical",
		fmt.Sprintf("%.2f (%.0f against %.0f)", ratio, float64(transactions)/median(ours).Seconds(), float64(transactions)/slices.Min(bare).Seconds()),
		"0.95 or more", ratio >= 0.95)
	b.note("the same, waldex after the last transaction", "%.1f MB of WAL unread, searchable in %.1f s", float64(median(unread))/megabyte, median(lags).Seconds())
}
