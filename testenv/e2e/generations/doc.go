// Package generations tests the commands that change a live index, while the
// database is written and a reader searches.
package generations
