package model

import "bytes"

// A stand-in is how text holds a code that the database's encoding has no character for:
// U+FFFD, and then the halves of each of its bytes as noncharacters from U+FDD0 on. So texts
// that differ in Postgres stay different as keys, and can be sent back. Documents show only the U+FFFD.
var standInStart = []byte("\uFFFD\xEF\xB7")

// firstHalf is the last byte of U+FDD0.
const firstHalf = 0x90

// AppendStandIn adds the stand-in for a code.
func AppendStandIn(text, code []byte) []byte {
	text = append(text, "\uFFFD"...)
	for _, b := range code {
		text = append(text, 0xEF, 0xB7, firstHalf+b>>4, 0xEF, 0xB7, firstHalf+b&15)
	}
	return text
}

// CutStandIn gives the code whose stand-in starts text, or nil.
func CutStandIn(text []byte) (code, rest []byte) {
	rest, found := bytes.CutPrefix(text, []byte("\uFFFD"))
	isHalf := func(char []byte) bool { return char[0] == 0xEF && char[1] == 0xB7 && char[2]-firstHalf < 16 }
	for found && len(rest) >= 6 && isHalf(rest) && isHalf(rest[3:]) {
		code, rest = append(code, (rest[2]-firstHalf)<<4|(rest[5]-firstHalf)), rest[6:]
	}
	return code, rest
}

// ShowStandIns leaves only the U+FFFD of each stand-in in a document. It does not change its argument.
func ShowStandIns(document []byte) []byte {
	at := bytes.Index(document, standInStart)
	if at < 0 {
		return document
	}
	shown := make([]byte, 0, len(document))
	for ; at >= 0; at = bytes.Index(document, standInStart) {
		shown = append(append(shown, document[:at]...), "\uFFFD"...)
		_, document = CutStandIn(document[at:])
	}
	return append(shown, document...)
}
