package simulation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"waldex/internal/worker"
)

const (
	// latency is the most that a request, or its reply, takes when all goes well.
	latency = 10 * time.Millisecond
	// slowest is the most that a slow request takes.
	slowest = 3 * time.Second
	// longestDelay is the most that a late request spends on its way.
	longestDelay = 90 * time.Second
	// longestStall is the most that OpenSearch holds a write that it has taken in.
	longestStall = 10 * time.Second
)

// network says how often requests go wrong.
type network struct {
	// faultPercent is for each request that changes something. Other requests fail a quarter as often.
	faultPercent int
	// downUntil is when an outage of OpenSearch ends, and quietAt when the last late request arrives.
	downUntil, quietAt time.Time
}

type fate int

const (
	delivered fate = iota
	// slow is delivered, after seconds.
	slow
	refused
	replyLost
	// late reaches the server long after the caller has given up.
	late
	// stalled reaches OpenSearch in time, and is carried out after the caller has given up.
	stalled
)

var (
	errRefused = &net.OpError{Op: "dial", Net: "tcp", Err: errors.New("connection refused")}
	errReset   = errors.New("connection reset by peer")
)

// fate picks among the faults that can befall a request.
func (s *simulation) fate(changes bool, faults ...fate) fate {
	odds := 400
	if changes {
		odds = 100
	}
	if s.luck.IntN(odds) >= s.network.faultPercent {
		return delivered
	}
	return pick(s.luck, faults...)
}

// send carries a request to a server, where serve runs with the mutex held. A request that
// has left arrives even if ctx ends. What serve sets may be read only if there is no error.
func (s *simulation) send(ctx context.Context, f fate, serve func()) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var there, back time.Duration
	replied := make(chan struct{})
	s.locked(func() {
		there, back = s.luck.upTo(latency), s.luck.upTo(latency)
		arrival := there
		switch f {
		case refused:
			return
		case slow:
			arrival = s.luck.upTo(slowest)
		case late:
			arrival = s.delay(pick(s.luck, time.Second, 10*time.Second, longestDelay))
		case replyLost:
			s.saw["a lost reply"]++
		}
		s.after(arrival, func() {
			serve()
			time.AfterFunc(back, func() { close(replied) })
		})
	})
	if f == delivered || f == slow {
		select {
		case <-replied:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	worker.Sleep(ctx, there+back)
	if f == refused {
		return errRefused
	}
	return errReset
}

// delay picks how long a request is held up, and keeps the end of the simulation from coming first.
func (s *simulation) delay(limit time.Duration) time.Duration {
	delay := s.luck.upTo(limit)
	if at := time.Now().Add(delay); at.After(s.network.quietAt) {
		s.network.quietAt = at
	}
	return delay
}

// transport is one member's way to OpenSearch.
type transport struct {
	*simulation
	from *member
}

func (t transport) RoundTrip(sent *http.Request) (*http.Response, error) {
	r, err := readRequest(sent)
	if err != nil {
		return nil, err
	}
	var f fate
	who := t.from.name
	t.locked(func() {
		switch {
		case time.Now().Before(t.network.downUntil):
			f = refused
		case r.changes():
			f = t.fate(true, slow, refused, replyLost, late, late, stalled)
		default:
			f = t.fate(false, slow, refused, replyLost)
		}
		if t.from.term != t.cluster.term && r.changes() {
			t.saw["a request of a deposed leader"]++
		}
		r.note = map[fate]string{
			replyLost: ", and the reply is lost",
			late:      fmt.Sprintf(", late from %.3f", r.sent.Sub(t.began).Seconds()),
			stalled:   fmt.Sprintf(", stalled inside since %.3f", r.sent.Sub(t.began).Seconds()),
		}[f]
	})
	r.from, r.stalled = who, f == stalled
	var answer reply
	err = t.send(sent.Context(), f, func() {
		carryOut := t.engine.accept(r)
		if r.stalled {
			t.after(t.delay(longestStall), func() { carryOut() })
		} else {
			answer = carryOut()
		}
	})
	if err != nil {
		return nil, err
	}
	return answer.response(), nil
}

func (r reply) response() *http.Response {
	return &http.Response{StatusCode: r.status, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader([]byte(r.body)))}
}
