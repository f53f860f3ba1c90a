package config

import (
	"net/url"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// Target is where documents go. It has the settings of one kind.
type Target struct {
	// Name is the engine's key for the target at the top of the file.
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
	if f := top.search(); f.given() || len(top.targetNames()) == 0 {
		targets = append(targets, Target{Name: f.name, OpenSearch: new(f.openSearch())})
	}
	for _, f := range top.get("targets").named("target") {
		targets = append(targets, f.target())
	}
	return result(targets, top)
}

func (f field) target() Target {
	target := Target{Name: f.name}
	switch search, hook := f.search(), f.get("webhook"); {
	case search.given() == hook.given():
		f.failf("a target needs either opensearch: {url: ...}, elasticsearch: {url: ...} or webhook: {url: ..., secret: ...}")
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

// search gives the opensearch or the elasticsearch of the file or of a target.
func (f field) search() field {
	open, elastic := f.get(string(model.OpenSearch)), f.get(string(model.Elasticsearch))
	if !elastic.given() {
		return open
	}
	if open.given() {
		elastic.failf("give opensearch or elasticsearch, not both; put each further cluster under targets, as in targets: {new: {elasticsearch: {url: ...}}}")
	}
	return elastic
}

// enginesOf lists those of some targets, each once. It needs no credentials.
func (f field) enginesOf(targets []string) (engines []model.Engine) {
	for _, name := range targets {
		search := f.search()
		if !search.given() || search.name != name {
			search = f.get("targets").get(name).search()
		}
		if engine := model.Engine(search.name); search.given() && !slices.Contains(engines, engine) {
			engines = append(engines, engine)
		}
	}
	return engines
}

// Engine gives that of the first among some targets that has one, or else OpenSearch.
func (c *Config) Engine(targets []string) model.Engine {
	return append(c.top().enginesOf(targets), model.OpenSearch)[0]
}

// refuseOtherEngines explains an unknown key that the other engine has.
func (f field) refuseOtherEngines(parent string) {
	if engine := model.Engine(parent); engine == model.OpenSearch || engine == model.Elasticsearch {
		if _, has := fileKeys().fixed[string(engine.Other())].fixed[f.name]; has {
			f.failf("%s is for %s; if that is the server, write %s: in place of %s:", f.name, engine.Other().Title(), engine.Other(), engine)
		}
	}
}

// targetNames needs no credentials.
func (f field) targetNames() (names []string) {
	top := f.search()
	if top.given() {
		names = append(names, top.name)
	}
	for _, target := range f.get("targets").named("target") {
		if top.given() && target.name == top.name {
			target.failf("%s is the name of the top-level %[1]s; choose another", target.name)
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
