package search

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/sink"
)

// Accepts tests the cluster, and the index's settings and mappings.
func (c *Cluster) Accepts(ctx context.Context, index *plan.Index) error {
	if err := c.supported.check(func() error { return c.Check(ctx) }); err != nil {
		return err
	}
	if err := c.CheckIndex(ctx, index); err != nil {
		return err
	}
	return c.oneCluster.check(func() error {
		_, err := c.CheckURLs(ctx)
		return err
	})
}

// memo notes that something was found to hold, for a time.
type memo struct{ until atomic.Pointer[time.Time] }

func (m *memo) renew(lasts time.Duration) { m.until.Store(new(time.Now().Add(lasts))) }

func (m *memo) fresh() bool {
	until := m.until.Load()
	return until != nil && time.Now().Before(*until)
}

// check runs a test, unless it has passed within a minute, as for another index.
func (m *memo) check(test func() error) error {
	if m.fresh() {
		return nil
	}
	err := test()
	if err == nil {
		m.renew(time.Minute)
	}
	return err
}

// Diagnose tests the cluster, and each of its URLs.
func (c *Cluster) Diagnose(ctx context.Context, _ []string) []sink.Finding {
	finding := sink.Finding{Subject: c.engine.Title(), Err: sink.Explain(c.Check(ctx))}
	if finding.Err == nil {
		finding.Warnings, finding.Err = c.CheckURLs(ctx)
	}
	return []sink.Finding{finding}
}

// Issued reports whether an identity is that of an index, or none yet.
func (*Cluster) Issued(identity string) bool {
	return identity == "" || strings.Contains(identity, "/")
}

// Unreachable words a call that did not get through.
func (c *Cluster) Unreachable() (code, fix string) {
	return codeUnreachable, c.engine.Words("Check that {Engine} is up and that this machine can reach it. waldex keeps trying, and the changes wait on its disk.")
}

// Searchable is the cluster itself.
func (c *Cluster) Searchable() sink.Searchable { return c }

// CountNewer counts the searchable documents that were written above a version.
func (c *Cluster) CountNewer(ctx context.Context, gen sink.Generation, version model.Version) (int64, error) {
	return c.Count(ctx, gen, "", fmt.Appendf(nil, `{"range": {"_waldex.source_version": {"gt": %d}}}`, version))
}

// AltersDocuments reports whether an index has ingest pipelines, or a mapping or setting that changes its _source.
func (c *Cluster) AltersDocuments(ctx context.Context, gen sink.Generation) (bool, error) {
	pipelines, err := c.Pipelines(ctx, gen)
	mapped := func(word string) bool { return bytes.Contains(gen.Plan.Mappings, []byte(`"`+word+`"`)) }
	return pipelines != nil || !gen.Plan.KeepsSource() || mapped("_source") || slices.ContainsFunc(model.VectorTypes, mapped), err
}
