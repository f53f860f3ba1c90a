package replication

import (
	"bufio"
	"context"
	"net"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/time/rate"
)

const (
	gatherBytes = 256 << 10
	// smallReadsPerSecond limits the reads that fill less than a quarter of that. Only a
	// steady flow waits for it: smallReadBurst at a time go at once.
	smallReadsPerSecond = 500
	smallReadBurst      = 50
)

// gatheringConn takes a busy stream in few reads. A walsender sends each message by
// itself, and a reader that keeps up makes it pay for a wake-up each time.
type gatheringConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c gatheringConn) Read(buffer []byte) (int, error) { return c.reader.Read(buffer) }

// gathering belongs under TLS, which gives one message a read however many have come.
func gathering(dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		paced := &pacedReader{conn: conn, smallReads: rate.NewLimiter(smallReadsPerSecond, smallReadBurst)}
		return gatheringConn{conn, bufio.NewReaderSize(paced, gatherBytes)}, nil
	}
}

type pacedReader struct {
	conn       net.Conn
	smallReads *rate.Limiter
	// turn is when the next read may start.
	turn time.Time
}

func (r *pacedReader) Read(buffer []byte) (int, error) {
	if rest := time.Until(r.turn); rest > 0 {
		// Go's poller would still be woken for each message, though nobody waits for one.
		r.wakeAt(gatherBytes)
		time.Sleep(rest)
		r.wakeAt(1)
	}
	n, err := r.conn.Read(buffer)
	if n > 0 && n < gatherBytes/4 {
		r.turn = time.Now().Add(r.smallReads.Reserve().Delay())
	}
	return n, err
}

// wakeAt sets how many bytes make the socket readable. That fails only on one
// that is closed, which the next read reports.
func (r *pacedReader) wakeAt(bytes int) {
	conn := r.conn
	if guarded, is := conn.(*guardedConn); is {
		conn = guarded.Conn
	}
	if socket, is := conn.(syscall.Conn); is {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, bytes) })
		}
	}
}
