package model

import (
	"slices"
	"strings"
)

// Engine is a kind of search server, as the config's key spells it. At the top of the
// file, that key is also the name of the target.
type Engine string

// The engines that waldex writes to.
const (
	OpenSearch    Engine = DefaultTarget
	Elasticsearch Engine = "elasticsearch"
)

// Title is the product's name.
func (e Engine) Title() string {
	if e == Elasticsearch {
		return "Elasticsearch"
	}
	return "OpenSearch"
}

// Other is the engine that e is not.
func (e Engine) Other() Engine {
	if e == Elasticsearch {
		return OpenSearch
	}
	return Elasticsearch
}

// Words gives a text for this engine, in which {Engine} stands for its name, {engine} for its key,
// and {ENGINE} for the start of a variable's name.
func (e Engine) Words(text string) string {
	return strings.NewReplacer("{Engine}", e.Title(), "{engine}", strings.ToLower(e.Title()), "{ENGINE}", strings.ToUpper(e.Title())).Replace(text)
}

// OnTarget is what follows a name to say which of some targets it is in. A top-level one goes
// without saying. Where both engines' keys name targets, that holds for opensearch alone.
func OnTarget(target string, among []string) string {
	if target == DefaultTarget || target == string(Elasticsearch) && !slices.Contains(among, DefaultTarget) {
		return ""
	}
	return " on " + target
}
