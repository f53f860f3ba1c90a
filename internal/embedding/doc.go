// Package embedding is a client of OpenAI's embeddings API, which many servers speak.
//
// Its invariants: every vector that it gives is of its own text, has the length that was
// asked for, and has only finite numbers. A text is refused only on evidence that the
// server takes others. Errors hold no text, key or address, so they may be logged.
package embedding
