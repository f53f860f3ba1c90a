package verify

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"waldex/internal/model"
)

// What a Result lists is bounded; its counts are not.
const (
	examplesOfEachKind   = 5
	differencesOfExample = 10
	mostFields           = 1000
	mostGroups           = 100_000
	listedGroups         = 1000
)

// Verdict is what a look at one document came to.
type Verdict string

const (
	// Missing, Stale and Extra are drift.
	Missing Verdict = "missing"
	Stale   Verdict = "stale"
	Extra   Verdict = "extra"
	// Equal is also the verdict on a document that is rightly absent.
	Equal Verdict = "equal"
	// Rejected is a document that waldex knows it could not build or write.
	Rejected Verdict = "rejected"
	// Unchecked is one of which Postgres cannot say what it should be.
	Unchecked Verdict = "unchecked"
	// Pending is one whose last change is still on its way. Only Explain gives it.
	Pending Verdict = "pending"
)

func (v Verdict) drift() bool { return v == Missing || v == Stale || v == Extra }

// Result is the outcome for one generation.
type Result struct {
	Name       string `json:"name"`
	Generation string `json:"generation"`
	Target     string `json:"target"`
	// Against is the index that stood in for Postgres.
	Against string `json:"against,omitempty"`
	model.VerifyCounts
	Rejected  int64     `json:"rejected"`
	Unchecked int64     `json:"unchecked"`
	Examples  []Finding `json:"examples"`
	// Fields sums up the stale documents, the field that differs most often first.
	Fields []FieldSummary `json:"fields"`
	// Ignored has patterns for the fields that could not be compared.
	Ignored []string `json:"ignored_fields,omitempty"`
	// Groups are for Options.CountBy, those with drift first. GroupsLeftOut counts the rest.
	Groups        []Group `json:"counts,omitempty"`
	GroupsLeftOut int     `json:"counts_left_out,omitempty"`
	// Reloaded names the tables that a repair read again.
	Reloaded []string `json:"reloaded,omitempty"`
	// StillWrong has examples of what differed after that.
	StillWrong []Finding `json:"still_wrong,omitempty"`
}

// Whole reports whether each document that was looked at is now known to be right.
func (r Result) Whole() bool { return r.Drift() == r.Repaired && r.Rejected == 0 && r.Unchecked == 0 }

// allowFor corrects the counts by a full comparison that followed the repair. What
// that found wrong is unrepaired, whether or not this run had found it.
func (r *Result) allowFor(after Result) {
	r.Missing, r.Stale, r.Extra = max(r.Missing, after.Missing), max(r.Stale, after.Stale), max(r.Extra, after.Extra)
	left := after.Drift() + max(0, after.Rejected-r.Rejected) + max(0, after.Unchecked-r.Unchecked)
	r.Repaired = max(0, r.Drift()-left)
	r.Rejected, r.Unchecked, r.StillWrong = after.Rejected, after.Unchecked, after.Examples
}

// Finding is one wrong document.
type Finding struct {
	Kind        Verdict          `json:"kind"`
	ID          model.DocumentID `json:"id"`
	Routing     string           `json:"routing,omitempty"`
	Differences []Difference     `json:"differences,omitempty"`
	// Reason says what is wrong where no field does.
	Reason string `json:"reason,omitempty"`
}

// FieldSummary counts the documents in which a field has another value, is
// missing from the index, or is only there.
type FieldSummary struct {
	Field   string `json:"field"`
	Differs int64  `json:"differs"`
	Missing int64  `json:"missing"`
	Extra   int64  `json:"extra"`
	// Example is the first of them.
	ExampleID model.DocumentID `json:"example_id"`
	Example   Difference       `json:"example"`
}

// Group counts the documents that have one value in a field.
type Group struct {
	// Value is the text of the value, or otherValues.
	Value    string `json:"value"`
	Postgres int64  `json:"postgres"`
	Index    int64  `json:"index"`
	// Wrong counts those that are missing, stale or extra.
	Wrong int64 `json:"wrong"`
}

const otherValues = "(other values)"

// tally gathers a Result from several goroutines.
type tally struct {
	mutex  sync.Mutex
	result Result
	fields map[string]*FieldSummary
	groups map[string]*Group
}

func (t *tally) add(o *observation) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	r := &t.result
	var counter *int64
	if o.Kind != Equal {
		counter = map[Verdict]*int64{Missing: &r.Missing, Stale: &r.Stale, Extra: &r.Extra, Rejected: &r.Rejected, Unchecked: &r.Unchecked}[o.Kind]
		*counter++
	}
	if o.Kind == Rejected || o.Kind == Unchecked {
		return
	}
	if o.expected {
		r.Checked++
	}
	t.countGroups(o)
	if o.Kind.drift() && *counter <= examplesOfEachKind {
		example := o.Finding
		example.Differences = slices.Clone(o.Differences[:min(len(o.Differences), differencesOfExample)])
		r.Examples = append(r.Examples, example)
	}
	if o.Kind == Stale {
		t.countFields(o)
	}
}

func (t *tally) countFields(o *observation) {
	counted := map[string]bool{}
	for _, d := range o.Differences {
		if t.fields[d.name] == nil && len(t.fields) < mostFields {
			t.fields[d.name] = &FieldSummary{Field: d.name, ExampleID: o.ID, Example: d}
		}
		switch summary := t.fields[d.name]; {
		case summary == nil || counted[d.name]:
		case d.Indexed == nil:
			summary.Missing++
		case d.Expected == nil:
			summary.Extra++
		default:
			summary.Differs++
		}
		counted[d.name] = true
	}
}

func (t *tally) countGroups(o *observation) {
	for _, value := range o.expectedIn {
		t.group(value).Postgres++
	}
	for _, value := range o.indexedIn {
		t.group(value).Index++
	}
	if o.Kind.drift() {
		for _, value := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(o.expectedIn, o.indexedIn)))) {
			t.group(value).Wrong++
		}
	}
}

func (t *tally) group(value string) *Group {
	if t.groups[value] == nil && len(t.groups) >= mostGroups {
		value = otherValues
	}
	if t.groups[value] == nil {
		t.groups[value] = &Group{Value: value}
	}
	return t.groups[value]
}

func (t *tally) finish() Result {
	r := t.result
	r.Examples, r.Fields = append([]Finding{}, r.Examples...), []FieldSummary{}
	slices.SortFunc(r.Examples, func(a, b Finding) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.ID, b.ID)) })
	for summary := range maps.Values(t.fields) {
		r.Fields = append(r.Fields, *summary)
	}
	slices.SortFunc(r.Fields, func(a, b FieldSummary) int {
		return cmp.Or(cmp.Compare(b.Differs+b.Missing+b.Extra, a.Differs+a.Missing+a.Extra), cmp.Compare(a.Field, b.Field))
	})
	groups := slices.SortedFunc(maps.Values(t.groups), func(a, b *Group) int {
		return cmp.Or(cmp.Compare(b.Wrong, a.Wrong), cmp.Compare(b.Postgres, a.Postgres), cmp.Compare(a.Value, b.Value))
	})
	for _, group := range groups[:min(len(groups), listedGroups)] {
		r.Groups = append(r.Groups, *group)
	}
	r.GroupsLeftOut = len(groups) - len(r.Groups)
	return r
}
