// Package verifier runs the comparisons of an index with Postgres that package verify
// makes: those that an operator asks for (request.go), those that a definition schedules
// (routine.go), and the default schedule, which repairs within a budget (healing.go).
package verifier
