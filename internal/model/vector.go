package model

import (
	"crypto/sha256"
	"fmt"
)

// VectorKeyBytes is the length of a VectorKey.
const VectorKeyBytes = 16

// VectorKey names the vector of one text under one model. The store's keys hold it.
type VectorKey [VectorKeyBytes]byte

// VectorSpace is what decides a text's vector.
type VectorSpace struct {
	Model      string `json:"model"`
	Dimensions int    `json:"dimensions"`
}

// Key is the same for equal texts, whichever document, index or embedder they are for.
func (s VectorSpace) Key(text string) VectorKey {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d:%s%d:%s", len(s.Model), s.Model, s.Dimensions, text))
	return VectorKey(sum[:])
}

// Vector is an embedder's answer for one text. The zero value is no answer yet.
type Vector struct {
	// Values are float32s, little-endian.
	Values []byte
	// Refusal is why there are none. It may quote the text.
	Refusal string
}

// Answered reports whether the text needs no further call.
func (v Vector) Answered() bool { return v.Values != nil || v.Refusal != "" }

// MaxTextBytes is the longest text that is sent, and the most in one call. OpenAI takes
// 300,000 tokens in a call, and no token is shorter than a byte.
const MaxTextBytes = 256 << 10
