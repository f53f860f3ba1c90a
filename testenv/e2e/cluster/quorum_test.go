package cluster

import (
	"crypto/tls"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/testenv"
)

// shownCertificate returns the serial number that a member shows another.
func (s *shop) shownCertificate(t *testing.T, name string) string {
	pair, err := tls.LoadX509KeyPair(filepath.Join(s.certs, "a.crt"), filepath.Join(s.certs, "a.key"))
	testenv.Must(t, err)
	conn, err := tls.Dial("tcp", s.Members[name], &tls.Config{Certificates: []tls.Certificate{pair}, InsecureSkipVerify: true})
	testenv.Must(t, err)
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0].SerialNumber.String()
}

func TestMembershipAndQuorum(t *testing.T) {
	t.Parallel()
	s := runShop(t)

	s.step(t, "a follower answers over HTTP", func(t *testing.T) {
		node, title := s.follower(t), testenv.UniqueName("title")
		s.db.Exec(t, "UPDATE products SET title = $1 WHERE id = 2", title)
		lsn := testenv.Value[string](t, s.db, "SELECT pg_current_wal_lsn()::text")
		testenv.Must(t, get(node, "/v1/wait?timeout=2m&lsn="+lsn, http.StatusOK, "searchable"))
		if found := s.search.Documents(t, s.alias)["2"]["title"]; found != title {
			t.Errorf("after the wait, a search finds the title %q", found)
		}
		testenv.Must(t, get(node, "/v1/status", http.StatusOK, `"generation":"`+s.alias))
		testenv.Must(t, get(node, "/v1/wait?lsn=soon", http.StatusBadRequest, "soon"))
	})

	s.step(t, "certificate renewed", func(t *testing.T) {
		before := s.shownCertificate(t, "b")
		testenv.Must(t, os.Remove(filepath.Join(s.certs, "b.crt")))
		awaitProblem(t, s.Node("a"), "certificate_unreadable", "member b")
		expect(t, s.Node("a").CLI("certs", s.certs), 0, "b.crt")
		if s.shownCertificate(t, "b") == before {
			t.Error("b still shows its old certificate")
		}
	})

	s.step(t, "leader removed and added", func(t *testing.T) {
		leader, asked := s.Leader(t), s.follower(t)
		expect(t, insist(t, asked.Command("member", "remove", leader.Name)), 0, "Removed")
		s.awaitWriting(t)
		awaitProblem(t, leader, "not_a_member", "waldex member add")
		testenv.Must(t, get(leader, "/readyz", http.StatusServiceUnavailable, ""))
		expect(t, leader.CLI("member", "add", leader.Name, s.Members[leader.Name]), 0, "Added")
		s.awaitReady(t)
		transfer(t, asked, leader)
		expect(t, asked.CLI("member", "list"), 0, s.Members[leader.Name]+" leader yes")
	})

	// The leader goes on reading changes and keepalives until it notices, and its
	// own log then holds what no other has.
	s.step(t, "nothing is confirmed without a quorum", func(t *testing.T) {
		leader := s.Leader(t)
		s.awaitWriting(t)
		followers := s.Others(leader)
		for _, node := range followers {
			node.Freeze()
		}
		conn := s.db.Connect(t)
		var inside string
		testenv.Must(t, conn.QueryRow(t.Context(), `
			INSERT INTO products (id, seller_id, slug, title) VALUES (999, 1, 'unheld', 'Unheld')
			RETURNING pg_current_wal_insert_lsn()::text`).Scan(&inside))
		for range 10 {
			s.db.Exec(t, "SELECT pg_logical_emit_message(true, 'other', 'WAL that yields only a keepalive')")
			time.Sleep(100 * time.Millisecond)
		}

		if status := awaitProblem(t, leader, "no_quorum", "member recover"); status.Health != model.Stalled || status.Leader != "" {
			t.Errorf("status is %+v", status)
		}
		testenv.Must(t, get(leader, "/readyz", http.StatusServiceUnavailable, ""))
		testenv.Must(t, get(leader, "/v1/wait?timeout=100ms", http.StatusGatewayTimeout, "no leader"))
		if testenv.Value[bool](t, s.db, "SELECT confirmed_flush_lsn > $1::text::pg_lsn FROM pg_replication_slots WHERE database = current_database()", inside) {
			t.Error("the slot was confirmed past a change that no quorum holds")
		}
		for _, node := range followers {
			node.Kill()
		}
		testenv.Must(t, leader.Wipe())
		testenv.Must(t, s.Start())
	})
	s.requireOneSlot(t)

	// The index has a product that neither the survivor nor Postgres knows of.
	s.step(t, "recovered from a member that was behind", func(t *testing.T) {
		survivor := s.follower(t)
		survivor.Kill()
		s.db.Exec(t, "UPDATE products SET id = 998 WHERE id = 999")
		s.awaitWriting(t)
		s.Wait(t)
		recoverHere := []string{"member", "recover", "--node", survivor.Name, "--yes"}
		expect(t, survivor.CLI(recoverHere...), 1, "needs no recovery")
		lost := s.Others(survivor)
		for _, node := range lost {
			testenv.Must(t, node.Wipe())
		}
		s.db.Exec(t, "DELETE FROM products WHERE id = 998")
		testenv.Must(t, s.Start())
		awaitProblem(t, survivor, "no_quorum", "member recover")

		survivor.Terminate()
		expect(t, survivor.CLI(recoverHere[:4]...), 2, "--yes")
		expect(t, survivor.CLI(recoverHere...), 0, "cluster of one")
		testenv.Must(t, survivor.Start())
		testenv.Must(t, survivor.Ready())
		for _, node := range lost {
			expect(t, survivor.CLI("member", "add", node.Name, s.Members[node.Name]), 0, "Added")
		}
	})

	s.step(t, "every disk lost", func(t *testing.T) {
		for _, node := range s.Nodes {
			testenv.Must(t, node.Wipe())
		}
		s.db.Exec(t, "DELETE FROM products WHERE id = 3")
		testenv.Must(t, s.Start())
		awaitProblem(t, s.Nodes[0], "slot_not_ours", "resync --adopt")
		testenv.Must(t, s.Nodes[0].CLI("resync", "--adopt", "--yes").Err())
	})
}
