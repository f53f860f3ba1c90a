package testenv

import "crypto/sha256"

// A Fingerprint stands for a set of documents of any size. Two are == if their documents, added in any order, are
// equal by the rules of [OpenSearch.Compare].
type Fingerprint struct {
	Documents int
	sum       [sha256.Size]byte
}

// Add counts one more document.
func (f *Fingerprint) Add(id string, source []byte) error {
	digest, err := digestDocument(source)
	for i, b := range sha256.Sum256(append(digest[:], id...)) {
		f.sum[i] += b
	}
	f.Documents++
	return err
}
