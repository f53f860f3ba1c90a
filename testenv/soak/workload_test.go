//go:build soak

package soak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"waldex/testenv"
)

const (
	// lasting products are never deleted. See testdata/setup.sql for the others.
	lasting      = 1000
	firstHiding  = 2001
	hiding       = 50
	firstPassing = 1_000_000
	totalStock   = 100
)

// writer commits about a hundred transactions a second.
type writer struct {
	db *testenv.DB
	// turn is held for each transaction, and by whoever needs the database to stand still.
	turn    sync.Mutex
	commits atomic.Int64
	// keepsPartitions is set while loads are to end. On a busy machine they take longer than the pause between two changes.
	keepsPartitions atomic.Bool
}

func (w *writer) run(ctx context.Context, dice *rand.Rand) {
	var conn *pgx.Conn
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if conn == nil || conn.IsClosed() {
			conn, _ = pgx.Connect(ctx, w.db.URL) // Postgres is restarted now and then
			continue
		}
		sql := transaction(dice)
		if w.keepsPartitions.Load() && strings.Contains(sql, "repartition") {
			continue
		}
		w.turn.Lock()
		if _, err := conn.Exec(ctx, sql); err == nil {
			w.commits.Add(1)
		}
		w.turn.Unlock()
	}
}

func transaction(dice *rand.Rand) string {
	const move = `UPDATE stock SET quantity = quantity - %[1]d WHERE warehouse = 'east' AND %[2]s;
		UPDATE stock SET quantity = quantity + %[1]d WHERE warehouse = 'west' AND %[2]s;`
	product, amount := 1+dice.IntN(lasting), dice.IntN(21)-10
	switch choice := dice.IntN(1000); {
	case choice < 1:
		// Over 5,000 changes, which take several entries of the log and the bulk lane.
		return strings.Repeat(fmt.Sprintf(move, amount, "true"), 3)
	case choice < 4:
		return fmt.Sprintf("CALL repartition(%d)", dice.IntN(6))
	case choice < 100:
		// Few states, so that a document often comes back to the one that was last written.
		return fmt.Sprintf(`UPDATE products SET status = '%s', slug = id || '-%d' WHERE id = %d`,
			[]string{"hidden", "active"}[dice.IntN(2)], dice.IntN(2), firstHiding+dice.IntN(hiding))
	case choice < 500:
		return fmt.Sprintf(move, amount, "product_id = "+strconv.Itoa(product))
	case choice < 700:
		return fmt.Sprintf(`UPDATE products SET title = 'Kettle %[1]d' WHERE id = %[2]d;
			UPDATE prices SET amount = %[1]d WHERE region = 'eu' AND product_id = %[2]d`, dice.IntN(1_000_000), product)
	case choice < 750:
		return fmt.Sprintf(`UPDATE products SET seller_id = %d, category_id = %d WHERE id = %d`, 1+dice.IntN(20), 1+dice.IntN(200), product)
	case choice < 770:
		return fmt.Sprintf(`UPDATE sellers SET name = 'Seller %d' WHERE id = %d`, dice.IntN(1000), 1+dice.IntN(20))
	case choice < 780:
		return fmt.Sprintf(`UPDATE categories SET name = 'Category %d' WHERE id = %d`, dice.IntN(1000), 1+dice.IntN(200))
	case choice < 890:
		return "CALL add_product()"
	}
	return fmt.Sprintf(`DELETE FROM products WHERE id >= %d AND id < (SELECT last_value - 100 FROM passing)`, firstPassing)
}

// reader searches the alias, and gets documents from it by id, over and over, as an application would.
type reader struct {
	search *testenv.OpenSearch
	// turn is held for each search, and while OpenSearch restarts.
	turn sync.Mutex
	// history is what each generation has shown of each id.
	history map[string]map[string]sighting
	// deletedBelow is the id under which `wait` has vouched for every passing product's deletion.
	deletedBelow atomic.Int64
	searches     atomic.Int64
}

type sighting struct {
	version int64
	gone    bool
}

func (r *reader) run(ctx context.Context) error {
	for ; ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
		if err := r.look(); err != nil {
			return err
		}
		r.searches.Add(1)
	}
	return nil
}

// during holds searches off while OpenSearch restarts. A crash may take back writes that were searchable and not yet
// acknowledged, so what was seen before proves nothing afterwards.
func (r *reader) during(restart func()) {
	r.turn.Lock()
	defer r.turn.Unlock()
	restart()
	clear(r.history)
}

