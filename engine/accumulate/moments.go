package accumulate

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// moments is the total (the small summary of a group's values) of SUM, AVG, the variances and the standard deviations.
// With n values x, their results are
//
//	SUM = Σx    AVG = Σx / n    VAR_POP = (n Σx² − (Σx)²) / n²    VAR_SAMP = (n Σx² − (Σx)²) / (n (n − 1))
//
// and STDDEV_POP and STDDEV_SAMP are the roots of the variances. Each result is computed exactly, and rounded once. An
// integer result is rounded toward zero, as in Flink. A moments is stored as:
//
//	n   Σx   Σx², for a variance or a deviation   the numbers of +∞, −∞ and NaN, for floats
//
// The sums are those of the finite values, as exactSum stores them. The rest are varints.
type moments struct {
	call                *call
	isFloat, hasSquares bool

	count        int64
	sum, squares exactSum
	// notFinite counts the values that are in notFiniteFloats.
	notFinite [len(notFiniteFloats)]int64
}

var notFiniteFloats = [...]float64{math.Inf(1), math.Inf(-1), math.NaN()}

func newMoments(c *call) *moments {
	return &moments{
		call:       c,
		isFloat:    c.arguments[0].dataType.Kind.IsFloat(),
		hasSquares: c.Function != "SUM" && c.Function != "AVG",
	}
}

func (m *moments) add(v value.Value, sign int64) int {
	m.count += sign
	var number binaryNumber
	switch {
	case !m.isFloat && !m.hasSquares && v.S == "":
		m.sum.addInt(v.N, sign)
		return 0
	case !m.isFloat:
		number = fromExact(v)
	case math.Abs(v.Float()) <= math.MaxFloat64:
		number = fromFloat(v)
	default:
		m.notFinite[indexOfNotFinite(v.Float())] += sign
		return 0
	}
	m.sum.add(number, sign)
	if m.hasSquares {
		m.squares.addSquare(number, sign)
	}
	return 0
}

func indexOfNotFinite(f float64) int {
	switch {
	case f > 0:
		return 0
	case f < 0:
		return 1
	}
	return 2
}

func (m *moments) appendTo(dst []byte) []byte {
	dst = m.sum.appendTo(binary.AppendVarint(dst, m.count))
	if m.hasSquares {
		dst = m.squares.appendTo(dst)
	}
	if m.isFloat {
		for _, count := range m.notFinite {
			dst = binary.AppendVarint(dst, count)
		}
	}
	return dst
}

func (m *moments) merge(d *decoder) {
	m.count += d.varint()
	m.sum.merge(d)
	if m.hasSquares {
		m.squares.merge(d)
	}
	if m.isFloat {
		for i := range m.notFinite {
			m.notFinite[i] += d.varint()
		}
	}
}

func (m *moments) reset() {
	m.count = 0
	m.sum.reset()
	m.squares.reset()
	clear(m.notFinite[:])
}

func (m *moments) result() (value.Value, error) {
	function := m.call.Function
	resultType := &m.call.Type
	isOfSample := m.hasSquares && strings.HasSuffix(function, "_SAMP")
	isSmall := !m.isFloat && len(m.sum.digits) == 0
	switch {
	case m.count <= 0, isOfSample && m.count == 1:
		return value.Value{}, nil
	case m.notFinite != [len(notFiniteFloats)]int64{}:
		return m.notFiniteResult(), nil
	case isSmall && function == "SUM":
		return value.Int(m.sum.small), nil // A sum's type is BIGINT, or a DECIMAL of the most digits.
	case isSmall && function == "AVG" && resultType.Kind.IsInteger():
		return value.Int(m.sum.small / m.count), nil
	}

	numerator, denominator := m.quotient(isOfSample)
	if m.hasSquares && numerator.Sign() < 0 {
		return value.Value{}, ErrDamaged
	}
	if strings.HasPrefix(function, "STDDEV") {
		takeRoot(numerator, denominator)
	}
	result := roundQuotient(numerator, denominator, resultType)
	if result.Valid {
		return result, nil
	}
	hint := "; CAST its argument to DECIMAL(38, 0) or DOUBLE"
	if resultType.Kind == schema.Double {
		hint = ""
	}
	return result, fmt.Errorf("overflow: a %s does not fit %s%s", function, resultType, hint)
}

func (m *moments) notFiniteResult() value.Value {
	var sum float64
	for i, count := range m.notFinite {
		if count != 0 {
			sum += notFiniteFloats[i]
		}
	}
	if m.hasSquares || math.IsNaN(sum) {
		return value.Float(math.NaN())
	}
	return value.Float(sum)
}

// quotient returns the exact sum, average or variance.
func (m *moments) quotient(isOfSample bool) (numerator, denominator *big.Int) {
	count := big.NewInt(m.count)
	unit := value.BigPow10(m.call.arguments[0].dataType.Scale)
	sum, sumShift := m.sum.fraction()
	denominator = new(big.Int).Lsh(unit, sumShift)
	if m.call.Function != "SUM" {
		denominator.Mul(denominator, count)
	}
	if !m.hasSquares {
		return sum, denominator
	}

	// Σx = sum / (unit × 2^sumShift), and Σx² = squares / (unit² × 2^squaresShift).
	squares, squaresShift := m.squares.fraction()
	numerator = squares.Lsh(squares.Mul(squares, count), 2*sumShift)
	numerator.Sub(numerator, sum.Lsh(sum.Mul(sum, sum), squaresShift))
	denominator.Lsh(denominator.Mul(denominator, unit), sumShift+squaresShift)
	if isOfSample {
		count.SetInt64(m.count - 1)
	}
	return numerator, denominator.Mul(denominator, count)
}

// takeRoot replaces a quotient by its square root, to more digits than any type has: √(a / b) = √(a × b) / b.
func takeRoot(numerator, denominator *big.Int) {
	const extraBits = 256
	numerator.Mul(numerator, denominator)
	numerator.Sqrt(numerator.Lsh(numerator, 2*extraBits))
	denominator.Lsh(denominator, extraBits)
}

// roundQuotient returns a quotient as a value of a type, or NULL if it does not fit. It changes the numerator.
func roundQuotient(numerator, denominator *big.Int, t *schema.Type) value.Value {
	switch {
	case t.Kind == schema.Decimal:
		numerator.Mul(numerator, value.BigPow10(t.Scale))
		return value.FromBig(value.DivideRounded(numerator, denominator), t.Precision)
	case t.Kind.IsInteger():
		numerator.Quo(numerator, denominator)
		if !numerator.IsInt64() || !value.Fits(numerator.Int64(), t.Kind) {
			return value.Value{}
		}
		return value.Int(numerator.Int64())
	}
	// With this precision, the division's own rounding cannot move the quotient across the middle of two floats.
	const extraBits = 64
	var a, b, quotient big.Float
	quotient.SetPrec(uint(numerator.BitLen() + denominator.BitLen() + extraBits))
	quotient.Quo(a.SetInt(numerator), b.SetInt(denominator))
	rounded, _ := quotient.Float64()
	if t.Kind == schema.Float {
		narrow, _ := quotient.Float32()
		rounded = float64(narrow)
	}
	if math.IsInf(rounded, 0) {
		return value.Value{}
	}
	return value.Float(rounded)
}
