package source

import (
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"waldex/testenv"
)

// link is a bad network between a node and Postgres.
type link struct {
	// Connections from an earlier era carry nothing, not even a close.
	era atomic.Int32
	// pause is the time that each kilobyte takes.
	pause atomic.Int64
}

func (l *library) connectThroughLink(t *testing.T) *link {
	k := new(link)
	address := serve(t, func(client net.Conn) {
		server, err := net.Dial("tcp", l.db.Server.Address)
		if err != nil {
			return
		}
		defer server.Close()
		era := k.era.Load()
		go k.carry(server, client, era)
		if k.carry(client, server, era); k.era.Load() != era {
			<-t.Context().Done()
		}
	})
	l.connectTo(strings.Replace(l.db.URL, l.db.Server.Address, address, 1))
	return k
}

func (k *link) carry(to, from net.Conn, era int32) {
	buffer := make([]byte, 1024)
	for {
		n, err := from.Read(buffer)
		if k.era.Load() != era {
			return
		}
		time.Sleep(time.Duration(k.pause.Load() * int64(n) / int64(len(buffer))))
		if _, failure := to.Write(buffer[:n]); err != nil || failure != nil {
			to.Close()
			return
		}
	}
}

// serve handles connections on a loopback port until the test ends.
func serve(t *testing.T, handle func(net.Conn)) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return listener.Addr().String()
}
