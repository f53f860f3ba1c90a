package testenv

import "errors"

// Work counts the rows that a node has read from the unnamed source's tables, and the documents that it has built.
func (n *Node) Work() (rows, documents float64, err error) {
	rows, noRows := n.Metric(`waldex_rows_total{source="source",via="load"}`)
	documents, noDocuments := n.Metric("waldex_documents_total")
	return rows, documents, errors.Join(noRows, noDocuments)
}
