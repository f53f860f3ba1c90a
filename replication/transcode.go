package replication

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"
)

// transcoder lies between the driver and its socket, and converts the text in each
// message, so that all above it is UTF-8 whatever the database's encoding. It steps
// aside once the server says that its own is UTF-8.
type transcoder struct {
	source *Source
	r      io.Reader
	w      io.Writer
	// charset is nil while the server converts.
	charset *charset
	idle    bool

	// received has what was read and is not yet a whole message, and ready what is converted.
	received, ready bytes.Buffer
	// bound has the result formats of each Bind that is yet to be confirmed, and formats those of the last that was.
	bound   [][]int16
	formats []int16
}

// messageHeader is a message's type and length.
const messageHeader = 5

func (s *Source) newFrontend(r io.Reader, w io.Writer) *pgproto3.Frontend {
	t := &transcoder{source: s, r: r, w: w}
	return pgproto3.NewFrontend(t, t)
}

// decoding converts what a server sends on a connection that was taken from the driver.
func (s *Source) decoding(c *charset, r io.Reader) io.Reader {
	if c == nil {
		return r
	}
	return &transcoder{source: s, r: r, charset: c}
}

// preferText keeps the driver from sending and asking for lists of text in binary, where no transcoder looks.
func (s *Source) preferText(_ context.Context, conn *pgx.Conn) error {
	if s.charsetOf(conn.PgConn()) == nil {
		return nil
	}
	types := conn.TypeMap()
	for _, oid := range []uint32{pgtype.TextArrayOID, pgtype.NameArrayOID, pgtype.VarcharArrayOID, pgtype.JSONArrayOID} {
		if list, known := types.TypeForOID(oid); known {
			types.RegisterType(&pgtype.Type{Name: list.Name, OID: oid, Codec: &pgtype.TextFormatOnlyCodec{Codec: list.Codec}})
		}
	}
	return nil
}

// Read may be called again after an error, such as a deadline, and loses nothing.
func (t *transcoder) Read(buffer []byte) (int, error) {
	for t.ready.Len() == 0 {
		if t.idle {
			if t.received.Len() > 0 {
				return t.received.Read(buffer)
			}
			return t.r.Read(buffer)
		}
		if size := messageSize(t.received.Bytes()); size > 0 {
			t.ready.Write(t.decode(t.ready.AvailableBuffer(), t.received.Next(size)))
			continue
		}
		n, err := t.r.Read(buffer)
		t.received.Write(buffer[:n])
		if n == 0 {
			return 0, err
		}
	}
	return t.ready.Read(buffer)
}

// messageSize is that of the message that starts data, or 0 if it is not all there.
func messageSize(data []byte) int {
	if len(data) < messageHeader {
		return 0
	}
	if size := max(1+int(binary.BigEndian.Uint32(data[1:])), messageHeader); size <= len(data) {
		return size
	}
	return 0
}

// decode adds a message of the server's.
func (t *transcoder) decode(out, message []byte) []byte {
	kind, body := message[0], message[messageHeader:]
	switch kind {
	case 'S':
		var status pgproto3.ParameterStatus
		if status.Decode(body) == nil && status.Name == "client_encoding" {
			t.charset = t.source.charset(status.Value)
		}
		t.idle = status.Name == "server_encoding" && status.Value == "UTF8"
	case '2':
		if len(t.bound) > 0 {
			t.formats, t.bound = t.bound[0], t.bound[1:]
		}
	case 'Z':
		t.formats, t.bound = nil, nil
	}
	if t.charset == nil {
		return append(out, message...)
	}
	w := rewriter{in: message, out: out, convert: t.charset.decode}
	w.copy(messageHeader)
	switch kind {
	case 'E', 'N':
		w.text(len(w.in))
	case 'T':
		for range w.count() {
			w.name()
			w.copy(18) // where it is from, its type and its format
		}
	case 'D':
		for i := range w.count() {
			w.value(isText(t.formats, i))
		}
	case 'd':
		w.walData()
	}
	return w.finish(len(out))
}

// isText reads a list of format codes, in which one stands for all.
func isText(formats []int16, i int) bool {
	return len(formats) == 0 || formats[min(i, len(formats)-1)] == pgtype.TextFormatCode
}

