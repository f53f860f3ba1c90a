package config

import (
	"encoding/base64"
	"reflect"
	"slices"
	"testing"

	"waldex/internal/model"
)

func inElastic(keys string) string {
	return aSource + anIndex + "elasticsearch:\n" + indented(keys, "  ")
}

func TestElasticsearchConnections(t *testing.T) {
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	for keys, want := range map[string]OpenSearch{
		"url: https://es\napi_key: " + encoded("id:key"):               {URLs: []string{"https://es"}, APIKey: encoded("id:key")},
		"url: https://es\napi_key: 'id:key'":                           {URLs: []string{"https://es"}, APIKey: encoded("id:key")},
		"cloud_id: 'my:shop:" + encoded("eu.example$abc$kibana") + "'": {URLs: []string{"https://abc.eu.example:443"}},
		"cloud_id: '" + encoded("eu.example:9243$abc$") + "'":          {URLs: []string{"https://abc.eu.example:9243"}},
		"cloud_id: ':" + encoded("eu.example:9243$abc:9244$k") + "'":   {URLs: []string{"https://abc.eu.example:9244"}},
	} {
		want.Engine = model.Elasticsearch
		got, err := read(t, inElastic(keys)).Targets()
		if err != nil || !reflect.DeepEqual(got, []Target{{Name: "elasticsearch", OpenSearch: &want}}) {
			t.Errorf("%s: got %+v and %v, want %+v", keys, got, err, want)
		}
	}
	expectRefused(t, []mistake{
		{inElastic("url: http://s\n»cloud_id: " + encoded("a$b$c")), "url or cloud_id, not both"},
		{inElastic("»cloud_id: " + secret), "whole Cloud ID"},
		{inElastic("»cloud_id: " + encoded("eu.example/path$abc$k")), "whole Cloud ID"},
		{inElastic("url: http://me:pw@s\n»api_key: " + secret), "an API key or a username, not both"},
		{inElastic("url: http://s\n»api_key: ApiKey " + secret), "gives as encoded"},
		{inElastic("url: http://s\n»aws: {region: eu-west-1}"), "write opensearch: in place of elasticsearch:"},
		{inSearch("url: http://s\n»api_key: " + secret), "write elasticsearch: in place of opensearch:"},
		{beside("»elasticsearch: {url: 'http://s'}"), "put each further cluster under targets"},
	})
}

func TestAnIndexGoesToTheTopLevelTargetOfEitherEngine(t *testing.T) {
	const targets = "elasticsearch: {url: 'http://a'}\ntargets: {opensearch: {opensearch: {url: 'http://b'}}, twin: {elasticsearch: {url: 'http://c'}}}\n"
	for to, want := range map[string]struct {
		targets []string
		both    bool
	}{
		"":                            {targets: []string{"elasticsearch"}},
		", to: [opensearch]":          {targets: []string{"opensearch"}},
		", to: [twin, elasticsearch]": {targets: []string{"elasticsearch", "twin"}},
		", to: [twin, opensearch]":    {targets: []string{"opensearch", "twin"}, both: true},
	} {
		got, err := read(t, aSource+targets+"indexes: {a: {table: a, columns: []"+to+"}}").Definitions()
		if err != nil || !slices.Equal(got[0].Targets(), want.targets) || got[0].BothEngines != want.both {
			t.Errorf("%q: got %+v and %v, want %+v", to, got, err, want)
		}
	}
}
