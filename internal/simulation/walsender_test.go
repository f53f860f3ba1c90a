package simulation

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/replication"
)

// walsender is one connection to the slot, as an ingest.Stream.
type walsender struct {
	*postgres
	owner replication.Owner
	// sent is the end of the last commit that was queued, and told that of the last keepalive.
	sent, told model.LSN
	queue      [][]byte
}

func (w *walsender) connected() bool { return w.slot != nil && w.slot.holder == w }

func (w *walsender) Receive(ctx context.Context) (replication.Message, error) {
	for ctx.Err() == nil {
		message, delay, changed, err := w.next()
		if changed == nil {
			if delay > 0 && !worker.Sleep(ctx, delay) {
				break
			}
			return message, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return replication.Message{}, ctx.Err()
}

// next gives a message and how long it takes to arrive, or else a channel to wait on.
func (w *walsender) next() (message replication.Message, delay time.Duration, changed <-chan struct{}, err error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if !w.connected() {
		return message, 0, nil, errors.New("the walsender has ended")
	}
	for len(w.queue) == 0 && w.sent < w.end() {
		w.sent += commitSize
		w.queue = w.wal[w.sent/commitSize].framed(w.sent)
	}
	if w.luck.oneIn(min(len(w.queue)+2, 30)) {
		delay = w.luck.upTo(latency)
	}
	switch {
	case len(w.queue) > 0:
		message.Data, w.queue = w.queue[0], w.queue[1:]
	case w.told < w.sent:
		message.WALEnd, w.told = w.sent, w.sent
	default:
		changed = w.changed
	}
	return message, delay, changed, nil
}

func (w *walsender) Confirm(lsn model.LSN) {
	w.locked(func() {
		w.checkConfirmed(lsn)
		if w.connected() && lsn > w.slot.confirmed {
			w.slot.confirmed = lsn
			if w.luck.oneIn(10) {
				w.slot.saved = lsn
			}
		}
	})
}

func (w *walsender) Close() {
	w.locked(func() {
		if w.connected() {
			w.disconnect()
		}
	})
}

func (*walsender) AwaitConfirmed(context.Context, model.LSN) error             { return errors.ErrUnsupported }
func (*walsender) AwaitStandbys(context.Context, []uint32, func(string)) error { return nil }

// message is one of pgoutput's protocol 1.
type message []byte

func (m message) int16(n int) message      { return binary.BigEndian.AppendUint16(m, uint16(n)) }
func (m message) int32(n int) message      { return binary.BigEndian.AppendUint32(m, uint32(n)) }
func (m message) int64(n int64) message    { return binary.BigEndian.AppendUint64(m, uint64(n)) }
func (m message) name(text string) message { return append(append(m, text...), 0) }
func (m message) text(text string) message { return append(m.int32(len(text)), text...) }

// tuple leaves out the text values that are as in toasted, which may be nil.
func (m message) tuple(tag byte, r, toasted row) message {
	m = append(m, tag).int16(len(r))
	for i, value := range r {
		if i > 1 && toasted != nil && toasted[i] == value {
			m = append(m, 'u')
		} else {
			m = append(m, 't').text(value)
		}
	}
	return m
}

// framed gives nothing for a transaction with nothing published in it.
func (c commit) framed(end model.LSN) [][]byte {
	if len(c.messages) == 0 {
		return nil
	}
	at := c.at.Sub(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).Microseconds()
	framed := append([][]byte{message{'B'}.int64(int64(end) - 1).int64(at).int32(int(end))}, c.messages...)
	return append(framed, message{'C', 0}.int64(int64(end)-1).int64(int64(end)).int64(at))
}

func relationMessages() (messages [][]byte) {
	for oid := products; oid <= prices; oid++ {
		table := describe(oid, "")
		m := append(message{'R'}.int32(int(oid)).name(table.Schema).name(table.Name), 'd').int16(len(table.Columns))
		for _, column := range table.Columns {
			var inKey byte
			if column.Num == 1 {
				inKey = 1
			}
			m = append(m, inKey).name(column.Name).int32(int(column.Type.OID)).int32(-1)
		}
		messages = append(messages, m)
	}
	return messages
}

func fenceMessage(content string) []byte {
	return message{'M', 1}.int64(0).name("waldex").text(content)
}

// changeMessage is an insert if old is nil, and a delete if now is.
func changeMessage(table model.OID, old, now row) []byte {
	switch {
	case old == nil:
		return message{'I'}.int32(int(table)).tuple('N', now, nil)
	case now == nil:
		return message{'D'}.int32(int(table)).tuple('K', old, nil)
	}
	return message{'U'}.int32(int(table)).tuple('N', now, old)
}
