package testenv

import (
	"fmt"
	"strings"
)

// SmallTableRows is how many rows each table of LoadSmallTables has.
const SmallTableRows = 20

// LoadSmallTables makes the tables t1 to tN, for SmallIndexesConfig.
func (db *DB) LoadSmallTables(n int) error {
	for i := 1; i <= n; i++ {
		err := db.Run(fmt.Sprintf(`CREATE TABLE t%[1]d (id int PRIMARY KEY, title text, amount int);
			INSERT INTO t%[1]d SELECT id, 'row ' || id, 0 FROM generate_series(1, %[2]d) AS id`, i, SmallTableRows))
		if err != nil {
			return err
		}
	}
	return nil
}

// SmallIndexesConfig gives each of those tables an index, from PREFIX-1 to PREFIX-N. They have
// no replicas, which count towards OpenSearch's limit on shards even where no node can take them.
func SmallIndexesConfig(prefix string, n int) string {
	var config strings.Builder
	config.WriteString("source:\n  url: ${DATABASE_URL}\nopensearch:\n  url: ${OPENSEARCH_URL}\nindexes:\n")
	for i := 1; i <= n; i++ {
		fmt.Fprintf(&config, "  %s-%d: {table: t%[2]d, columns: [id, title, amount], settings: {number_of_replicas: 0}}\n", prefix, i)
	}
	return config.String()
}

// SmallIndexQuery gives the documents that index number i should hold, for [OpenSearch.Compare].
func SmallIndexQuery(i int) string { return fmt.Sprintf("SELECT id::text, to_jsonb(t) FROM t%d t", i) }
