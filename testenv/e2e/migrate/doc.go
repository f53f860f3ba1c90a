// Package migrate tests the ways into waldex with the real binary: init, the
// imports, and taking an index's name from another pipeline.
package migrate
