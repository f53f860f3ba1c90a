package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"
)

// timeoutHeader carries the time that a call has left. A duration needs no
// agreement between clocks.
const timeoutHeader = "Waldex-Timeout"

// callerGrace is longer than a member's own towards the leader.
const callerGrace = 2*leaderGrace + time.Second

// Client sends calls to one place.
type Client struct {
	http http.Client
	// peer names the other end in messages.
	peer string
	// grace is how long after its deadline a call still listens for the reply
	// that says why it ran out of time.
	grace time.Duration
	// remote is set where another member may take a call that one drops.
	remote bool
}

func newClient(peer string, grace time.Duration, dial func(context.Context) (net.Conn, error)) *Client {
	transport := &http.Transport{
		// Each call finds out anew who answers.
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
	}
	return &Client{http: http.Client{Transport: transport}, peer: peer, grace: grace}
}

// Do sends the call and waits for its reply. The other end works to the deadline
// of ctx. A failure is an *Error, unless ctx was cancelled.
func (c Call[Request, Reply]) Do(ctx context.Context, client *Client, request Request) (Reply, error) {
	var reply Reply
	post := client.post
	if client.remote && c.repeatable {
		post = client.postAgain
	}
	err := post(ctx, c.path, request, &reply)
	return reply, err
}

func (c *Client) post(ctx context.Context, path string, request, reply any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	listening, stop := withGrace(ctx, c.grace)
	defer stop()
	post, err := http.NewRequestWithContext(listening, http.MethodPost, "http://waldex"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if deadline, ok := ctx.Deadline(); ok {
		post.Header.Set(timeoutHeader, time.Until(deadline).String())
	}
	if caller := callerOf(ctx); caller != "" {
		post.Header.Set(callerHeader, url.PathEscape(caller))
	}
	response, err := c.http.Do(post)
	if err != nil {
		return c.unanswered(ctx, err)
	}
	defer response.Body.Close()

	if response.StatusCode == http.StatusOK {
		if err := json.NewDecoder(response.Body).Decode(reply); err != nil {
			return c.unanswered(ctx, err)
		}
		return nil
	}
	failure := new(Error)
	if err := json.NewDecoder(response.Body).Decode(failure); err != nil {
		return c.unanswered(ctx, err)
	}
	return failure
}

func (c *Client) unanswered(ctx context.Context, err error) error {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure
	}
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	case ctx.Err() != nil:
		return &Error{Kind: TimedOut, Message: c.peer + " did not answer in time", Fix: "See whether its process is frozen or its machine overloaded."}
	}
	return &Error{
		Kind:    Interrupted,
		Message: fmt.Sprintf("%s went away before it answered", c.peer),
		Fix:     "See in `waldex status` whether the command took effect, and run it again if not.",
	}
}

// withGrace gives a context that is cancelled with ctx, but ends only some time
// after the deadline of ctx.
func withGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return context.WithCancel(ctx)
	}
	longer, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline.Add(grace))
	stop := context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.Canceled) {
			cancel()
		}
	})
	return longer, func() { stop(); cancel() }
}
