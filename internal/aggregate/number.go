package aggregate

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// decimal is digits × 10^-scale, and never changes. The zero value is 0.
// apd stops short of numeric's range, and rounds by digits and not by scale.
type decimal struct {
	digits *big.Int
	scale  int64
}

func power(base, exponent int64) *big.Int {
	return new(big.Int).Exp(big.NewInt(base), big.NewInt(exponent), nil)
}

// withScale cuts off what does not fit.
func (d decimal) withScale(scale int64) decimal {
	switch {
	case d.digits == nil:
		return decimal{new(big.Int), scale}
	case scale > d.scale:
		return decimal{new(big.Int).Mul(d.digits, power(10, scale-d.scale)), scale}
	case scale < d.scale:
		return decimal{new(big.Int).Quo(d.digits, power(10, d.scale-scale)), scale}
	}
	return d
}

func (d decimal) plus(other decimal, sign int64) decimal {
	if other.digits == nil {
		return d
	}
	scale, sum := max(d.scale, other.scale), big.NewInt(sign)
	sum.Mul(sum, other.withScale(scale).digits)
	return decimal{sum.Add(sum, d.withScale(scale).digits), scale}
}

// over divides as numeric does: to at least 16 significant digits, rounding halves away from zero.
func (d decimal) over(count int64) decimal {
	const significant, groupDigits, mostScale = 16, 4, 1000
	divisor := decimal{digits: big.NewInt(count)}
	weight, first := d.firstGroup()
	divisorWeight, divisorFirst := divisor.firstGroup()
	if weight -= divisorWeight; first <= divisorFirst {
		weight--
	}
	scale := min(max(significant-groupDigits*weight, d.scale), mostScale)
	tenths := new(big.Int).Quo(d.withScale(scale+1).digits, divisor.digits)
	tenths.Add(tenths, big.NewInt(5*int64(tenths.Sign())))
	return decimal{tenths, scale + 1}.withScale(scale)
}

// firstGroup gives the place and the value of the first digit in base 10,000, which is numeric's.
func (d decimal) firstGroup() (weight, value int64) {
	if d.digits.Sign() == 0 {
		return 0, 0
	}
	digits := new(big.Int).Abs(d.digits).String()
	exponent := int64(len(digits)) - 1 - d.scale
	value, _ = strconv.ParseInt((digits + "000")[:1+exponent&3], 10, 64) // They are up to four digits.
	return exponent >> 2, value
}

func (d decimal) text() model.Value {
	digits, scale := new(big.Int).Abs(d.digits).String(), int(d.scale)
	if scale > 0 {
		digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
		digits = digits[:len(digits)-scale] + "." + digits[len(digits)-scale:]
	}
	if d.digits.Sign() < 0 {
		digits = "-" + digits
	}
	return model.Value(digits)
}

// addend tallies one number of a sum or an average.
func addend(text string, of *plan.Aggregate) (Tally, error) {
	t, valid := Tally{Count: 1}, true
	switch {
	case text == "NaN":
		t.NaN = 1
	case text == "Infinity":
		t.Infinity = 1
	case text == "-Infinity":
		t.MinusInfinity = 1
	case of.Arithmetic != plan.Exact:
		t.sum, valid = parseFloat(text, floatBits(of))
	default:
		if t.sum, valid = parseDecimal(text); t.sum.scale > 0 {
			t.scales = []scaleCount{{t.sum.scale, 1}}
		}
	}
	if !valid {
		return Tally{}, fmt.Errorf("%.40q is not a number", text)
	}
	return t, nil
}

func floatBits(of *plan.Aggregate) int {
	if of.Arithmetic == plan.Real {
		return 32
	}
	return 64
}

// parseDecimal reads what Postgres prints for an integer or a numeric, which has no exponent.
func parseDecimal(text string) (decimal, bool) {
	whole, fraction, _ := strings.Cut(text, ".")
	digits, valid := new(big.Int).SetString(whole+fraction, 10)
	return decimal{digits, int64(len(fraction))}, valid
}

// parseFloat gives the float's own value, of which its text is only the shortest name.
func parseFloat(text string, bits int) (decimal, bool) {
	number, err := strconv.ParseFloat(text, bits)
	exact := new(big.Rat).SetFloat64(number)
	if err != nil || exact == nil {
		return decimal{}, false
	}
	// The denominator is 2^n, and 1/2^n is 5^n/10^n.
	scale := int64(exact.Denom().TrailingZeroBits())
	return decimal{new(big.Int).Mul(exact.Num(), power(5, scale)), scale}, true
}

// rounded gives a sum or an average of floats. Postgres averages reals as doubles.
func (a *Aggregator) rounded(t *Tally) (model.Value, error) {
	exact, bits := new(big.Rat).SetFrac(t.sum.withScale(t.sum.scale).digits, power(10, t.sum.scale)), 64
	number, _ := exact.Float64()
	if a.Function == plan.Avg {
		number /= float64(t.Count)
	} else if a.Arithmetic == plan.Real {
		single, _ := exact.Float32()
		number, bits = float64(single), 32
	}
	if math.IsInf(number, 0) {
		return nil, &Flaw{Reason: "the sum is too large for its type, as it is in SQL"}
	}
	return strconv.AppendFloat(nil, number, 'f', -1, bits), nil
}
