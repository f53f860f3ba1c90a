package plan

import (
	"strconv"
	"strings"
	"testing"

	"waldex/internal/model"
)

// tenantPosts gives a definition, and a catalog in which each tenant has its table.
func tenantPosts(tenants ...string) (*Definition, Catalogs) {
	catalog := &Catalog{Named: map[TableName]*Table{}}
	for i, tenant := range tenants {
		catalog.Named[TableName{Schema: "t_" + tenant, Name: "posts"}] = &Table{
			ID: model.TableID{Source: model.DefaultSource, OID: model.OID(i + 1)}, Schema: "t_" + tenant, Name: "posts", Identity: []model.ColumnNum{1},
			Columns: []Column{{Num: 1, Name: "slug", Type: &Type{Name: "text", Class: Text}}, {Num: 2, Name: "n", Type: &Type{Name: "int4", Class: Integer}}},
		}
	}
	return &Definition{
		Name: "posts", Selection: Selection{Table: TableRef{TableName: TableName{Name: "posts"}}, All: true},
		Tenant: &Tenancy{Schema: Word{Text: "t_{tenant}"}, Field: Word{Text: "tenant"}},
	}, Catalogs{model.DefaultSource: catalog}
}

func TestNoTwoTenantsShareAnID(t *testing.T) {
	texts := []string{""}
	for i := 0; len(texts[i]) < 3; i++ {
		for _, letter := range `a1-|\` {
			texts = append(texts, texts[i]+string(letter))
		}
	}
	texts = texts[1:]
	for template, fitting := range map[string]string{
		"": `a|\`, "{tenant}-{n}": "a-1", "{n}-{tenant}": "-1-", "{tenant}|{slug}": "a-1", "{slug}|-{tenant}": "a|1", "{tenant}1{n}": "a-a", "{tenant}-{n}-{slug}": "a1",
		"{tenant}{n}": "", "{slug}": "", "{n}-{tenant}-{slug}": "", "{tenant}": "",
	} {
		def, catalogs := tenantPosts(texts...)
		def.IDTemplate.Text = template
		built, err := BuildAll(def, catalogs)
		if fitting == "" {
			if err == nil {
				t.Errorf("%s is accepted", template)
			}
			continue
		} else if err != nil || built.Tenants[fitting] == nil {
			t.Fatalf("%q is refused for tenant %s: %v", template, fitting, err)
		}
		holders := map[model.DocumentID]string{}
		for tenant, p := range built.Tenants {
			for i, slug := range texts {
				n := []string{"1", "11", "-1", "-11"}[i%4]
				id, routing := p.Address(model.Row(nil).Append(1, model.Value(strconv.Quote(slug))).Append(2, model.Value(n)))
				if other, taken := holders[id]; taken && other != tenant || routing != tenant {
					t.Fatalf("%q gives tenants %s and %s the id %s, routed by %s", template, tenant, other, id, routing)
				}
				holders[id] = tenant
			}
		}
	}
}

func TestTheTenantsFieldMayNotClash(t *testing.T) {
	def, catalogs := tenantPosts("a")
	def.Tenant.Field.Text = "slug"
	if _, err := Build(def, catalogs); err == nil || !strings.Contains(err.Error(), "the tenant goes in the field slug") {
		t.Errorf("got %v", err)
	}
}

func TestASearchPathLendsNoTenantsTable(t *testing.T) {
	def, catalogs := tenantPosts("a", "b")
	def.Embeds = []*Embed{{Name: "all", Unjoined: true, Selection: Selection{Table: TableRef{TableName: TableName{Name: "users"}}, All: true}}}
	named := catalogs[model.DefaultSource].Named
	users := *named[TableName{Schema: "t_a", Name: "posts"}]
	users.ID.OID, users.Name = 9, "users"
	named[TableName{Schema: "t_a", Name: "users"}], named[TableName{Name: "users"}] = &users, &users
	built, err := BuildAll(def, catalogs)
	if err != nil || built.Tenants["a"] == nil || built.Tenants["b"] != nil {
		t.Errorf("got %+v, %v", built, err)
	}
}
