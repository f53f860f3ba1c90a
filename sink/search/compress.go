package search

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
)

const (
	// compressAbove leaves small requests alone: their time is the round trip's.
	compressAbove = 64 << 10
	// compressUpTo keeps what a reply may quote of a request within replyRoom.
	compressUpTo = replyRoom / 4
	// linkSample is the bytes that each judgement of a link rests on.
	linkSample = 4 << 20
	// slowFor is how long a slow link gets gzip before the next sample.
	slowFor = 2 * time.Minute
	// refusedFor is how long a URL that refused gzip is sent none.
	refusedFor = time.Hour
)

// link learns whether the network to a URL is slower than the engine behind it.
// Only then does gzip gain more time than it costs.
type link struct {
	mu                      sync.Mutex
	slowUntil, refusedUntil time.Time
	// Of the present sample:
	bytes            int
	transit, working time.Duration
}

func (l *link) wantsGzip(size int, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return size > compressAbove && size <= compressUpTo && now.Before(l.slowUntil) && now.After(l.refusedUntil)
}

// learn takes a request that was not compressed.
func (l *link) learn(size int, transit, working time.Duration, now time.Time) {
	if size <= compressAbove {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bytes, l.transit, l.working = l.bytes+size, l.transit+transit, l.working+working
	if l.bytes >= linkSample {
		if l.transit > l.working {
			l.slowUntil = now.Add(slowFor)
		}
		l.bytes, l.transit, l.working = 0, 0, 0
	}
}

func (l *link) refuse() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refusedUntil = time.Now().Add(refusedFor)
}

// sendBulk is send for a bulk request, which it compresses where that pays. twice is
// set if it was sent again without gzip, and the first may be carried out too.
func (c *Cluster) sendBulk(ctx context.Context, plain call) (reply []byte, twice bool, err error) {
	e := c.endpoints.next()
	doubted := false
	if e.link.wantsGzip(len(plain.body), time.Now()) {
		compressed := plain
		compressed.body, compressed.gzipped = gzipped(plain.body), true
		reply, err = c.sendTo(ctx, e, compressed)
		// No document may be blamed for a proxy that does not take gzip.
		if doubted = mayBeAboutGzip(err); !doubted {
			return reply, false, err
		}
		twice = outcomeUnknown(err)
	}
	start := time.Now()
	reply, err = c.sendTo(ctx, e, plain)
	if working, _, told := readHead(reply); told && err == nil {
		e.link.learn(len(plain.body), time.Since(start)-working, working, time.Now())
		if doubted {
			e.link.refuse()
		}
	}
	return reply, twice, err
}

func mayBeAboutGzip(err error) bool {
	r, refused := errors.AsType[*refusal](err)
	return refused && r.status < http.StatusBadGateway && r.status != http.StatusRequestTimeout && !r.overloaded()
}

var gzipWriters = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	return w
}}

func gzipped(body []byte) []byte {
	w, out := gzipWriters.Get().(*gzip.Writer), bytes.NewBuffer(make([]byte, 0, len(body)/2))
	defer gzipWriters.Put(w)
	w.Reset(out)
	_, _ = w.Write(body) // a buffer takes all
	_ = w.Close()
	return out.Bytes()
}
