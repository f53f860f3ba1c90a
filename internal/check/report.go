package check

import (
	"errors"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// Outcome is how one subject fared.
type Outcome string

// The outcomes. A subject with warnings alone has passed.
const (
	Passed  Outcome = "ok"
	Failed  Outcome = "failed"
	Skipped Outcome = "skipped"
)

// codeConfig marks a failure that an edit of the file fixes.
const codeConfig = "config"

// Report is what `waldex check --json` prints. Its lists are never null.
type Report struct {
	OK       bool            `json:"ok"`
	Checks   []Check         `json:"checks"`
	Failures []model.Problem `json:"failures"`
	Warnings []model.Problem `json:"warnings"`
}

// Check is one subject, such as "index products". It is skipped when a failure
// elsewhere leaves nothing to test it with.
type Check struct {
	Subject string  `json:"subject"`
	Outcome Outcome `json:"outcome"`
}

// WrongConfig reports whether one of the failures is a mistake in the file.
func (r *Report) WrongConfig() bool {
	return slices.ContainsFunc(r.Failures, func(p model.Problem) bool { return p.Code == codeConfig })
}

// judge records a subject, which has failed if any of the errors is not nil.
func (r *Report) judge(subject string, errs ...error) {
	outcome := Passed
	if err := errors.Join(errs...); err != nil {
		outcome, r.OK = Failed, false
		r.addFailures(err)
	}
	r.Checks = append(r.Checks, Check{subject, outcome})
}

func (r *Report) skip(subject string) { r.Checks = append(r.Checks, Check{subject, Skipped}) }

func (r *Report) warn(problem model.Problem) { r.Warnings = append(r.Warnings, problem) }

// addFailures lists each cause once, however many tables or indexes it affects.
func (r *Report) addFailures(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			r.addFailures(err)
		}
		return
	}
	if failure := asProblem(err); !slices.Contains(r.Failures, failure) {
		r.Failures = append(r.Failures, failure)
	}
}

func asProblem(err error) model.Problem {
	if _, ok := errors.AsType[*plan.Error](err); ok {
		return model.Problem{Code: codeConfig, Message: err.Error()}
	}
	if problem, ok := errors.AsType[*model.Problem](err); ok {
		return *problem
	}
	return model.Problem{
		Code:    "postgres_unreachable",
		Message: err.Error(),
		Fix:     "Check that Postgres runs, and that the source's url reaches it from this machine.",
	}
}
