package search

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"strings"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/sink"
)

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
				Code: "opensearch_config", Message: firstURL + " and " + e.name + " lead to different " + c.engine.Title() + " clusters",
				Fix: "List only nodes of one cluster under url. Put another cluster under targets, and name it with to: in an index.",
			}
		}
	}
	return silent, err
}

// CheckIndex finds settings and mappings that the engine would refuse, by
// simulating an index template, which changes nothing. A role that may not
// simulate finds nothing here, and learns of a mistake from Create.
func (c *Cluster) CheckIndex(ctx context.Context, index *plan.Index) (err error) {
	defer public(&err, "index "+index.Name)
	if err := c.engine.refuseForeign(index); err != nil {
		return err
	}
	settings, err := c.newSettings(ctx, index)
	if err != nil {
		return err
	}
	err = c.ask(ctx, http.MethodPost, "/_index_template/_simulate?filter_path=overlapping", object{
		// The engine refuses a template that overlaps another of the same priority.
		"index_patterns": []string{"waldex-check-" + strings.ToLower(rand.Text())},
		"priority":       math.MaxInt32 - 7,
		"template":       object{"settings": settings, "mappings": c.mappings(index)},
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
	return &model.Problem{Code: "opensearch_index_refused", Message: r.engine.Title() + " refuses the index: " + r.reasons(),
		Fix: r.engine.Words("Correct the index's name, settings or mappings in the config, or raise the limit that {Engine} names.")}
}
