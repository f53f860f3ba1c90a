package main

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"testing"

	"waldex/internal/metrics"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/sink"
	"waldex/sink/webhook"
	"waldex/testenv"
)

// The names here are in no type, so they are read from what is sent.

func metricNames(t *testing.T) (names []string) {
	var member metrics.Member
	fill(reflect.ValueOf(&member).Elem())
	meters := metrics.New()
	meters.Streamed("a")
	meters.Lane("a", "a", model.Bulk)
	scrape := httptest.NewRecorder()
	meters.Handler(func() metrics.Member { return member }, slog.Default()).ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if scrape.Code != http.StatusOK {
		t.Fatalf("/metrics gave %d %s", scrape.Code, scrape.Body)
	}
	label := regexp.MustCompile(`(\w+)="`)
	for _, series := range regexp.MustCompile(`(?m)^(waldex_\w+)(.*)`).FindAllStringSubmatch(scrape.Body.String(), -1) {
		names = append(names, series[1])
		for _, found := range label.FindAllStringSubmatch(series[2], -1) {
			names = append(names, series[1]+"{"+found[1]+"}")
		}
	}
	return prefixed("metric ", names)
}

// fill gives a status one of everything, so that no gauge is left out. All names are alike, so the member leads.
func fill(v reflect.Value) {
	switch kind := v.Kind(); {
	case !v.CanSet():
	case kind == reflect.String:
		v.SetString("a")
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case kind == reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i))
		}
	}
}

func webhookFields(t *testing.T) (names []string) {
	var mutex sync.Mutex
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mutex.Lock()
		defer mutex.Unlock()
		var body map[string]any
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
			t.Error(err)
		}
		names = append(names, valuePaths("", body)...)
		if event, has := body["event"].(string); has {
			names = append(names, ".event = "+event)
		}
		for header := range r.Header {
			if strings.HasPrefix(header, "Webhook-") {
				names = append(names, "header "+header)
			}
		}
	}))
	defer receiver.Close()
	target, err := webhook.New("feed", receiver.URL, "whsec_"+strings.Repeat("c2VjcmV0", 4))
	testenv.Must(t, err)
	generation := sink.Generation{Alias: "a", Number: 1, Plan: &plan.Index{}}
	_, err = target.Create(t.Context(), generation)
	testenv.Must(t, err)
	batch := target.NewBatch(t.Context(), generation, model.Bulk, 1)
	testenv.Must(t, batch.Add(model.Document{Action: model.Write, ID: "1", Body: []byte("{}")}))
	_, err = batch.Flush()
	testenv.Must(t, err)
	testenv.Must(t, target.Finish(t.Context(), generation))
	mutex.Lock()
	defer mutex.Unlock()
	return prefixed("webhook ", names)
}

func valuePaths(path string, value any) (paths []string) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			paths = append(append(paths, path+"."+key), valuePaths(path+"."+key, inner)...)
		}
	case []any:
		for _, item := range value {
			paths = append(paths, valuePaths(path+"[]", item)...)
		}
	}
	return paths
}
