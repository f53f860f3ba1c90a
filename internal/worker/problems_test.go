package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/raftstate"
)

var writing = Task{Subject: "index products", Code: "write_failed", Fix: "Wait.", Health: model.Stalled}

func TestRetryShowsTheLastFailureWhileItLasts(t *testing.T) {
	withFixture(t, func(f fixture) {
		attempts := []struct {
			err   error
			shown string
		}{
			{raftstate.ErrStale, ""},
			{model.ErrNotLeader, ""},
			{errors.New("reset"), "write_failed, index products: reset, blocking: false"},
			{fmt.Errorf("writing: %w", model.Problemf("disk_full", "Free some.", "no room")), "disk_full, index products: no room, blocking: true"},
			{nil, ""},
		}
		shown := func() (text string) {
			for _, r := range f.Problems.List() {
				text += fmt.Sprintf("%s, %s, blocking: %t", r.Code, r.Message, !r.Blocking.IsZero())
			}
			return text
		}
		var got []string
		f.Retry(f.Context(), writing, func(context.Context) error {
			got = append(got, shown())
			return attempts[len(got)-1].err
		})
		for i, text := range append(got[1:], shown()) {
			if text != attempts[i].shown {
				f.Errorf("after %v, status has %q, want %q", attempts[i].err, text, attempts[i].shown)
			}
		}
	})
}

func TestAProblemIsLoggedOnceForEachCause(t *testing.T) {
	var log strings.Builder
	problems := NewProblems(slog.New(slog.NewTextHandler(&log, nil)))
	problems.Fail(writing, time.Now(), errors.New("reset"))
	problems.Fail(writing, time.Now(), errors.New("refused"))
	if found := problems.Diagnosis(writing); found != nil {
		t.Errorf("a failure to get through is diagnosed as %v", found)
	}
	problems.Fail(writing, time.Now(), model.Problemf("disk_full", "Free some.", "no room"))
	if found := problems.Diagnosis(writing); found == nil || found.Code != "disk_full" {
		t.Errorf("a full disk is diagnosed as %v", found)
	}
	problems.Clear(writing)
	problems.Clear(writing)
	if lines := strings.Count(log.String(), "\n"); lines != 3 {
		t.Errorf("two causes and an end were logged as\n%s", log.String())
	}
}

func TestATaskConcernsOnlyWhatWaitsForIt(t *testing.T) {
	withFixture(t, func(f fixture) {
		g := f.generation()
		for task, want := range map[Task]bool{
			{}: true, Task{}.Of(g): true, {Generation: g.ID + 1}: false,
			{Table: g.Plan.Key.Table}: true, {Table: model.TableID{Source: model.DefaultSource, OID: 2}}: false,
			{Source: model.DefaultSource}: true, {Source: "other"}: false,
		} {
			if task.Concerns(g) != want {
				f.Errorf("that %+v concerns the generation should be %t", task, want)
			}
		}
	})
}
