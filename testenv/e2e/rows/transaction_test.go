package rows

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"waldex/testenv"
)

func TestLargeTransactionIsNeverHalfVisible(t *testing.T) {
	t.Parallel()
	neverHalfVisible(t, 4, 5000, 3)
}

// neverHalfVisible changes every entry of every account in one transaction, which
// takes many log entries. An account's entries lie far apart in it, so a document
// built from a part would show two rounds. Small commits keep documents being built.
func neverHalfVisible(t *testing.T, accounts, entries, rounds int) {
	w := newWorld(t, testenv.NewPostgres(t, testenv.PostgresOptions{}).Database(t))
	w.exec(fmt.Sprintf(`
		CREATE TABLE accounts (id int PRIMARY KEY, visits int NOT NULL DEFAULT 0);
		CREATE TABLE entries (id int PRIMARY KEY, account_id int, round int NOT NULL DEFAULT 0, note text DEFAULT repeat('n', 30));
		INSERT INTO accounts SELECT generate_series(0, %[1]d - 1);
		INSERT INTO entries SELECT n, n %% %[1]d FROM generate_series(1, %[1]d * %[2]d) n`, accounts, entries))
	w.define(`
accounts:
  table: accounts
  columns: [id, visits]
  embed: {entries: {join: {id: account_id}, columns: [round, note]}}
  computed: {entered: len(entries), oldest: 'min(map(entries, .round))', newest: 'max(map(entries, .round))'}
  exclude: [entries]`)
	w.expect("accounts", `SELECT a.id, visits, count(*) AS entered, min(round) AS oldest, max(round) AS newest
		FROM accounts a JOIN entries ON account_id = a.id GROUP BY a.id`)
	patience := testenv.Patience * time.Duration(1+accounts*entries/250_000)
	testenv.Must(t, w.node.Start())
	testenv.Must(t, w.node.WaitFor(patience))

	for round := 1; round <= rounds; round++ {
		committed := make(chan error, 1)
		go func() {
			committed <- w.db.Run(fmt.Sprintf(`BEGIN; UPDATE entries SET round = %d;
				SAVEPOINT mistake; UPDATE entries SET round = -1 WHERE id %% 7 = 0; DELETE FROM entries WHERE id %% 11 = 0;
				ROLLBACK TO mistake; COMMIT`, round))
		}()
		testenv.Must(t, testenv.Poll(patience, func() error {
			w.exec("UPDATE accounts SET visits = visits + 1 WHERE id = 0")
			var reply struct {
				Source json.RawMessage `json:"_source"`
			}
			var got struct{ Entered, Oldest, Newest int }
			testenv.Must(t, w.search.Call("GET", "/"+w.prefix+"accounts/_doc/0", nil, &reply))
			testenv.Must(t, json.Unmarshal(reply.Source, &got))
			if got.Entered != entries || got.Oldest != got.Newest || !slices.Contains([]int{round - 1, round}, got.Newest) {
				t.Fatalf("in round %d a document has a part of the transaction: %s", round, reply.Source)
			}
			if got.Newest < round {
				return fmt.Errorf("round %d has not arrived", round)
			}
			return nil
		}))
		testenv.Must(t, <-committed)
	}
	testenv.Must(t, w.node.WaitFor(patience))
	w.requireEqual()
	usage, err := w.node.Usage()
	testenv.Must(t, err)
	t.Logf("%d rows in a transaction: at most %d MB resident", accounts*entries, usage.PeakRSS>>20)
}
