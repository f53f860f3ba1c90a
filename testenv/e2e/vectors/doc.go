// Package vectors tests embeddings from Postgres to a k-NN search, and counts the texts that an embedder is sent.
package vectors
