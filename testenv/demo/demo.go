package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"waldex/internal/model"
	"waldex/testenv"
)

const (
	products = 2000
	misspelt = "foldng ketle"
	newName  = "Copper & Steam"
)

// demo tells its story on an empty database and an OpenSearch that lacks alias.
type demo struct {
	out     io.Writer
	db      *testenv.DB
	search  *testenv.OpenSearch
	alias   string
	cluster *testenv.Cluster
	// found is the product that the search found.
	found product
}

type product struct {
	ID     int
	Title  string
	Seller struct {
		ID   int
		Name string
	}
}

func (d *demo) step(format string, args ...any) { _, _ = fmt.Fprintf(d.out, "\n"+format+"\n", args...) }

func (d *demo) detail(format string, args ...any) {
	for line := range strings.Lines(fmt.Sprintf(format, args...)) {
		_, _ = fmt.Fprintln(d.out, strings.TrimRight("    "+line, " \n"))
	}
}

func since(start time.Time) time.Duration { return time.Since(start).Round(time.Millisecond) }

func (d *demo) show() error {
	for _, part := range []func() error{d.load, d.findMisspelt, d.renameSeller, d.killLeader} {
		if err := part(); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) load() error {
	d.step("Loading a shop of %d products into seven tables, and starting three waldex nodes.", products)
	if err := d.db.LoadShop(products); err != nil {
		return err
	}
	config, err := testenv.ShopConfig(d.alias)
	if err != nil {
		return err
	}
	if d.cluster, err = testenv.PrepareCluster(testenv.NodeOptions{Config: config, Env: testenv.Connections(d.db, d.search)}); err != nil {
		return err
	}
	if err := d.cluster.Start(); err != nil {
		return err
	}
	return d.compare(d.cluster.Nodes[0])
}

// compare asks a node to wait, and then holds every document against the SQL join.
func (d *demo) compare(node *testenv.Node) error {
	if err := node.WaitFor(testenv.Patience); err != nil {
		return err
	}
	if err := d.search.Compare(d.alias, d.db, testenv.ShopQuery); err != nil {
		return err
	}
	d.detail("All %d documents in %q equal the SQL join.", products, d.alias)
	return nil
}

func (d *demo) findMisspelt() error {
	d.step("Searching for %q.", misspelt)
	match := map[string]any{"query": misspelt, "fuzziness": "AUTO", "operator": "and"}
	query := map[string]any{"size": 1, "sort": []string{"_score", "id"}, "query": map[string]any{"match": map[string]any{"title": match}}}
	var reply struct {
		Hits struct{ Hits []testenv.Hit }
	}
	if err := d.search.Call("POST", "/"+d.alias+"/_search", query, &reply); err != nil {
		return err
	}
	if len(reply.Hits.Hits) == 0 {
		return fmt.Errorf("the search for %q found nothing", misspelt)
	}
	if err := json.Unmarshal(reply.Hits.Hits[0].Source, &d.found); err != nil {
		return err
	}
	d.detail("Found %q, sold by %q.", d.found.Title, d.found.Seller.Name)
	return nil
}

func (d *demo) renameSeller() error {
	d.step("Renaming that seller in Postgres.")
	document, took, err := d.rename(newName)
	if err != nil {
		return err
	}
	d.detail("UPDATE sellers SET name = '%s' WHERE id = %d;", newName, d.found.Seller.ID)
	d.detail("OpenSearch had the changed document %s later (shown without its description):", took)
	return d.print(document)
}

// rename changes the found product's seller, and returns once its document shows
// that. A GET by id sees a write before the index is refreshed.
func (d *demo) rename(name string) (document json.RawMessage, took time.Duration, err error) {
	if err := d.db.Run("UPDATE sellers SET name = $1 WHERE id = $2", name, d.found.Seller.ID); err != nil {
		return nil, 0, err
	}
	path := fmt.Sprintf("/%s/_doc/%d?_source_excludes=description", d.alias, d.found.ID)
	for committed := time.Now(); time.Since(committed) < testenv.Patience; time.Sleep(5 * time.Millisecond) {
		var hit testenv.Hit
		var now product
		if err := d.search.Call("GET", path, nil, &hit); err != nil {
			return nil, 0, err
		}
		if err := json.Unmarshal(hit.Source, &now); err != nil || now.Seller.Name == name {
			return hit.Source, since(committed), err
		}
	}
	return nil, 0, fmt.Errorf("product %d never showed the seller %q", d.found.ID, name)
}

// print gives each field a line, in the document's order.
func (d *demo) print(document json.RawMessage) error {
	fields := json.NewDecoder(bytes.NewReader(document))
	if _, err := fields.Token(); err != nil {
		return err
	}
	for fields.More() {
		name, err := fields.Token()
		if err != nil {
			return err
		}
		var value json.RawMessage
		if err := fields.Decode(&value); err != nil {
			return err
		}
		d.detail("  %-11s %s", name, value)
	}
	return nil
}

func (d *demo) killLeader() error {
	const rate = 50
	leader, err := d.cluster.AwaitLeader()
	if err != nil {
		return err
	}
	d.step("Writing %d transactions a second, and killing the leader, %s, with kill -9.", rate, leader.Name)
	churn, err := d.db.StartChurn(testenv.ChurnOptions{Products: products, Rate: rate})
	if err != nil {
		return err
	}
	time.Sleep(time.Second)
	leader.Kill()
	killed := time.Now()
	if _, _, err := d.rename(newName + " Ltd"); err != nil {
		return err
	}
	took := since(killed)
	successor, err := d.cluster.AwaitLeader()
	if err != nil {
		return err
	}
	d.detail("Node %s took over. A change made just after the kill was in the index %s later.", successor.Name, took)
	time.Sleep(time.Second)
	if err := churn.Stop(); err != nil {
		return err
	}
	if err := d.compare(successor); err != nil {
		return err
	}

	d.step("Starting %s again. This is `waldex status`:", leader.Name)
	if err := leader.Start(); err != nil {
		return err
	}
	if _, err := leader.AwaitStatus(allReachable); err != nil {
		return err
	}
	d.detail("%s", leader.CLI("status").Stdout)
	return nil
}

func allReachable(status model.Status) bool {
	for _, member := range status.Members {
		if !member.Reachable {
			return false
		}
	}
	return status.Leader != ""
}

func (d *demo) explainConnecting() error {
	binary, err := testenv.Binary()
	if err != nil {
		return err
	}
	node := d.cluster.Nodes[0]
	d.step("All of it stays up until Ctrl-C, which also deletes its data. From another terminal:")
	d.detail("%s '%s'", d.db.Server.Program("psql"), d.db.URL)
	d.detail("curl '%s/%s/_search?q=kettle&size=1&pretty'", d.search.URL, d.alias)
	d.detail("%s status --data-dir %s", binary, node.DataDir)
	d.detail("curl http://%s/v1/status", node.HTTP)
	d.detail("tail -f %s", node.LogFile)
	return nil
}
