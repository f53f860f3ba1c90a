package search

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"strings"

	"waldex/internal/model"
	"waldex/sink"
)

// The settings that a build changes.
const (
	refreshInterval = "index.refresh_interval"
	replicas        = "index.number_of_replicas"
	expandReplicas  = "index.auto_expand_replicas"
)

// settings are an index's, by their full dotted names.
type settings map[string]json.RawMessage

// flatSettings gives one spelling to settings, which may be nested or dotted and
// may leave out "index.".
func flatSettings(given json.RawMessage) (settings, error) {
	flat := settings{}
	var add func(prefix string, value json.RawMessage) bool
	add = func(prefix string, value json.RawMessage) bool {
		var members map[string]json.RawMessage
		if json.Unmarshal(value, &members) != nil {
			return false
		}
		for name, member := range members {
			if string(member) == "null" || !add(prefix+name+".", member) {
				flat["index."+strings.TrimPrefix(prefix+name, "index.")] = member
			}
		}
		return true
	}
	if len(given) > 0 && !add("", given) {
		return nil, notAnObject("settings")
	}
	return flat, nil
}

func notAnObject(what string) error {
	return &model.Problem{Code: "opensearch_index_refused", Message: what + " is not an object", Fix: "Correct it in the config."}
}

// buildSettings lists what to try, fastest first. A cluster may demand a replica
// in each zone, or a least refresh interval.
func buildSettings(user settings) []settings {
	noRefresh := maps.Clone(user)
	noRefresh[refreshInterval] = json.RawMessage(`"-1"`)
	noReplicas := maps.Clone(noRefresh)
	noReplicas[replicas] = json.RawMessage(`0`)
	if user[expandReplicas] != nil {
		noReplicas[expandReplicas] = json.RawMessage(`"false"`)
	}
	return []settings{noReplicas, noRefresh, user}
}

// servingSettings undoes buildSettings. Each value is the user's, or else that of
// a template, or else null for the cluster's default.
func (c *Cluster) servingSettings(ctx context.Context, gen sink.Generation) (settings, error) {
	user, err := flatSettings(gen.Plan.Settings)
	if err != nil {
		return nil, err
	}
	wanted, err := c.templateSettings(ctx, gen.Name())
	if errors.Is(err, errNotAllowed) {
		wanted, err = c.settingsUnlessBuilding(ctx, gen.Name())
	}
	if err != nil {
		return nil, err
	}
	maps.Copy(wanted, user)
	serving := settings{refreshInterval: wanted[refreshInterval], replicas: wanted[replicas]}
	if user[expandReplicas] != nil {
		serving[expandReplicas] = user[expandReplicas]
	}
	return serving, nil
}

// settingsUnlessBuilding gives an index's own settings, or none if they are those of a build.
func (c *Cluster) settingsUnlessBuilding(ctx context.Context, name string) (settings, error) {
	var indexes map[string]struct{ Settings settings }
	if err := c.ask(ctx, http.MethodGet, pathOf(name)+"?flat_settings=true&filter_path=*.settings", nil, &indexes); err != nil {
		return nil, err
	}
	if own := indexes[name].Settings; own != nil && unquoted(own[refreshInterval]) != "-1" {
		return own, nil
	}
	return settings{}, nil
}