// Write takes whole messages, as the driver sends them.
func (t *transcoder) Write(messages []byte) (int, error) {
	if t.charset == nil {
		return t.w.Write(messages)
	}
	var out []byte
	for rest := messages; len(rest) > 0; {
		size := messageSize(rest)
		if size == 0 {
			return 0, io.ErrShortWrite
		}
		out, rest = t.encode(out, rest[:size]), rest[size:]
	}
	if n, err := t.w.Write(out); err != nil {
		return min(n, len(messages)), err
	}
	return len(messages), nil
}

// encode adds a message of the driver's. In place of a character that the encoding lacks it
// sends something that the server refuses as a bad value, as it would have that character.
func (t *transcoder) encode(out, message []byte) []byte {
	w := rewriter{in: message, out: out}
	w.copy(messageHeader)
	statement := func(out, text []byte) []byte {
		encoded, lacking := t.charset.encode(out, text)
		if lacking != 0 {
			return fmt.Appendf(out, `SELECT U&'\+%06X'`, lacking)
		}
		return encoded
	}
	switch message[0] {
	case 'Q':
		w.convert = statement
		w.name()
	case 'P':
		w.convert = statement
		w.name()
		w.name()
	case 'B':
		var bind pgproto3.Bind
		_ = bind.Decode(w.in) // The driver has just encoded it.
		t.bound = append(t.bound, slices.Clone(bind.ResultFormatCodes))
		w.convert = func(out, text []byte) []byte {
			encoded, lacking := t.charset.encode(out, text)
			if lacking != 0 {
				return append(out, 0)
			}
			return encoded
		}
		w.name()
		w.name()
		w.copy(2 * w.count())
		for i := range w.count() {
			w.value(isText(bind.ParameterFormatCodes, i))
		}
	}
	return w.finish(len(out))
}

// rewriter copies a message from in to out and converts its text. It passes on what is
// malformed, for the message's real reader to refuse.
type rewriter struct {
	in, out []byte
	convert func(out, text []byte) []byte
}

func (w *rewriter) take(n int) []byte {
	taken := w.in[:min(n, len(w.in))]
	w.in = w.in[len(taken):]
	return taken
}

func (w *rewriter) copy(n int) { w.out = append(w.out, w.take(n)...) }

func (w *rewriter) text(n int) { w.out = w.convert(w.out, w.take(n)) }

// number copies an integer of so many bytes.
func (w *rewriter) number(size int) (n int) {
	for _, b := range w.take(size) {
		w.out, n = append(w.out, b), n<<8|int(b)
	}
	return n
}

func (w *rewriter) count() int { return w.number(2) }

// name converts text that a NUL ends.
func (w *rewriter) name() {
	w.text(max(bytes.IndexByte(w.in, 0), 0))
	w.copy(1)
}

// value converts text that follows its length, which is -1 for NULL.
func (w *rewriter) value(isText bool) {
	size := int(int32(w.number(4)))
	start := len(w.out)
	switch {
	case size <= 0:
	case isText:
		w.text(size)
		binary.BigEndian.PutUint32(w.out[start-4:], uint32(len(w.out)-start))
	default:
		w.copy(size)
	}
}

// walData converts the names and the values in a message of pgoutput.
func (w *rewriter) walData() {
	if len(w.in) <= dataHeader || w.in[0] != pglogrepl.XLogDataByteID {
		return
	}
	w.copy(dataHeader)
	switch w.number(1) {
	case 'R':
		w.copy(4) // its OID
		w.name()
		w.name()
		w.copy(1) // its replica identity
		for range w.count() {
			w.copy(1) // whether it is in the key
			w.name()
			w.copy(8) // its type
		}
	case 'I', 'U', 'D':
		w.copy(4) // the table's OID
		for len(w.in) > 0 {
			w.copy(1) // whether the tuple is the old or the new
			for range w.count() {
				if w.number(1) == 't' {
					w.value(true)
				}
			}
		}
	}
}

// finish copies the rest, and sets the length of the message that begins at start.
func (w *rewriter) finish(start int) []byte {
	w.copy(len(w.in))
	binary.BigEndian.PutUint32(w.out[start+1:], uint32(len(w.out)-start-1))
	return w.out
}
