package simulation

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"waldex/internal/model"
	"waldex/sink"
)

// The application's tables. The first column is the key, and one that ends in id is an integer.
const (
	products model.OID = iota + 1
	sellers
	prices
)

var tables = map[model.OID]struct {
	name    string
	columns []string
	// parent is what the second column refers to, and keys how many rows there can be.
	parent model.OID
	keys   int
}{
	products: {"products", []string{"id", "seller_id", "title", "status"}, sellers, 12},
	sellers:  {"sellers", []string{"id", "name"}, 0, 4},
	prices:   {"prices", []string{"id", "product_id", "amount"}, products, 12},
}

// refusedTitle makes a document that the index's mapping refuses.
const refusedTitle = "refused"

// row has the Postgres text of each column.
type row []string

func (r row) number(column int) int {
	n, _ := strconv.Atoi(r[column])
	return n
}

// snapshot is the database at one commit. It never changes afterwards.
type snapshot struct {
	rows  map[model.OID]map[int]row
	joins map[definition]documents
}

func (db *snapshot) clone() *snapshot {
	next := &snapshot{rows: map[model.OID]map[int]row{}, joins: map[definition]documents{}}
	for oid := range tables {
		next.rows[oid] = map[int]row{}
		maps.Copy(next.rows[oid], db.rows[oid])
	}
	return next
}

func (db *snapshot) sorted(table model.OID) (rows []row) {
	for _, key := range slices.Sorted(maps.Keys(db.rows[table])) {
		rows = append(rows, db.rows[table][key])
	}
	return rows
}

// definition is one of the ways to index the shop.
type definition struct {
	// index is products or sellers. The fields up to tombstones are for the first.
	index                                            string
	status, seller, prices, filtered, routed, urgent bool
	tombstones                                       bool
	shards                                           int
}

func (d definition) String() string {
	when := func(holds bool, text string) string {
		if holds {
			return text
		}
		return ""
	}
	keys := "columns: [id, name], embed: {products: {pluck: id}}"
	if d.index == "products" {
		embeds := when(d.seller, "seller: {table: sellers, columns: [name]}, ") + when(d.prices, "prices: {pluck: amount}, ")
		keys = "columns: [id, title" + when(d.status, ", status") + "]" +
			when(embeds != "", ", embed: {"+strings.TrimSuffix(embeds, ", ")+"}") +
			when(d.filtered, `, where: 'status == "active"'`) + when(d.routed, ", routing: seller_id") + when(d.urgent, ", urgent: [title]")
	}
	// Scheduled repairs would hide the mistakes that the simulation looks for.
	return fmt.Sprintf("%s: {table: %[1]s, %s%s, settings: {number_of_shards: %d}, verify: false}",
		d.index, keys, when(d.tombstones, ", deletes: tombstone"), d.shards)
}

// documents are bodies, as JSON with sorted keys.
type documents map[sink.Address]string

type object = map[string]any

// join gives what an index should hold.
func (db *snapshot) join(d definition) documents {
	if db.joins[d] != nil {
		return db.joins[d]
	}
	joined := documents{}
	if d.index == "sellers" {
		for _, seller := range db.rows[sellers] {
			ids := []int{}
			for _, product := range db.children(products, seller) {
				ids = append(ids, product.number(0))
			}
			joined[sink.Address{ID: model.DocumentID(seller[0])}] = encode(object{"id": seller.number(0), "name": seller[1], "products": ids})
		}
	} else {
		for _, product := range db.rows[products] {
			if product[2] == refusedTitle || d.filtered && product[3] != "active" {
				continue
			}
			at := sink.Address{ID: model.DocumentID(product[0])}
			if d.routed {
				at.Routing = product[1]
			}
			joined[at] = encode(db.product(d, product))
		}
	}
	db.joins[d] = joined
	return joined
}

func (db *snapshot) product(d definition, product row) object {
	body := object{"id": product.number(0), "title": product[2]}
	if d.status {
		body["status"] = product[3]
	}
	if d.seller {
		body["seller"] = nil
		if seller := db.rows[sellers][product.number(1)]; seller != nil {
			body["seller"] = object{"name": seller[1]}
		}
	}
	if d.prices {
		amounts := []string{}
		for _, price := range db.children(prices, product) {
			amounts = append(amounts, price[2])
		}
		body["prices"] = amounts
	}
	return body
}

func (db *snapshot) children(table model.OID, parent row) []row {
	return slices.DeleteFunc(db.sorted(table), func(child row) bool { return child[1] != parent[0] })
}

func encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}
