package sink

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// Accepts tests the cluster, and the index's settings and mappings.
func (c *Cluster) Accepts(ctx context.Context, index *plan.Index) error {
	if err := c.Check(ctx); err != nil {
		return err
	}
	if err := c.CheckIndex(ctx, index); err != nil {
		return err
	}
	_, err := c.CheckURLs(ctx)
	return err
}

// Issued reports whether an identity is that of an index.
func (*Cluster) Issued(identity string) bool { return identity != webhookIdentity }

// Drifted has every generation examined.
func (*Cluster) Drifted(_ context.Context, wanted []Wanted) ([]bool, error) {
	return slices.Repeat([]bool{true}, len(wanted)), nil
}

// Unreachable words a call that did not get through.
func (*Cluster) Unreachable() (code, fix string) { return SearchUnreachable, SearchUnreachableFix }

// SearchUnreachable is the code, and SearchUnreachableFix the advice, for a search engine that does not answer.
const (
	SearchUnreachable    = "opensearch_unreachable"
	SearchUnreachableFix = "Check that OpenSearch is up and that this machine can reach it. waldex keeps trying, and the changes wait on its disk."
)

// Searchable is the cluster itself.
func (c *Cluster) Searchable() Searchable { return c }

// CountNewer counts the searchable documents that were written above a version.
func (c *Cluster) CountNewer(ctx context.Context, gen Generation, version model.Version) (int64, error) {
	return c.Count(ctx, gen, "", fmt.Appendf(nil, `{"range": {"_waldex.source_version": {"gt": %d}}}`, version))
}

// AltersDocuments reports whether an index has ingest pipelines, or a mapping that changes its _source.
func (c *Cluster) AltersDocuments(ctx context.Context, gen Generation) (bool, error) {
	pipelines, err := c.Pipelines(ctx, gen)
	return pipelines != nil || bytes.Contains(gen.Plan.Mappings, []byte(`"_source":`)) || bytes.Contains(gen.Plan.Mappings, []byte(`"knn_vector"`)), err
}
