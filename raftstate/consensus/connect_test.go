package consensus

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
)

func TestANameServerThatIsDownIsOneProblem(t *testing.T) {
	t.Parallel()
	var port atomic.Int32
	down := &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, fmt.Errorf("refused, from port %d", port.Add(1))
	}}
	c := newCluster(t, "a")
	a := c.members[0]
	a.cfg.Members["b"], a.cfg.connect = "b.invalid:7300", connector(net.Dialer{Resolver: down})
	a.start()
	a.reports("waiting_to_found", "b does not answer")
	a.reports("member_unreachable", "the name b.invalid does not resolve")
	ask := func() string { return fmt.Sprint(a.ask(t.Context(), "b", "b.invalid:7300").err) }
	if first, second := ask(), ask(); first != second {
		t.Errorf("each attempt would be logged, since the words change:\n%s\n%s", first, second)
	}
}
