package metrics

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"waldex/internal/model"
)

func TestOneBadSeriesHidesNoOther(t *testing.T) {
	job := model.Job{Kind: "load", Subject: "public.a"}
	for name, jobs := range map[string][]model.Job{"twice": {job, job}, "not Unicode": {{Kind: "load", Subject: "caf\xe9"}}} {
		member := Member{Name: "a", Status: model.Status{Leader: "a", Health: model.Stalled, Jobs: jobs}}
		var log strings.Builder
		scrape := httptest.NewRecorder()
		New().Handler(func() Member { return member }, slog.New(slog.NewTextHandler(&log, nil))).
			ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		if scrape.Code != http.StatusOK || !strings.Contains(scrape.Body.String(), `waldex_health{health="stalled"} 1`) {
			t.Errorf("%s: got %d %s", name, scrape.Code, scrape.Body)
		}
		if !strings.Contains(log.String(), "level=WARN") {
			t.Errorf("%s: the log has %q", name, log.String())
		}
	}
}
