package expression

import (
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"
)

// The most digits that numeric has before and after its point.
const (
	maxWholeDigits    = 131072
	maxFractionDigits = 16383
)

// decimal is a finite numeric. Its exponent is not above 0, and it is no negative zero.
// numeric's NaN and infinities are floats.
type decimal struct{ *apd.Decimal }

// MarshalJSON keeps trailing zeros, as Postgres does.
func (d decimal) MarshalJSON() ([]byte, error) { return d.Append(nil, 'f'), nil }

func newDecimal(d *apd.Decimal) decimal {
	d.Negative = d.Negative && d.Coeff.Sign() != 0
	return decimal{d}
}

// parseDecimal reports false for what is no number, or none that numeric holds.
func parseDecimal(text string) (decimal, bool) {
	if d, short := parseShortDecimal(text); short {
		return d, true
	}
	// apd's own parser stops short of numeric's range.
	mantissa, power, scientific := strings.Cut(strings.ToLower(text), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	exponent, err := strconv.ParseInt(power, 10, 32)
	if scientific && err != nil {
		return decimal{}, false
	}
	whole, negative := strings.CutPrefix(whole, "-")
	scale := int64(len(fraction)) - exponent
	if scale > maxFractionDigits || int64(len(whole))+exponent > maxWholeDigits || strings.Trim(whole+fraction, "0123456789") != "" {
		return decimal{}, false
	}
	d := &apd.Decimal{Negative: negative, Exponent: -int32(max(scale, 0))}
	_, valid := d.Coeff.SetString(whole+fraction+strings.Repeat("0", int(max(-scale, 0))), 10)
	return newDecimal(d), valid
}

// parseShortDecimal reads the usual numeric, whose digits fit an int64.
func parseShortDecimal(text string) (decimal, bool) {
	digits, negative := strings.CutPrefix(text, "-")
	if digits == "" || len(digits) > 18 {
		return decimal{}, false
	}
	var coefficient int64
	exponent := 0
	for i := range len(digits) {
		switch digit := digits[i] - '0'; {
		case digit <= 9:
			coefficient = 10*coefficient + int64(digit)
		case digits[i] == '.' && exponent == 0 && i+1 < len(digits):
			exponent = i + 1 - len(digits)
		default:
			return decimal{}, false
		}
	}
	if negative {
		coefficient = -coefficient
	}
	return decimal{apd.New(coefficient, int32(exponent))}, true
}

// toDecimal takes an int or a decimal.
func toDecimal(number any) decimal {
	if n, is := number.(int); is {
		return decimal{apd.New(int64(n), 0)}
	}
	return number.(decimal)
}

// digits is about how many the number has in print.
func (d decimal) digits() int { return max(d.Coeff.BitLen()/3, -int(d.Exponent)) + 1 }

// small gives the coefficient, with its sign, if that times 10^shift is exact as a float.
func (d decimal) small(shift int32) (float64, bool) {
	if d.Coeff.BitLen() > 53 || shift > 15 {
		return 0, false
	}
	scaled := float64(d.Coeff.Int64()) * math.Pow10(int(shift))
	return math.Copysign(scaled, float64(d.Sign())), scaled < 1<<53
}

// float gives the nearest float.
func (d decimal) float() float64 {
	if coefficient, exact := d.small(0); exact && d.Exponent >= -22 {
		return coefficient / math.Pow10(int(-d.Exponent))
	}
	nearest, _ := d.Float64() // Out of range, it is infinite.
	return nearest
}

// over gives the float that is nearest to the exact quotient.
func (d decimal) over(divisor decimal) float64 {
	exponent := min(d.Exponent, divisor.Exponent)
	x, xExact := d.small(d.Exponent - exponent)
	y, yExact := divisor.small(divisor.Exponent - exponent)
	if xExact && yExact {
		return x / y
	}
	nearest, _ := new(big.Rat).Quo(d.fraction(), divisor.fraction()).Float64()
	return nearest
}

func (d decimal) fraction() *big.Rat {
	numerator := d.Coeff.MathBigInt()
	if d.Negative {
		numerator.Neg(numerator)
	}
	return new(big.Rat).SetFrac(numerator, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(-d.Exponent)), nil))
}

// weigh pays for work on a number, which grows with the square of its digits.
func (m *machine) weigh(d decimal) {
	if size := d.digits() / bytesPerStep; size > 1 {
		m.spend(size + size*size/64)
		m.allocate(size, bytesPerStep)
	}
}

// decimals adds, subtracts or multiplies, and rounds nothing.
func (m *machine) decimals(op string, a, b decimal) decimal {
	m.weigh(a)
	m.weigh(b)
	operate := (*apd.Context).Mul
	switch op {
	case "+":
		operate = (*apd.Context).Add
	case "-":
		operate = (*apd.Context).Sub
	}
	result := new(apd.Decimal)
	if _, err := operate(&apd.BaseContext, result, a.Decimal, b.Decimal); err != nil || result.Exponent < -maxFractionDigits {
		m.fail("the result has more than %d digits, or more than %d after the point", apd.MaxExponent, maxFractionDigits)
	}
	return newDecimal(result)
}

// whole rounds to a number with no fraction.
func (m *machine) whole(d decimal, rounding apd.Rounder) decimal {
	m.weigh(d)
	var result, fraction apd.Decimal
	d.Modf(&result, &fraction)
	half := fraction.Abs(&fraction).Cmp(apd.New(5, -1))
	if !fraction.IsZero() && rounding.ShouldAddOne(&result.Coeff, d.Negative, half) {
		result.Coeff.Add(&result.Coeff, apd.NewBigInt(1))
	}
	return newDecimal(&result)
}

// toNumeric casts as Postgres does, which keeps 15 digits of a double and 6 of a real.
func (m *machine) toNumeric(number any) decimal {
	if kindOf(number) != FloatKind {
		return toDecimal(number)
	}
	digits := 15
	if _, isReal := number.(float32); isReal {
		digits = 6
	}
	d, _ := parseDecimal(strconv.FormatFloat(m.finite(m.float(number)), 'g', digits, 64)) // Every finite float fits.
	return d
}

// round keeps so many digits after the point, or clears as many before it if places is negative.
func (m *machine) round(d decimal, places int) decimal {
	if places > maxFractionDigits || places < -maxFractionDigits {
		m.fail("round() takes up to %d places, not %d", maxFractionDigits, places)
	}
	shifted := func(d decimal, by int32) decimal {
		result := new(apd.Decimal).Set(d.Decimal)
		if result.Exponent += by; result.Exponent > 0 {
			power := new(apd.BigInt).Exp(apd.NewBigInt(10), apd.NewBigInt(int64(result.Exponent)), nil)
			result.Coeff.Mul(&result.Coeff, power)
			result.Exponent = 0
		}
		return decimal{result}
	}
	return shifted(m.whole(shifted(d, int32(places)), apd.RoundHalfUp), -int32(places))
}

// shortest is the same text for all equal numbers.
func (d decimal) shortest() string {
	text := d.Text('f')
	if d.Exponent < 0 {
		return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}
