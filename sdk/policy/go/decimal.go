package lockgate

import (
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"strconv"
	"strings"
)

// exponentMax is past any number that the host lets through. It keeps "1e999999" cheap.
const exponentMax = 1000

// Decimal is an exact number, for money. Its zero value is 0. In arguments and settings it reads a
// JSON number with all its digits, or one that is written as text.
type Decimal struct {
	// Forbids ==, which would compare addresses.
	_     [0]func()
	value *big.Rat
}

// ParseDecimal reads a number as JSON writes one, such as "19.99".
func ParseDecimal(text string) (Decimal, error) {
	_, exponent, _ := strings.Cut(strings.ToLower(text), "e")
	size, err := strconv.Atoi(exponent)
	if isSmall := exponent == "" || (err == nil && max(size, -size) <= exponentMax); isSmall && json.Valid([]byte(text)) {
		if value, ok := new(big.Rat).SetString(text); ok {
			return Decimal{value: value}, nil
		}
	}
	return Decimal{}, fmt.Errorf("expected a number, found %.40s", text)
}

// MustDecimal is ParseDecimal for a constant. It panics on a mistake.
func MustDecimal(text string) Decimal {
	decimal, err := ParseDecimal(text)
	if err != nil {
		panic(err)
	}
	return decimal
}

// DecimalOf is a whole number as a Decimal.
func DecimalOf(whole int64) Decimal { return Decimal{value: big.NewRat(whole, 1)} }

// Add is d + other.
func (d Decimal) Add(other Decimal) Decimal {
	return Decimal{value: new(big.Rat).Add(d.rat(), other.rat())}
}

// Sub is d - other.
func (d Decimal) Sub(other Decimal) Decimal {
	return Decimal{value: new(big.Rat).Sub(d.rat(), other.rat())}
}

// Mul is d × other.
func (d Decimal) Mul(other Decimal) Decimal {
	return Decimal{value: new(big.Rat).Mul(d.rat(), other.rat())}
}

// Cmp is -1, 0 or 1 as d is less than, equal to or greater than other.
func (d Decimal) Cmp(other Decimal) int { return d.rat().Cmp(other.rat()) }

// GreaterThan reports whether d > other.
func (d Decimal) GreaterThan(other Decimal) bool { return d.Cmp(other) > 0 }

// LessThan reports whether d < other.
func (d Decimal) LessThan(other Decimal) bool { return d.Cmp(other) < 0 }

// String has no exponent and no trailing zeros.
func (d Decimal) String() string {
	places, _ := d.rat().FloatPrec()
	return d.rat().FloatString(places)
}

// MarshalJSON writes a JSON number.
func (d Decimal) MarshalJSON() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalJSON refuses null, which would pass for 0. A *Decimal can take it.
func (d *Decimal) UnmarshalJSON(text []byte) (err error) {
	if *d, err = ParseDecimal(strings.Trim(string(text), `"`)); err != nil {
		// encoding/json adds the field's name to an error of this type.
		return &json.UnmarshalTypeError{Value: fmt.Sprintf("%.40s", text), Type: reflect.TypeFor[Decimal]()}
	}
	return nil
}

func (d Decimal) rat() *big.Rat {
	if d.value == nil {
		return new(big.Rat)
	}
	return d.value
}
