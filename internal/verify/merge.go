package verify

import "slices"

// Merge sums up the results of an index's tenants.
func Merge(results []Result) Result {
	t := tally{fields: map[string]*FieldSummary{}, groups: map[string]*Group{}}
	sum, examples := &t.result, map[Verdict]int{}
	for _, r := range results {
		sum.Checked, sum.Repaired = sum.Checked+r.Checked, sum.Repaired+r.Repaired
		sum.Missing, sum.Stale, sum.Extra = sum.Missing+r.Missing, sum.Stale+r.Stale, sum.Extra+r.Extra
		sum.Rejected, sum.Unchecked = sum.Rejected+r.Rejected, sum.Unchecked+r.Unchecked
		sum.Ignored, sum.Reloaded = union(sum.Ignored, r.Ignored), union(sum.Reloaded, r.Reloaded)
		if sum.StillWrong == nil {
			sum.StillWrong = r.StillWrong
		}
		for _, example := range r.Examples {
			if examples[example.Kind]++; examples[example.Kind] <= examplesOfEachKind {
				sum.Examples = append(sum.Examples, example)
			}
		}
		for _, field := range r.Fields {
			if have := t.fields[field.Field]; have != nil {
				have.Differs, have.Missing, have.Extra = have.Differs+field.Differs, have.Missing+field.Missing, have.Extra+field.Extra
			} else if len(t.fields) < mostFields {
				t.fields[field.Field] = &field
			}
		}
		for _, group := range r.Groups {
			have := t.group(group.Value)
			have.Postgres, have.Index, have.Wrong = have.Postgres+group.Postgres, have.Index+group.Index, have.Wrong+group.Wrong
		}
	}
	merged := t.finish()
	for _, r := range results {
		merged.GroupsLeftOut += r.GroupsLeftOut
	}
	return merged
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
