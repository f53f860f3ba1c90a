package vectors

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"waldex/testenv"
)

func TestTenantsShareVectors(t *testing.T) {
	t.Parallel()
	const products = `CREATE TABLE %s.products (id int PRIMARY KEY, title text); INSERT INTO %[1]s.products VALUES (1, 'kettle'), (2, 'mug of %s')`
	for kind, add := range map[string]func(s *shop, tenant string){
		"schema": func(s *shop, tenant string) {
			s.db.Exec(s, "CREATE SCHEMA shop_"+tenant+";"+fmt.Sprintf(products, "shop_"+tenant, tenant))
		},
		"database": func(s *shop, tenant string) {
			db, err := s.db.Server.CreateDatabase("shop_" + tenant)
			testenv.Must(s, err)
			db.Exec(s, fmt.Sprintf(products, "public", tenant))
		},
	} {
		t.Run(kind, func(t *testing.T) {
			indexes := `
indexes:
  NAME:
    table: products
    columns: [title]
    tenant: {` + kind + `: "shop_{tenant}"}
    verify: false
    vectors:
      embedding: {embedder: main, model: small, dimensions: 16, text: title}
`
			s := newShop(t, "SELECT")
			if kind == "database" {
				s.db = testenv.NewPostgres(t, testenv.PostgresOptions{}).Database(t)
			}
			add(s, "a")
			s.node = testenv.RunNode(t, s.options(indexes))
			s.node.Wait(t)
			s.wantPaid("kettle", "mug of a")
			add(s, "b")
			s.node.Wait(t)
			s.wantPaid("mug of b")
			s.run(0, "verify")

			s.embedder.Follow(unavailable)
			add(s, "c")
			s.awaitProblem("embedder_failed")
			s.run(0, "wait --index NAME --tenant a")
			s.node.WaitInVain(t, "waits for 1 vector", "--index", s.name, "--tenant", "c")
			s.embedder.Follow(nil)
			s.run(0, "wait --index NAME --tenant c")
			if s.documents(s.name)["c|2"].Embedding == nil {
				t.Error("wait returned before the tenant's vector was in")
			}

			s.run(0, "preview NAME b|2 --vectors", `"embedding"`)
			s.run(0, "show", "model: small", "dimensions: 16")
			s.configure(strings.Replace(indexes, "model: small", "model: large", 1))
			s.run(0, "apply --yes", "to embed: 4 texts, 30 characters")
			documents := s.documents(s.name)
			for id, doc := range documents {
				if len(documents) != 6 || !slices.Equal(doc.Embedding, testenv.VectorOf("large", doc.Title, dimensions)) {
					t.Errorf("of %d documents, %s is %v", len(documents), id, doc)
				}
			}
		})
	}
}
