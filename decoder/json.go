package decoder

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// json writes a json or jsonb value in jsonb's form. For json that is more than
// tidiness: OpenSearch refuses a repeated key, and a newline would end the document.
func (e *encoder) json(text []byte) error { return whole(e.jsonValue(text)) }

func skipSpace(text []byte) []byte {
	for len(text) > 0 && (text[0] == ' ' || text[0] == '\n' || text[0] == '\t' || text[0] == '\r') {
		text = text[1:]
	}
	return text
}

// jsonValue writes the value that starts text, and passes the space around it.
func (e *encoder) jsonValue(text []byte) (rest []byte, err error) {
	if text = skipSpace(text); len(text) == 0 {
		return nil, errSyntax
	}
	switch text[0] {
	case '{':
		rest, err = e.jsonObject(text[1:])
	case '[':
		rest, err = e.jsonArray(text[1:])
	case '"':
		mark := len(e.scratch)
		var content []byte
		if content, rest, err = e.cutJSONString(text); err == nil {
			err = e.string(content)
		}
		e.scratch = e.scratch[:mark]
	case 't':
		rest, err = e.jsonWord(text, "true")
	case 'f':
		rest, err = e.jsonWord(text, "false")
	case 'n':
		rest, err = e.jsonWord(text, "null")
	default:
		rest, err = e.number(text)
	}
	return skipSpace(rest), err
}

func (e *encoder) jsonWord(text []byte, word string) ([]byte, error) {
	rest, found := bytes.CutPrefix(text, []byte(word))
	if !found {
		return nil, errSyntax
	}
	e.literal(word)
	return rest, nil
}

// cutSeparator passes what follows an item of a list: a separator or the list's end.
func cutSeparator(text []byte, separator, end byte) (rest []byte, ended bool, err error) {
	if len(text) == 0 || text[0] != separator && text[0] != end {
		return nil, false, errSyntax
	}
	return text[1:], text[0] == end, nil
}

func (e *encoder) jsonArray(text []byte) (rest []byte, err error) {
	if err = e.open('['); err != nil {
		return nil, err
	}
	rest, ended := cutByte(skipSpace(text), ']')
	for !ended {
		if rest, err = e.jsonValue(rest); err != nil {
			return nil, err
		}
		if rest, ended, err = cutSeparator(rest, ',', ']'); err != nil {
			return nil, err
		}
		if !ended {
			e.put(',')
		}
	}
	e.close(']')
	return rest, nil
}

func (e *encoder) jsonObject(text []byte) ([]byte, error) {
	o, err := e.openObject()
	if err != nil {
		return nil, err
	}
	rest, ended := cutByte(skipSpace(text), '}')
	for !ended {
		var key []byte
		if key, rest, err = e.cutJSONString(skipSpace(rest)); err != nil {
			return nil, err
		}
		if err = e.key(o, key); err != nil {
			return nil, err
		}
		value, found := cutByte(skipSpace(rest), ':')
		if !found {
			return nil, errSyntax
		}
		if rest, err = e.jsonValue(value); err != nil {
			return nil, err
		}
		if rest, ended, err = cutSeparator(rest, ',', '}'); err != nil {
			return nil, err
		}
	}
	e.closeObject(o)
	return rest, nil
}

// cutJSONString gives the content of the string that starts text. If it has
// escapes, the content is on top of scratch.
func (e *encoder) cutJSONString(text []byte) (content, rest []byte, err error) {
	rest, found := cutByte(text, '"')
	if !found {
		return nil, nil, errSyntax
	}
	mark := len(e.scratch)
	for {
		n := 0
		for n < len(rest) && escapes[rest[n]] == 0 {
			n++
		}
		if n == len(rest) || rest[n] < ' ' {
			return nil, nil, errSyntax
		}
		if rest[n] == '"' && len(e.scratch) == mark {
			return rest[:n], rest[n+1:], nil
		}
		e.scratch = append(e.scratch, rest[:n]...)
		if rest[n] == '"' {
			return e.scratch[mark:], rest[n+1:], nil
		}
		var char rune
		if char, rest, err = cutEscape(rest[n:]); err != nil {
			return nil, nil, err
		}
		e.scratch = utf8.AppendRune(e.scratch, char)
	}
}

// cutEscape reads the escape whose backslash starts text.
func cutEscape(text []byte) (char rune, rest []byte, err error) {
	if len(text) > 1 {
		if i := strings.IndexByte(`"\/bfnrt`, text[1]); i >= 0 {
			return rune("\"\\/\b\f\n\r\t"[i]), text[2:], nil
		}
	}
	char, rest, found := cutCodeUnit(text)
	if !found {
		return 0, nil, errSyntax
	}
	if utf16.IsSurrogate(char) {
		// json, unlike jsonb, takes half of a pair. That becomes U+FFFD.
		low, afterPair, _ := cutCodeUnit(rest)
		char = utf16.DecodeRune(char, low)
		if char != utf8.RuneError {
			rest = afterPair
		}
	}
	return char, rest, nil
}

// cutCodeUnit reads \uXXXX.
func cutCodeUnit(text []byte) (unit rune, rest []byte, found bool) {
	var pair [2]byte
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0, nil, false
	}
	if _, err := hex.Decode(pair[:], text[2:6]); err != nil {
		return 0, nil, false
	}
	return rune(binary.BigEndian.Uint16(pair[:])), text[6:], true
}

// object is how high the encoder's stacks were when an object was opened.
type object struct{ members, scratch int }

// member is a key, unescaped, and where its "key":value lies in out.
type member struct {
	key        []byte
	start, end int
}

func (e *encoder) openObject() (object, error) {
	return object{members: len(e.members), scratch: len(e.scratch)}, e.open('{')
}

// key starts a member. The key must stay intact until the object is closed.
func (e *encoder) key(o object, key []byte) error {
	if len(e.members) > o.members {
		e.members[len(e.members)-1].end = len(e.out)
		e.put(',')
	}
	e.members = append(e.members, member{key: key, start: len(e.out)})
	err := e.string(key)
	e.put(':')
	return err
}

// compareMembers is jsonb's order: shorter keys first.
func compareMembers(a, b member) int {
	return cmp.Or(cmp.Compare(len(a.key), len(b.key)), bytes.Compare(a.key, b.key))
}

func (e *encoder) closeObject(o object) {
	members := e.members[o.members:]
	for i := 1; i < len(members); i++ {
		if compareMembers(members[i-1], members[i]) >= 0 {
			members[len(members)-1].end = len(e.out)
			e.reorder(members)
			break
		}
	}
	e.members, e.scratch = e.members[:o.members], e.scratch[:o.scratch]
	e.close('}')
}

// reorder writes members again in jsonb's order, with the last of each key.
func (e *encoder) reorder(members []member) {
	start, mark := members[0].start, len(e.scratch)
	slices.SortFunc(members, func(a, b member) int { return cmp.Or(compareMembers(a, b), a.start-b.start) })
	for i, m := range members {
		if i+1 == len(members) || !bytes.Equal(m.key, members[i+1].key) {
			e.scratch = append(append(e.scratch, ','), e.out[m.start:m.end]...)
		}
	}
	e.out = append(e.out[:start], e.scratch[mark+1:]...)
}
