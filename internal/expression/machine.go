package expression

import (
	"maps"
	"math"
	"slices"

	"github.com/expr-lang/expr/file"
)

// The budgets of one evaluation.
const (
	maxSteps = 20_000_000
	maxBytes = 64 << 20
	maxDepth = 1000

	bytesPerStep = 16
	elementBytes = 24
	fieldBytes   = 64
	objectBytes  = 256
)

// Integers are Go's int, so waldex does not build where that has 32 bits.
const _ int = math.MaxInt64

// machine is the state of one evaluation.
type machine struct {
	inputs       Inputs
	variables    []any
	steps, bytes int
	// at is the operator or function at work, for errors.
	at file.Location
}

func (m *machine) fail(format string, args ...any) { fail(m.at, format, args...) }

func (m *machine) spend(steps int) {
	if m.steps -= steps; m.steps < 0 {
		m.fail("it takes more than %d steps; shorten the lists with where or limit, or avoid a loop within a loop", maxSteps)
	}
}

// allocate is called before making count things of the given size.
func (m *machine) allocate(count, size int) {
	if size > 0 && count > m.bytes/size {
		m.fail("it builds more than %d MiB of values; shorten the lists with where or limit", maxBytes>>20)
	}
	m.bytes -= count * size
}

func (m *machine) list(capacity int) []any {
	m.allocate(1, elementBytes)
	m.allocate(capacity, elementBytes)
	return make([]any, 0, capacity)
}

func (m *machine) object(capacity int) map[string]any {
	m.allocate(1, objectBytes+capacity*fieldBytes)
	return make(map[string]any, capacity)
}

// read pays for one pass over a string, or over the top level of a list or an object.
func (m *machine) read(value any) {
	switch value := value.(type) {
	case string:
		m.spend(len(value) / bytesPerStep)
	case *typed:
		m.spend(len(value.text) / bytesPerStep)
	case []any:
		m.spend(len(value))
	case map[string]any:
		m.spend(len(value))
	}
}

// expect gives the value if it is nil or of the wanted kinds.
func (*machine) expect(at file.Location, what string, value any, want kinds) any {
	if kind := kindOf(value); kind != nilKind && !want.has(kind) {
		fail(at, "%s needs %v, not %v", what, want, kind)
	}
	return value
}

func (m *machine) descend(depth int) int {
	if m.spend(1); depth >= maxDepth {
		m.fail("a value is nested more than %d deep", maxDepth)
	}
	return depth + 1
}

func (m *machine) sortedKeys(object map[string]any) []string {
	m.spend(4 * len(object))
	keys := slices.Sorted(maps.Keys(object))
	for _, key := range keys {
		m.spend(len(key) / bytesPerStep)
	}
	return keys
}

// float gives the float that is nearest to a number.
func (m *machine) float(number any) float64 {
	switch number := number.(type) {
	case int:
		return float64(number)
	case float32:
		return float64(number)
	case decimal:
		m.weigh(number)
		return number.float()
	}
	return number.(float64)
}

func (m *machine) finite(number float64) float64 {
	if math.IsNaN(number) || math.IsInf(number, 0) {
		m.fail("the result is %v, which is not a finite number", number)
	}
	return number
}
