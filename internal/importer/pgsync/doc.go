// Package pgsync turns a PGSync schema.json into a draft config. It follows what
// PGSync 7.3 does with each key, and notes whatever it cannot reproduce. It
// fails closed: what might show more than PGSync did is left out or commented out.
package pgsync
