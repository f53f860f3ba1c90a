// Package vector puts vectors in the place of a document's texts, and splits long texts
// into chunks. It has no I/O.
//
// Its invariant: a vector is found by the hash of the text that the document has now, so
// no document can get that of an older one.
package vector
