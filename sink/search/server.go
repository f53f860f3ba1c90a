package search

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"waldex/internal/model"
	"waldex/sink"
)

// greeting is the answer to GET /.
type greeting struct {
	Tagline string
	Version struct {
		Distribution, Number string
		Flavor               string `json:"build_flavor"`
		Lucene               string `json:"lucene_version"`
	}
}

// engine is empty for a server that is neither.
func (g greeting) engine() model.Engine {
	switch {
	case g.Version.Distribution == "opensearch" || strings.Contains(g.Tagline, "OpenSearch"):
		return model.OpenSearch
	case g.Tagline == "You Know, for Search":
		return model.Elasticsearch
	}
	return ""
}

// Check tests that the cluster answers, takes the credentials, and is the engine
// that the config says, in a version that is supported.
func (c *Cluster) Check(ctx context.Context) (err error) {
	defer public(&err, "connect to "+c.engine.Title())
	for _, e := range c.endpoints.all {
		// It has no GET / to be known by.
		if u, _ := url.Parse(e.name); u != nil && strings.HasSuffix(u.Hostname(), ".aoss.amazonaws.com") {
			return serverless("Amazon OpenSearch Serverless", "a domain of Amazon OpenSearch Service")
		}
	}
	var server greeting
	err = c.ask(ctx, http.MethodGet, "/", nil, &server)
	r, _ := errors.AsType[*refusal](err)
	wrongPlace := errors.Is(err, errGarbled) || r != nil && r.status < http.StatusTooManyRequests && r.problem() == nil
	if err != nil && !wrongPlace {
		return err
	}
	return c.engine.judge(server)
}

func (e *engine) judge(server greeting) error {
	found, version := engineOf(server.engine()), server.Version
	upgrade := fmt.Sprintf("Upgrade it to %d.%d or later.", found.oldest[0], found.oldest[1])
	switch {
	case server.engine() == "":
		return unsupported(e.Words("Check the scheme, port and path of {engine}.url."), "the server does not answer as %s does", e.Title())
	case version.Flavor == "serverless":
		return serverless("an Elasticsearch Serverless project", "a hosted deployment")
	case found == openSearch && version.Number == "7.10.2":
		// In compatibility mode only Lucene's version tells the server's age.
		if !atLeast(version.Lucene, 9, 12) {
			return unsupported(upgrade, "this OpenSearch, with Lucene %s, is too old", version.Lucene)
		}
	case !atLeast(version.Number, found.oldest[0], found.oldest[1]):
		return unsupported(upgrade, "%s %s is too old", found.Title(), version.Number)
	}
	if found != e {
		return unsupported(fmt.Sprintf("Write %s: in place of %s: in the config.", found.Engine, e.Engine),
			"the server is %s %s, but its URL is under the key %s", found.Title(), version.Number, e.Engine)
	}
	return nil
}

func serverless(what, instead string) error {
	return unsupported("Use "+instead+", or a cluster of your own.",
		"the server is %s, which hides the shards and index settings that waldex needs to notice lost documents", what)
}

func unsupported(fix, format string, args ...any) error {
	return &model.Problem{Code: "opensearch_unsupported", Message: sink.Printable(fmt.Sprintf(format, args...)), Fix: fix}
}

func atLeast(version string, major, minor int) bool {
	var hasMajor, hasMinor int
	_, err := fmt.Sscanf(version, "%d.%d", &hasMajor, &hasMinor)
	return err == nil && (hasMajor > major || hasMajor == major && hasMinor >= minor)
}
