package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"waldex/internal/model"
)

// cluster has real servers and sockets, and a leader that the test appoints.
type cluster struct {
	t       *testing.T
	leader  atomic.Value
	members sync.Map // a member's name to the address of its ForMembers
}

type member struct {
	server *Server
	client *Client
	url    string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newCluster(t *testing.T, leader string) *cluster {
	c := &cluster{t: t}
	c.leader.Store(leader)
	return c
}

func serve(t *testing.T, listener net.Listener, handler http.Handler) {
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := Serve(t.Context(), listener, handler, slog.New(slog.DiscardHandler)); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(serving.Wait)
}

func (c *cluster) listen(name string) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(c.t, err)
	c.t.Cleanup(func() { listener.Close() })
	c.members.Store(name, listener.Addr().String())
	return listener
}

// addFrozen adds a member whose kernel accepts connections that nothing answers.
func (c *cluster) addFrozen(name string) { c.listen(name) }

func (c *cluster) add(name string, wait func(context.Context, model.LSN) error) member {
	leader := func() string { return c.leader.Load().(string) }
	server := NewServer(Node{
		Name: name, Leader: leader, Wait: func(ctx context.Context, r WaitRequest) error { return wait(ctx, r.LSN) }, Logger: slog.New(slog.DiscardHandler),
		Ready: func() bool { return leader() != "" },
		DialLeader: func(ctx context.Context) (net.Conn, error) {
			address, _ := c.members.Load(leader())
			return new(net.Dialer).DialContext(ctx, "tcp", fmt.Sprint(address))
		},
		Status: func(context.Context) model.Status {
			return model.Status{Health: model.Healthy, Members: []model.MemberStatus{{Name: name}}}
		},
	})
	dir := c.t.TempDir()
	socket, err := Listen(dir)
	must(c.t, err)
	port, err := ListenHTTP("127.0.0.1:0")
	must(c.t, err)
	serve(c.t, socket, server.ForSocket())
	serve(c.t, c.listen(name), server.ForMembers())
	serve(c.t, port, server.ForHTTP())
	return member{server, NewClient(dir), "http://" + port.Addr().String()}
}

func (m member) request(t *testing.T, method, path, body string) (int, string) {
	request, err := http.NewRequestWithContext(t.Context(), method, m.url+path, strings.NewReader(body))
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	// A request that is refused unread ends in a reset, which may cut the reply short.
	reply, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(reply)
}

func neverDone(ctx context.Context, _ model.LSN) error {
	<-ctx.Done()
	return errors.New("index products has 3 documents to write")
}

func TestFollowerPassesOnTheRequestAndTheProblem(t *testing.T) {
	c := newCluster(t, "a")
	c.add("a", func(_ context.Context, lsn model.LSN) error {
		return &model.Problem{Code: "halted", Message: "at " + lsn.String(), Fix: "fix it"}
	})
	b := c.add("b", nil)

	_, err := Wait.Do(t.Context(), b.client, WaitRequest{LSN: 1<<63 + 1})
	want := Error{Kind: Failed, Code: "halted", Message: "at 80000000/1", Fix: "fix it"}
	if got, _ := errors.AsType[*Error](err); got == nil || *got != want {
		t.Errorf("got %#v", err)
	}
	status, err := Status.Do(t.Context(), b.client, None{})
	must(t, err)
	if status.Members[0].Name != "a" {
		t.Errorf("not the leader's status: %+v", status)
	}
}

func TestTimeOutSaysWhatTheLeaderWaitedFor(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	c.add("a", neverDone)
	b := c.add("b", nil)
	// Longer than a request has to arrive, which must not end one that has.
	ctx, cancel := context.WithTimeout(t.Context(), readTimeout+time.Second)
	defer cancel()
	_, err := Wait.Do(ctx, b.client, WaitRequest{})
	if KindOf(err) != TimedOut || !strings.Contains(err.Error(), "3 documents") {
		t.Errorf("got %#v", err)
	}
}

