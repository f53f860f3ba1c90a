package replication

import (
	"context"
	"net"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"
)

// Bar ends every session in a tenant's database, and has new ones fail with
// the reason. A reason of nil allows them again.
func (s *Source) Bar(reason error) {
	if s.door.set(reason) {
		s.forgetConnections()
	}
}

// door is the way to a tenant's database.
type door struct {
	mutex  sync.Mutex
	barred error
	open   map[*guardedConn]bool
}

// guardedConn is a connection that its door knows of.
type guardedConn struct {
	net.Conn
	door *door
}

func (c *guardedConn) Close() error {
	c.door.mutex.Lock()
	delete(c.door.open, c)
	c.door.mutex.Unlock()
	return c.Conn.Close()
}

func (d *door) reason() error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.barred
}

// set reports whether it ended a connection.
func (d *door) set(reason error) (ended bool) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.barred = reason; reason == nil {
		return false
	}
	for conn := range d.open {
		_ = conn.Conn.Close()
	}
	ended = len(d.open) > 0
	clear(d.open)
	return ended
}

func (d *door) guard(dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if reason := d.reason(); reason != nil {
			return nil, reason
		}
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		d.mutex.Lock()
		defer d.mutex.Unlock()
		if d.barred != nil {
			_ = conn.Close()
			return nil, d.barred
		}
		if d.open == nil {
			d.open = map[*guardedConn]bool{}
		}
		guarded := &guardedConn{conn, d}
		d.open[guarded] = true
		return guarded, nil
	}
}
