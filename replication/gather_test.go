package replication

import (
	"bytes"
	"io"
	"net"
	"testing"
	"time"
)

// Each message is sent once the one before it is read. A slow machine can only make this test pass.
func TestSmallReadsAreLimitedAndNoneIsLeftWaiting(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	defer listener.Close()
	began := time.Now()
	conn, err := gathering(new(net.Dialer).DialContext)(t.Context(), "tcp", listener.Addr().String())
	must(err)
	defer conn.Close()
	must(conn.SetDeadline(began.Add(2 * time.Minute)))
	server, err := listener.Accept()
	must(err)
	defer server.Close()

	exchange := func(sent []byte, delay time.Duration) {
		t.Helper()
		time.AfterFunc(delay, func() { _, _ = server.Write(sent) })
		received := make([]byte, len(sent))
		_, err := io.ReadFull(conn, received)
		if must(err); !bytes.Equal(received, sent) {
			t.Fatal("what was read is not what was sent")
		}
	}
	const reads = 3 * smallReadBurst
	for i := range reads {
		exchange([]byte{byte(i)}, 0)
	}
	if took, least := time.Since(began), (reads-smallReadBurst-1)*time.Second/smallReadsPerSecond; took < least {
		t.Errorf("%d small reads took %v, and should take %v at least", reads, took, least)
	}
	exchange([]byte("after a rest"), 10*time.Second/smallReadsPerSecond)
	exchange(bytes.Repeat([]byte("a backlog"), gatherBytes), 0)
}