func TestCancellingACallEndsItAtTheLeader(t *testing.T) {
	c := newCluster(t, "a")
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan struct{})
	c.add("a", func(ctx context.Context, _ model.LSN) error {
		cancel()
		<-ctx.Done()
		close(ended)
		return ctx.Err()
	})
	if _, err := Wait.Do(ctx, c.add("b", nil).client, WaitRequest{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	<-ended
}

func TestOnlyRepeatableCallsOutliveTheirLeader(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	// The leader takes each call, loses its place, and never answers.
	depose := func(ctx context.Context) error {
		c.leader.Store("b")
		return neverDone(ctx, 0)
	}
	a := c.add("a", func(ctx context.Context, _ model.LSN) error { return depose(ctx) })
	b := c.add("b", func(context.Context, model.LSN) error { return nil })
	Resync.Handle(a.server, func(ctx context.Context, _ ResyncRequest) (None, error) { return None{}, depose(ctx) })
	Resync.Handle(b.server, func(context.Context, ResyncRequest) (None, error) { return None{}, nil })

	_, err := Wait.Do(t.Context(), b.client, WaitRequest{})
	must(t, err)
	c.leader.Store("a")
	if _, err := Resync.Do(t.Context(), b.client, ResyncRequest{}); KindOf(err) != Interrupted {
		t.Errorf("got %#v", err)
	}
}

func TestRefusedCallGoesToTheNextLeader(t *testing.T) {
	c := newCluster(t, "a")
	a, b := c.add("a", nil), c.add("b", nil)
	RetryRejects.Handle(a.server, func(context.Context, RetryRequest) (RetryReply, error) {
		c.leader.Store("b")
		return RetryReply{}, &Error{Kind: NoLeader}
	})
	RetryRejects.Handle(b.server, func(context.Context, RetryRequest) (RetryReply, error) { return RetryReply{Retried: 4}, nil })
	reply, err := RetryRejects.Do(t.Context(), a.client, RetryRequest{})
	if err != nil || reply.Retried != 4 {
		t.Errorf("got %+v, %v", reply, err)
	}
}

func TestStatusIsLocalWithoutALeaderThatAnswers(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	c.addFrozen("a")
	b := c.add("b", nil)
	status, err := Status.Do(t.Context(), b.client, None{})
	must(t, err)
	if status.Members[0].Name != "b" || status.Health != model.Stalled || status.Problems[0].Code != "leader_silent" {
		t.Errorf("got %+v", status)
	}

	c.leader.Store("")
	status, err = Status.Do(t.Context(), b.client, None{})
	must(t, err)
	if status.Members[0].Name != "b" {
		t.Errorf("got %+v", status)
	}
	if code, _ := b.request(t, "GET", "/readyz", ""); code != 503 {
		t.Errorf("/readyz gave %d", code)
	}
	if code, reply := b.request(t, "GET", "/v1/wait?timeout=100ms", ""); code != 504 || !strings.Contains(reply, "no leader") {
		t.Errorf("/v1/wait gave %d %s", code, reply)
	}
}

func TestNodeRefusesWhatItDoesNotUnderstand(t *testing.T) {
	a := newCluster(t, "a").add("a", nil)
	for path, request := range map[string]any{
		"/v1/later": None{},
		Wait.path:   map[string]bool{"later": true},
		Status.path: strings.Repeat("x", maxRequestBytes),
	} {
		if err := a.client.post(t.Context(), path, request, new(None)); KindOf(err) != Invalid {
			t.Errorf("%s: got %#v", path, err)
		}
	}
}

func TestSocketIsPrivateAndSurvivesLongPathsAndCrashes(t *testing.T) {
	for _, name := range []string{"data", strings.Repeat("long ", 40)} {
		dir := filepath.Join(t.TempDir(), name)
		expectNoNode := func() {
			t.Helper()
			if _, err := Status.Do(t.Context(), NewClient(dir), None{}); KindOf(err) != Unreachable {
				t.Errorf("got %#v", err)
			}
		}
		expectNoNode()
		must(t, os.Mkdir(dir, 0o700))
		crashed, err := Listen(dir)
		must(t, err)
		must(t, crashed.Close())
		expectNoNode()

		listener, err := Listen(dir)
		must(t, err)
		serve(t, listener, newCluster(t, "a").add("a", nil).server.ForSocket())
		_, err = Status.Do(t.Context(), NewClient(dir), None{})
		must(t, err)
		info, err := os.Stat(filepath.Join(dir, socketName))
		must(t, err)
		if info.Mode().Perm() != 0o600 {
			t.Errorf("the socket has mode %v", info.Mode())
		}
	}
}

func TestHTTPPort(t *testing.T) {
	a := newCluster(t, "a").add("a", func(ctx context.Context, lsn model.LSN) error {
		if lsn == 0x10 {
			return nil
		}
		return neverDone(ctx, lsn)
	})
	Rejects.Handle(a.server, func(context.Context, RejectsRequest) (RejectsReply, error) { return RejectsReply{}, nil })
	for _, c := range []struct {
		method, path, body string
		code               int
		reply              string
	}{
		{"GET", "/healthz", "", 200, `"alive":true`},
		{"GET", "/readyz", "", 200, `"ready":true`},
		{"GET", "/v1/status", "", 200, `"health":"ok"`},
		{"GET", "/v1/wait?lsn=0/10", "", 200, `"searchable":true`},
		{"GET", "/v1/wait?lsn=0/11&timeout=200ms", "", 504, "3 documents"},
		{"GET", "/v1/wait?lsn=16", "", 400, "not an LSN"},
		{"GET", "/v1/wait?lsn=", "", 400, "not an LSN"},
		{"GET", "/v1/wait?lsn=0/10&lsn=0/11", "", 400, "more than once"},
		{"GET", "/v1/wait?lns=0/10", "", 400, "unknown parameter"},
		{"GET", "/v1/wait?timeout=1h", "", 400, "at most 5m"},
		{"GET", "/v1/wait?timeout=0s", "", 400, "above zero"},
		{"GET", "/v1/status?" + strings.Repeat("x", 2*maxHeaderBytes), "", 431, ""},
		{"GET", "/v1/status", "{}", 400, "no request body"},
		{"POST", "/v1/status", "", 405, ""},
		{"POST", Rejects.path, "", 404, ""},
		{"GET", Rejects.path, "", 404, ""},
	} {
		if code, reply := a.request(t, c.method, c.path, c.body); code != c.code || !strings.Contains(reply, c.reply) {
			t.Errorf("%s %.40s: got %d %s", c.method, c.path, code, reply)
		}
	}
}

func TestWaitsBeyondTheLimitAreRefusedWhileHealthChecksPass(t *testing.T) {
	var arrived, answered sync.WaitGroup
	release := make(chan struct{})
	arrived.Add(maxWaits)
	a := newCluster(t, "a").add("a", func(_ context.Context, lsn model.LSN) error {
		if lsn == 0 {
			arrived.Done()
			<-release
		}
		return nil
	})
	expect := func(path string, want int) {
		if code, reply := a.request(t, "GET", path, ""); code != want {
			t.Errorf("%s: got %d %s", path, code, reply)
		}
	}
	for range maxWaits {
		answered.Go(func() { expect("/v1/wait", 200) })
	}
	arrived.Wait()
	expect("/v1/wait?lsn=0/1", 429)
	expect("/healthz", 200)
	close(release)
	answered.Wait()
	expect("/v1/wait?lsn=0/1", 200)
}

func TestUnfinishedRequestIsDropped(t *testing.T) {
	t.Parallel()
	a := newCluster(t, "a").add("a", nil)
	conn, err := net.Dial("tcp", strings.TrimPrefix(a.url, "http://"))
	must(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "GET /healthz HTTP/1.1\r\n")
	must(t, err)
	must(t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
	if _, err := io.ReadAll(conn); err != nil {
		t.Errorf("the node kept the connection: %v", err)
	}
}
