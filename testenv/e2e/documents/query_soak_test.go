//go:build soak

package documents

import "testing"

func TestQueryRunsOutOfTime(t *testing.T) {
	t.Parallel()
	s := startJobs(t)
	s.setJob(t, "sleep")
	s.awaitProblem(t, "query_timeout", s.prefix+"fragile")
	s.setJob(t, "awake")
	s.awaitEqual(t, "fragile")
	s.awaitHealthy(t)
}
