package debezium

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"waldex/internal/importer/draft"
	"waldex/internal/plan"
)

const blanks = " \t\f"

var (
	lineEnd  = regexp.MustCompile(`\r\n|\r|\n`)
	property = regexp.MustCompile(`^((?:\\.|[^\\=: \t\f])*)[ \t\f]*[=:]?[ \t\f]*(.*)$`)
	escape   = regexp.MustCompile(`(?:\\u[0-9a-fA-F]{4})+|\\.`)
)

// readProperties follows java.util.Properties, but tries UTF-8 before Latin-1.
func readProperties(file draft.File) ([]*setting, error) {
	data := file.Data
	if !utf8.Valid(data) {
		data, _ = charmap.ISO8859_1.NewDecoder().Bytes(data) // every byte is a character
	}
	var settings []*setting
	lines := lineEnd.Split(string(data), -1)
	for i := 0; i < len(lines); i++ {
		number, line := i+1, strings.TrimLeft(lines[i], blanks)
		if line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		for (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 {
			line = line[:len(line)-1]
			if i++; i < len(lines) {
				line += strings.TrimLeft(lines[i], blanks)
			}
		}
		parts := property.FindStringSubmatch(line)
		key, keyOK := unescape(parts[1])
		value, valueOK := unescape(parts[2])
		if !keyOK || !valueOK {
			return nil, &plan.Error{At: plan.Position{File: file.Name, Line: number}, Message: `\u needs four hexadecimal digits; write a backslash as \\`}
		}
		settings = append(settings, &setting{key: key, value: value, line: number})
	}
	return settings, nil
}

func unescape(text string) (_ string, ok bool) {
	ok = true
	text = escape.ReplaceAllStringFunc(text, func(found string) string {
		if i := strings.Index("tnrf", found[1:]); i >= 0 {
			return "\t\n\r\f"[i : i+1]
		}
		if found[1] != 'u' {
			return found[1:]
		}
		var units []uint16
		for digits := range strings.SplitSeq(found[2:], `\u`) {
			unit, err := strconv.ParseUint(digits, 16, 16)
			units, ok = append(units, uint16(unit)), ok && err == nil
		}
		return string(utf16.Decode(units))
	})
	return text, ok
}
