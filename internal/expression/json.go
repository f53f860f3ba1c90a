package expression

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"

	"github.com/cockroachdb/apd/v3"
)

func (m *machine) appendJSON(out []byte, value any) []byte {
	m.measure(value, 0)
	switch value := value.(type) {
	case nil:
		return append(out, "null"...)
	case bool:
		return strconv.AppendBool(out, value)
	case int:
		return strconv.AppendInt(out, int64(value), 10)
	case decimal:
		return value.Append(out, 'f')
	}
	buffer := bytes.NewBuffer(out)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		m.fail("%v", err)
	}
	return buffer.Bytes()[:buffer.Len()-len("\n")]
}

// measure pays for a value's JSON before it is made, since a value that holds
// another many times is small in memory and large in print.
func (m *machine) measure(value any, depth int) {
	depth = m.descend(depth)
	m.allocate(1, 8)
	switch value := value.(type) {
	case float64, float32:
		m.finite(m.float(value))
	case decimal:
		m.weigh(value)
	case *typed:
		m.allocate(1, len(value.text))
	case string:
		m.allocate(1, len(value))
	case []any:
		for _, element := range value {
			m.measure(element, depth)
		}
	case map[string]any:
		for _, key := range m.sortedKeys(value) {
			m.allocate(1, len(key))
			m.measure(value[key], depth)
		}
	}
}

func (m *machine) toJSON(value any) string {
	text := m.appendJSON(nil, value)
	m.allocate(1, len(text))
	return string(text)
}

// text is a string as it stands, a number as Postgres spells it, and any other value as JSON.
func (m *machine) text(value any) string {
	if text, is := plain(value).(string); is {
		return text
	}
	if kindOf(value) == FloatKind {
		switch number := m.float(value); {
		case math.IsNaN(number):
			return "NaN"
		case math.IsInf(number, 1):
			return "Infinity"
		case math.IsInf(number, -1):
			return "-Infinity"
		}
	}
	return m.toJSON(value)
}

func (m *machine) fromJSON(text string) any {
	m.allocate(len(text), elementBytes)
	var compact bytes.Buffer
	if json.Compact(&compact, []byte(text)) != nil {
		m.fail("%.40q is not JSON", text)
	}
	r := reader{rest: compact.String(), weigh: m.weigh}
	return r.value(Any)
}

func (m *machine) toInt(value any) int {
	switch value := plain(value).(type) {
	case string:
		n, err := strconv.Atoi(value)
		if err != nil {
			m.fail("%.40q is not a 64-bit integer", value)
		}
		return n
	case decimal:
		n, err := strconv.Atoi(m.whole(value, apd.RoundDown).Text('f'))
		if err != nil {
			m.overflow()
		}
		return n
	case float64, float32:
		number := m.finite(m.float(value))
		if number < math.MinInt64 || number >= math.MaxInt64 {
			m.overflow()
		}
		return int(number)
	}
	return value.(int)
}

func (m *machine) toFloat(value any) float64 {
	text, is := plain(value).(string)
	if !is {
		return m.finite(m.float(value))
	}
	number, err := strconv.ParseFloat(text, 64)
	if err != nil {
		m.fail("%.40q is not a number", text)
	}
	return m.finite(number)
}
