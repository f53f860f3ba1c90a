package config

import (
	"net/url"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// Target is where documents go. It has the settings of one kind.
type Target struct {
	// Name is model.DefaultTarget for the opensearch key.
	Name       string
	OpenSearch *OpenSearch
	Webhook    *Webhook
}

// Webhook is a receiver of signed requests. Both values may be secret.
type Webhook struct {
	URL    string
	Secret string
}

// Targets gives the addresses and credentials of every target.
func (c *Config) Targets() ([]Target, error) {
	top := c.top()
	var targets []Target
	if f := top.get("opensearch"); f.given() || len(top.targetNames()) == 0 {
		targets = append(targets, Target{Name: model.DefaultTarget, OpenSearch: new(f.openSearch())})
	}
	for _, f := range top.get("targets").named("target") {
		targets = append(targets, f.target())
	}
	return result(targets, top)
}

func (f field) target() Target {
	target := Target{Name: f.name}
	switch search, hook := f.get("opensearch"), f.get("webhook"); {
	case search.given() == hook.given():
		f.failf("a target needs either opensearch: {url: ...} or webhook: {url: ..., secret: ...}")
	case search.given():
		target.OpenSearch = new(search.openSearch())
	default:
		target.Webhook = hook.webhook()
		if target.Webhook.Secret == "" {
			hook.failf("webhook needs a secret to sign with; make one with: echo whsec_$(openssl rand -base64 32)")
		}
	}
	return target
}

// targetNames needs no credentials.
func (f field) targetNames() (names []string) {
	if f.get("opensearch").given() {
		names = append(names, model.DefaultTarget)
	}
	for _, target := range f.get("targets").named("target") {
		if target.name == model.DefaultTarget {
			target.failf("%s is the name of the top-level opensearch; choose another", target.name)
		} else if !indexName.MatchString(target.name) || len(target.name) > maxIndexName {
			target.failf("%s cannot name a target: %s", plan.Show(target.name), nameRule)
		}
		names = append(names, target.name)
	}
	return names
}

// Notify gives the receiver of events, or nil if the file has none.
func (c *Config) Notify() (*Webhook, error) {
	f := c.top().get("notify")
	if !f.given() {
		return nil, nil
	}
	return result(f.webhook(), f)
}

func (f field) webhook() *Webhook {
	hook := &Webhook{URL: f.get("url").required()}
	if address, err := url.Parse(hook.URL); err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" {
		f.get("url").failf("url must look like https://host/path")
	}
	if secret := f.get("secret"); secret.given() {
		hook.Secret = secret.required()
	}
	return hook
}
