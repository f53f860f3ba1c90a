// Package documents tests, with the waldex binary, that each way to describe a
// document stays equal to its SQL, and that the examples run as shipped.
package documents
