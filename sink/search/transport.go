package search

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/opensearch-project/opensearch-go/v4/opensearchtransport"
)

// endpoint is one URL.
type endpoint struct {
	name   string // without credentials
	client *opensearchtransport.Client
	// avoidUntil is guarded by the mutex of endpoints.
	avoidUntil time.Time
	link       link
}

// endpoints takes the URLs in turn, less those that failed of late.
type endpoints struct {
	all  []*endpoint
	mu   sync.Mutex
	turn int
}

func (s *endpoints) next() *endpoint {
	s.mu.Lock()
	defer s.mu.Unlock()
	// With none to prefer this goes round once and one further, so all get their turn.
	for range len(s.all) + 1 {
		s.turn = (s.turn + 1) % len(s.all)
		if time.Now().After(s.all[s.turn].avoidUntil) {
			break
		}
	}
	return s.all[s.turn]
}

// note avoids a URL that failed, the longer the more time it wasted.
func (s *endpoints) note(e *endpoint, failed bool, took time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e.avoidUntil = time.Time{}
	if failed {
		e.avoidUntil = time.Now().Add(10*time.Second + 10*took)
	}
}

// call is one HTTP request.
type call struct {
	method, path string
	body         []byte
	ndjson       bool
	gzipped      bool
	// askFirst sends the body only once the server has accepted its length. A
	// server that hangs up on a large body can otherwise take its 413 with it.
	askFirst bool
	// once keeps a request that failed from going to the next URL.
	once bool
	// extra is time beyond the cluster's time-out.
	extra time.Duration
}

// replyRoom bounds a reply, beyond what it may quote of the request.
const replyRoom = 16 << 20

// send makes one attempt. Its error is a *refusal, a *silence or the context's.
func (c *Cluster) send(ctx context.Context, call call) ([]byte, error) {
	return c.sendTo(ctx, c.endpoints.next(), call)
}

func (c *Cluster) sendTo(ctx context.Context, e *endpoint, call call) ([]byte, error) {
	start := time.Now()
	status, reply, err := e.roundTrip(ctx, call, c.timeout+call.extra)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		err = &silence{engine: c.engine, endpoint: e.name, cause: err}
	} else if status >= http.StatusMultipleChoices {
		err = c.newRefusal(status, reply)
	}
	c.endpoints.note(e, anotherURLMayServe(err), time.Since(start))
	return reply, err
}

func anotherURLMayServe(err error) bool {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status >= http.StatusBadGateway
	}
	_, silent := errors.AsType[*silence](err)
	return silent
}

func (e *endpoint) roundTrip(ctx context.Context, call call, timeout time.Duration) (int, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, call.method, call.path, bytes.NewReader(call.body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if call.ndjson {
		request.Header.Set("Content-Type", "application/x-ndjson")
	}
	if call.gzipped {
		request.Header.Set("Content-Encoding", "gzip")
	}
	if call.askFirst {
		request.Header.Set("Expect", "100-continue")
	}
	response, err := e.client.Stream(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	limit := int64(replyRoom + 4*len(call.body))
	reply := bytes.NewBuffer(make([]byte, 0, min(max(response.ContentLength, 0), limit)+bytes.MinRead))
	_, err = reply.ReadFrom(io.LimitReader(response.Body, limit))
	return response.StatusCode, reply.Bytes(), err
}

// ask sends a JSON request, to each URL in turn until one answers, and decodes
// the reply into result. Both body and result may be nil.
func (c *Cluster) ask(ctx context.Context, method, path string, body, result any) error {
	return c.exchange(ctx, call{method: method, path: path}, body, result)
}

func (c *Cluster) exchange(ctx context.Context, request call, body, result any) (err error) {
	if request.method != http.MethodGet {
		request.extra = c.timeout // the engine itself waits 30 s for a change to be acknowledged
	}
	if body != nil {
		if request.body, err = json.Marshal(body); err != nil {
			return err
		}
	}
	var reply []byte
	for range c.endpoints.all {
		earlier := err
		if reply, err = c.send(ctx, request); request.once || !anotherURLMayServe(err) {
			break
		} else if needsOperator(earlier) != nil {
			err = earlier // a node that is down must not hide why the others refuse
		}
	}
	if err != nil {
		return err
	}
	if result == nil {
		result = &struct{}{}
	}
	if json.Unmarshal(reply, result) != nil {
		return errGarbled
	}
	return nil
}

// change is ask for a request that the cluster's nodes acknowledge.
func (c *Cluster) change(ctx context.Context, method, path string, body any) error {
	var reply struct{ Acknowledged bool }
	if err := c.ask(ctx, method, path, body, &reply); err != nil {
		return err
	}
	if !reply.Acknowledged {
		return errors.New("not every node of the search cluster acknowledged the change in time")
	}
	return nil
}

// object is a JSON object in a request.
type object = map[string]any
