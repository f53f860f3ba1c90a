package search

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/sink"
)

// Check tests that the cluster answers, takes the credentials, and is OpenSearch
// 2.19 or later.
func (c *Cluster) Check(ctx context.Context) (err error) {
	defer public(&err, "connect to OpenSearch")
	var server struct {
		Tagline string
		Version struct {
			Distribution, Number string
			Lucene               string `json:"lucene_version"`
		}
	}
	err = c.ask(ctx, http.MethodGet, "/", nil, &server)
	r, _ := errors.AsType[*refusal](err)
	wrongPlace := errors.Is(err, errGarbled) || r != nil && r.status < http.StatusTooManyRequests && r.problem() == nil
	if err != nil && !wrongPlace {
		return err
	}
	unsupported := func(fix, format string, args ...any) error {
		return &model.Problem{Code: "opensearch_unsupported", Message: sink.Printable(fmt.Sprintf(format, args...)), Fix: fix}
	}
	const upgrade = "Upgrade it to 2.19 or later."
	switch version := server.Version; {
	case version.Distribution != "opensearch" && server.Tagline == "You Know, for Search":
		return unsupported("Point opensearch.url at OpenSearch 2.19 or later.", "the server is Elasticsearch %s, which waldex does not write to", version.Number)
	case version.Distribution != "opensearch" && !strings.Contains(server.Tagline, "OpenSearch"):
		return unsupported("Check the scheme, port and path of opensearch.url. OpenSearch Serverless is not supported.",
			"the server does not answer as OpenSearch does")
	case version.Number == "7.10.2":
		// In compatibility mode only Lucene's version tells the server's age.
		if !atLeast(version.Lucene, 9, 12) {
			return unsupported(upgrade, "this OpenSearch, with Lucene %s, is too old", version.Lucene)
		}
	case !atLeast(version.Number, 2, 19):
		return unsupported(upgrade, "OpenSearch %s is too old", version.Number)
	}
	return nil
}

// CheckURLs asks each URL by itself, since one that works hides the faults of the
// others. It lists those that do not answer, and fails if two lead to different
// clusters, on each of which the other's indexes would seem deleted.
func (c *Cluster) CheckURLs(ctx context.Context) (silent []model.Problem, err error) {
	var firstURL, firstCluster string
	for _, e := range c.endpoints.all {
		var server struct {
			Cluster string `json:"cluster_uuid"`
		}
		reply, failure := c.sendTo(ctx, e, call{method: http.MethodGet, path: "/"})
		if failure == nil && json.Unmarshal(reply, &server) != nil {
			failure = errGarbled
		}
		switch {
		case failure != nil:
			silent = append(silent, *sink.About("one of the URLs, "+e.name, classify(failure).Problem))
		case server.Cluster == "_na_": // a node that has joined none yet
		case firstURL == "":
			firstURL, firstCluster = e.name, server.Cluster
		case server.Cluster != firstCluster:
			err = &model.Problem{
				Code: "opensearch_config", Message: firstURL + " and " + e.name + " lead to different OpenSearch clusters",
				Fix: "List only nodes of one cluster under url. Put another cluster under targets, and name it with to: in an index.",
			}
		}
	}
	return silent, err
}

func atLeast(version string, major, minor int) bool {
	var hasMajor, hasMinor int
	_, err := fmt.Sscanf(version, "%d.%d", &hasMajor, &hasMinor)
	return err == nil && (hasMajor > major || hasMajor == major && hasMinor >= minor)
}

// CheckIndex finds settings and mappings that OpenSearch would refuse, by
// simulating an index template, which changes nothing. A role that may not
// simulate finds nothing here, and learns of a mistake from Create.
func (c *Cluster) CheckIndex(ctx context.Context, index *plan.Index) (err error) {
	defer public(&err, "index "+index.Name)
	settings, err := flatSettings(index.Settings)
	if err != nil {
		return err
	}
	err = c.ask(ctx, http.MethodPost, "/_index_template/_simulate?filter_path=overlapping", object{
		// OpenSearch refuses a template that overlaps another of the same priority.
		"index_patterns": []string{"waldex-check-" + strings.ToLower(rand.Text())},
		"priority":       math.MaxInt32 - 7,
		"template":       object{"settings": settings, "mappings": Mappings(index)},
	}, nil)
	if r, ok := errors.AsType[*refusal](err); ok && r.status == http.StatusForbidden {
		return nil
	}
	return asDefinitionProblem(err)
}

// asDefinitionProblem turns the refusal of settings or mappings into a Problem.
func asDefinitionProblem(err error) error {
	r, ok := errors.AsType[*refusal](err)
	if !ok || r.Type == "" || r.problem() != nil ||
		r.status != http.StatusBadRequest && !r.has("settings_exception", "mapper_parsing_exception", "mapper_exception") {
		return err
	}
	return &model.Problem{Code: "opensearch_index_refused", Message: "OpenSearch refuses the index: " + r.reasons(),
		Fix: "Correct the index's name, settings or mappings in the config, or raise the limit that OpenSearch names."}
}
