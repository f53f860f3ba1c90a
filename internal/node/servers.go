package node

import (
	"fmt"

	"waldex/internal/config"
	"waldex/internal/plan"
	"waldex/replication"
	"waldex/sink"
	"waldex/sink/search"
	"waldex/sink/webhook"
)

// Sources are the file's databases, by name.
type Sources map[string]*replication.Source

// NewSources connects to nothing. Its errors are mistakes in the file.
func NewSources(file *config.Config) (Sources, error) {
	configs, err := file.Sources()
	if err != nil {
		return nil, err
	}
	sources := Sources{}
	for _, c := range configs {
		source, err := replication.New(replication.Config{
			Name: c.Name, URL: c.URL, ReplicaURL: c.ReplicaURL, Slot: c.Slot, Publication: c.Publication,
		})
		if err != nil {
			sources.Close()
			return nil, configError(file, err)
		}
		sources[c.Name] = source
	}
	return sources, nil
}

// Close ends the sources' connections.
func (s Sources) Close() {
	for _, source := range s {
		source.Close()
	}
}

// Targets are the file's targets, by name.
type Targets map[string]sink.Target

// NewTargets connects to nothing. Its errors are mistakes in the file.
func NewTargets(file *config.Config) (Targets, error) {
	configs, err := file.Targets()
	if err != nil {
		return nil, err
	}
	targets := Targets{}
	for _, c := range configs {
		target, err := newTarget(c)
		if err != nil {
			targets.Close()
			return nil, configError(file, err)
		}
		targets[c.Name] = target
	}
	return targets, nil
}

// newTarget is the one place outside sink and the config that knows the kinds of target.
func newTarget(c config.Target) (sink.Target, error) {
	if c.Webhook != nil {
		return webhook.New(c.Name, c.Webhook.URL, c.Webhook.Secret)
	}
	return search.New(searchConfig(c.OpenSearch))
}

func searchConfig(c *config.OpenSearch) search.Config {
	settings := search.Config{
		Engine: c.Engine, URLs: c.URLs, Username: c.Username, Password: c.Password, APIKey: c.APIKey,
		CA: c.TLS.CA, Cert: c.TLS.Cert, Key: c.TLS.Key,
	}
	if c.AWS != nil {
		settings.AWSRegion = c.AWS.Region
	}
	return settings
}

// Close ends the targets' connections.
func (t Targets) Close() {
	for _, target := range t {
		target.Close()
	}
}

// NewNotifier gives nil if the file has no notify.
func NewNotifier(file *config.Config) (*webhook.Notifier, error) {
	hook, err := file.Notify()
	if hook == nil {
		return nil, err
	}
	notifier, err := webhook.NewNotifier(hook.URL, hook.Secret)
	if err != nil {
		return nil, configError(file, fmt.Errorf("notify: %w", err))
	}
	return notifier, nil
}

func configError(file *config.Config, err error) error {
	return &plan.Error{At: plan.Position{File: file.File}, Message: err.Error()}
}
