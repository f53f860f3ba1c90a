package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"waldex/internal/model"
)

// screen draws a status.
type screen struct {
	w      io.Writer
	colour bool
	// rates is nil unless there is an earlier status to compare with.
	rates *rates
}

func wantsColour() bool {
	return isTerminal(os.Stdout) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// style is the parameters of a terminal's escape sequence.
type style string

const bold style = "1"

var healths = map[model.Health]struct {
	style   style
	meaning string
}{
	model.Healthy:  {"1;32", ""},
	model.Degraded: {"1;33", " (changes flow, but something needs a look)"},
	model.Stalled:  {"1;31", " (some changes do not flow)"},
}

func (s screen) styled(style style, text string) string {
	if !s.colour {
		return printable(text)
	}
	return "\x1b[" + string(style) + "m" + printable(text) + "\x1b[0m"
}

func (s screen) print(status model.Status) {
	health := healths[status.Health]
	fmt.Fprintf(s.w, "Health: %s%s\n", s.styled(health.style, string(status.Health)), health.meaning)
	for _, problem := range status.Problems {
		fmt.Fprint(s.w, "\n", s.styled(bold, problem.Code), "\n", wrapped("  ", problem.Message), wrapped("  ", "Fix: "+problem.Fix))
	}
	s.section(memberHeader, memberRows(status.Members))

	var sources, verified, jobs [][]string
	for _, x := range status.Sources {
		row := []string{x.Name, x.Slot, x.StoredLSN.String(), formatBytes(float64(x.RetainedBytes)), formatSeconds(x.LagSeconds)}
		if s.rates != nil {
			row = append(row, s.rates.ofSource(x))
		}
		sources = append(sources, row)
	}
	s.section([]string{"SOURCE", "SLOT", "STORED LSN", "WAL HELD", "LAG", "WAL/S"}, sources)
	s.indexes(status.Indexes)
	for _, x := range status.Indexes {
		if v := x.Verification; v != nil {
			ago := formatSeconds(time.Since(v.Last.Time).Round(time.Second).Seconds()) + " ago"
			verified = append(verified, []string{x.Name, ago, formatCount(v.Last.Checked), formatCount(v.Last.Drift()), formatCount(v.Last.Repaired)})
		}
	}
	s.section([]string{"VERIFIED", "WHEN", "CHECKED", "WRONG", "REPAIRED"}, verified)
	for _, job := range status.Jobs {
		jobs = append(jobs, []string{job.Kind, job.Subject, jobProgress{Job: job, rate: job.PerSecond}.figures()})
	}
	s.section([]string{"JOB", "SUBJECT", "DONE"}, jobs)
}

// section leaves out the headers that the rows have no cells for.
func (s screen) section(header []string, rows [][]string) {
	if len(rows) > 0 {
		fmt.Fprintln(s.w)
		printTable(s.w, header[:len(rows[0])], rows)
	}
}

// indexes has a row for each generation.
func (s screen) indexes(indexes []model.IndexStatus) {
	header := []string{"INDEX", "STATE", "GENERATION", "PENDING", "REJECTED", "LAG"}
	embeds := slices.ContainsFunc(indexes, func(x model.IndexStatus) bool { return x.VectorsPending != nil })
	if embeds {
		header = append(header, "VECTORS")
	}
	var rows [][]string
	for _, x := range indexes {
		generations := slices.Clone(x.Generations)
		if len(generations) == 0 {
			generations = append(generations, model.GenerationStatus{Name: "-", Target: model.DefaultTarget, State: x.State})
		}
		targets := targetsOf(generations, func(g model.GenerationStatus) string { return g.Target })
		for _, g := range generations {
			name, state := g.Name+model.OnTarget(g.Target, targets), string(g.State)
			if g.Tenants > 0 {
				state += ", " + plural(int64(g.Tenants), "tenant")
			}
			if t := x.Tenants; t != nil && g.Role == "main" {
				state += fmt.Sprintf(" (tenants: %d live, %d building, %d halted)", t.Live, t.Building, t.Halted)
			}
			row := []string{x.Name, state, name, formatCount(g.Pending), formatCount(g.Rejected), formatSeconds(g.LagSeconds)}
			if g.VectorsPending != nil {
				row = append(row, formatCount(*g.VectorsPending))
			} else if embeds {
				row = append(row, "-")
			}
			if s.rates != nil {
				row = append(row, s.rates.ofGeneration(g))
			}
			rows = append(rows, row)
		}
	}
	s.section(append(header, "DOCS/S"), rows)
}

var memberHeader = []string{"MEMBER", "ADDRESS", "ROLE", "REACHABLE", "VERSION", "DISK FREE"}

func memberRows(members []model.MemberStatus) [][]string {
	var rows [][]string
	for _, m := range members {
		row := []string{m.Name, "-", m.Role, "no", "-", "-"}
		if m.Address != "" {
			row[1] = m.Address
		}
		if m.Reachable {
			row[3], row[4], row[5] = "yes", m.Version, formatBytes(float64(m.DiskFreeBytes))
		}
		rows = append(rows, row)
	}
	return rows
}
