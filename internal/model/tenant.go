package model

// ForTenant gives a mark of one tenant's plan as it stands among those of all. For "" it
// is every tenant's. A mark of an id has its tenant already, as its routing.
func (m Mark) ForTenant(tenant string) Mark {
	switch {
	case m.Edge < IDEdge:
		m.Value = append(Key(nil).AppendText(tenant), m.Value...)
	case tenant != "" && (m.Edge == BuildEdge || m.Edge == RewriteEdge):
		m = Mark{Edge: TenantEdge, Value: Key(nil).AppendText(tenant)}
	}
	return m
}

// Tenant is the inverse of ForTenant.
func (m Mark) Tenant() (tenant string, own Mark) {
	switch {
	case m.Edge < IDEdge:
		tenant, m.Value = m.Value.CutText()
	case m.Edge == IDEdge:
		_, tenant = m.ID()
	case m.Edge == TenantEdge:
		tenant, _ = m.Value.CutText()
		m = Mark{Edge: RewriteEdge}
	}
	return tenant, m
}

// TenantCounts says how the schemas or databases of an index stand.
type TenantCounts struct {
	Live     int `json:"live"`
	Building int `json:"building"`
	Halted   int `json:"halted"`
}
