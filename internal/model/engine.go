package model

import "strings"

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

// Words gives a text for this engine, in which {Engine} stands for its name and {engine} for its key.
func (e Engine) Words(text string) string {
	return strings.NewReplacer("{Engine}", e.Title(), "{engine}", strings.ToLower(e.Title())).Replace(text)
}