func (r *reader) look() error {
	r.turn.Lock()
	defer r.turn.Unlock()
	var reply struct {
		Shards struct{ Failed int } `json:"_shards"`
		Hits   struct{ Hits []testenv.Hit }
	}
	deletedBelow := r.deletedBelow.Load()
	err := r.search.Call(http.MethodGet, "/"+alias+"/_search?size=10000&version=true&_source=title,prices,stock,in_stock", nil, &reply)
	hits := reply.Hits.Hits
	if err != nil || reply.Shards.Failed > 0 || len(hits) == 0 {
		return errors.Join(err, fmt.Errorf("a search found %d documents, and failed on %d shards", len(hits), reply.Shards.Failed))
	}

	generation := hits[0].Index
	before, now, found := r.history[generation], map[string]sighting{}, 0
	for _, hit := range hits {
		id, _ := strconv.ParseInt(hit.ID, 10, 64)
		_, repeated := now[hit.ID]
		switch seen := before[hit.ID]; {
		case repeated || hit.Index != generation:
			err = fmt.Errorf("it is found twice, or beside documents of %s", generation)
		case seen.gone || id >= firstPassing && id < deletedBelow:
			err = errors.New("it was deleted, and has returned")
		case hit.Version < seen.version:
			err = fmt.Errorf("it was at version %d before", seen.version)
		default:
			err = wholeTransactions(hit.Source)
		}
		if err != nil {
			return fmt.Errorf("document %s of %s at version %d: %w", hit.ID, hit.Index, hit.Version, err)
		}
		if now[hit.ID] = (sighting{version: hit.Version}); id <= lasting {
			found++
		}
	}
	if found != lasting {
		return fmt.Errorf("%s shows %d of the %d products that are never deleted", generation, found, lasting)
	}
	for id := range before {
		number, _ := strconv.ParseInt(id, 10, 64)
		if _, still := now[id]; !still && number >= max(firstPassing, deletedBelow) {
			now[id] = sighting{gone: true}
		}
	}
	r.history[generation] = now
	return r.get(generation, deletedBelow)
}

// get reads by id, which no filter of an alias applies to, and which waits for no refresh. It
// asks for some lasting products, and for the last that were deleted.
func (r *reader) get(generation string, deletedBelow int64) error {
	var ids []string
	for range 20 {
		ids = append(ids, strconv.Itoa(1+rand.IntN(lasting)))
	}
	for id := max(firstPassing, deletedBelow-200); id < deletedBelow; id++ {
		ids = append(ids, strconv.FormatInt(id, 10))
	}
	for id, seen := range r.history[generation] {
		if seen.gone {
			ids = append(ids, id)
		}
	}
	type answer struct {
		testenv.Hit
		Found bool
		Error json.RawMessage
	}
	var reply struct{ Docs []answer }
	if err := r.search.Call(http.MethodPost, "/"+alias+"/_mget", map[string]any{"ids": ids}, &reply); err != nil {
		return err
	}
	var single answer
	if err := r.search.Call(http.MethodGet, "/"+alias+"/_doc/"+ids[0], nil, &single); err != nil {
		return err
	}
	for _, doc := range append(reply.Docs, single) {
		id, _ := strconv.ParseInt(doc.ID, 10, 64)
		var err error
		// The alias may have moved since the search.
		switch seen := r.history[doc.Index][doc.ID]; {
		case doc.Error != nil:
			err = errors.New(string(doc.Error))
		case !doc.Found && id <= lasting:
			err = errors.New("it is never deleted, and is not found")
		case !doc.Found:
		case seen.gone || id >= firstPassing && id < deletedBelow:
			err = errors.New("it was deleted, and is found")
		case doc.Version < seen.version:
			err = fmt.Errorf("a search found it at version %d before", seen.version)
		default:
			err = wholeTransactions(doc.Source)
		}
		if err != nil {
			return fmt.Errorf("a GET of document %s of %s at version %d: %w", doc.ID, doc.Index, doc.Version, err)
		}
	}
	return nil
}

// wholeTransactions checks what holds after every commit, and at no point within one.
func wholeTransactions(source []byte) error {
	var product struct {
		Title   string
		Prices  []struct{ Amount float64 }
		Stock   []struct{ Quantity int }
		InStock int `json:"in_stock"`
	}
	if err := json.Unmarshal(source, &product); err != nil {
		return err
	}
	if product.InStock != totalStock || len(product.Stock) != 2 || product.Stock[0].Quantity+product.Stock[1].Quantity != totalStock ||
		len(product.Prices) == 0 || product.Title != fmt.Sprintf("Kettle %.0f", product.Prices[0].Amount) {
		return fmt.Errorf("it shows part of a transaction: %s", source)
	}
	return nil
}
