package aggregate

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"merger/internal/value"
)

// This file keeps a sum of revocable inputs: those that count only while the database row that gave them stays as it
// is. A retraction takes such an input back, and must leave the sum as if the input had never come.
//
// A floating-point sum therefore keeps a remainder: the exact sum minus the rounded sum that the column shows. The
// remainder is a list of float64s, each in 8 bytes, whose exact sum it is.
//
// An infinity or a NaN would swallow the other inputs. While the sum has any, the remainder therefore begins with five
// more float64s: a NaN as a marker, the counts of +Inf, -Inf and NaN, and the rounded sum of the finite inputs.
//
// A history is a column's inputs with their stamps, which are the encoded values of their sequence fields.

// AddToSum returns a cell and its remainder after one more input, which may be a retraction. The column must be a sum.
// If the column prefers batches, the caller must also pass the input to RecordInHistory.
func (c *Column) AddToSum(cell Cell, remainder string, input Input) (_ Cell, _ string, err error) {
	if c.keepsHistory && cell.Hidden == "" {
		// Without this, the new total would be taken for the oldest input.
		cell.Hidden = encodeHistory(historyOf(cell))
	}
	if c.round == nil {
		cell.Value, err = c.next(cell.Value, input.Value, input.Retract)
		return cell, "", err
	}
	sum := decodeFloatSum(cell.Value, remainder)
	if err := c.addToFloatSum(&sum, input); err != nil {
		return cell, "", err
	}
	cell.Value, remainder = sum.encode()
	return cell, remainder, nil
}

// HidesFiniteSum reports whether a remainder holds the sum of the finite inputs, which the column does not show. Every
// input must then be given to AddToSum, even one that is not revocable.
func HidesFiniteSum(remainder string) bool {
	return len(remainder) >= headerParts*partBytes && math.IsNaN(decodeParts(nil, remainder[:partBytes])[0])
}

// headerParts counts the float64s that precede the parts of a sum with an infinity or a NaN.
const headerParts = 5

// floatSum is a decoded floating-point sum.
type floatSum struct {
	// finite is the rounded sum of the finite inputs, and parts is what rounding has taken from it. Finite is itself an
	// infinity or a NaN if an input that was not revocable has made it one.
	finite value.Value
	parts  []float64
	// counts has the number of inputs that equal each element of nonFinite.
	counts [len(nonFinite)]float64
}

var nonFinite = [...]float64{math.Inf(1), math.Inf(-1), math.NaN()}

// nonFiniteIndex returns -1 for a finite number.
func nonFiniteIndex(number float64) int {
	return slices.IndexFunc(nonFinite[:], func(other float64) bool { return cmp.Compare(number, other) == 0 })
}

func decodeFloatSum(shown value.Value, remainder string) floatSum {
	sum := floatSum{finite: shown, parts: decodeParts(make([]float64, 0, 4), remainder)}
	if HidesFiniteSum(remainder) {
		copy(sum.counts[:], sum.parts[1:])
		sum.finite = value.Float(sum.parts[headerParts-1])
		sum.parts = sum.parts[headerParts:]
	}
	return sum
}

func (s *floatSum) encode() (shown value.Value, remainder string) {
	if s.counts == [len(nonFinite)]float64{} {
		return s.finite, encodeParts(s.parts)
	}
	total := s.finite.Float()
	for i, count := range s.counts {
		if count > 0 {
			total += nonFinite[i]
		}
	}
	if math.IsNaN(total) {
		total = math.NaN() // Arithmetic can give a NaN other bits.
	}
	header := []float64{math.NaN(), s.counts[0], s.counts[1], s.counts[2], s.finite.Float()}
	return value.Float(total), encodeParts(append(header, s.parts...))
}

func (c *Column) addToFloatSum(sum *floatSum, input Input) (err error) {
	sign := 1.0
	if input.Retract {
		sign = -1
	}
	if i := nonFiniteIndex(input.Value.Float()); i >= 0 {
		sum.counts[i] = max(0, sum.counts[i]+sign)
		sum.finite = value.Float(sum.finite.Float())
		return nil
	}
	before := sum.finite
	sum.finite, err = c.next(before, input.Value, input.Retract)
	if err != nil || !before.Valid {
		return err
	}
	parts := addExactly(addExactly(sum.parts, before.Float()), sign*input.Value.Float())
	sum.parts = nil
	if rounded := c.round(sumOf(parts)); nonFiniteIndex(rounded.Float()) < 0 {
		sum.finite = rounded
		sum.parts = addExactly(parts, -rounded.Float())
	}
	return nil
}

// addExactly adds a number to some parts without any rounding, by Shewchuk's method. The parts are not zero, are in
// ascending order of magnitude, and do not overlap in their bits. The result reuses their memory.
func addExactly(parts []float64, number float64) []float64 {
	result := parts[:0]
	for _, part := range parts {
		if math.Abs(number) < math.Abs(part) {
			number, part = part, number
		}
		sum := number + part
		if lost := part - (sum - number); lost != 0 {
			result = append(result, lost)
		}
		number = sum
	}
	if number != 0 {
		result = append(result, number)
	}
	return result
}

func sumOf(parts []float64) (sum float64) {
	for _, part := range parts {
		sum += part
	}
	return sum
}

const partBytes = 8

func encodeParts(parts []float64) string {
	encoded := make([]byte, 0, partBytes*len(parts))
	for _, part := range parts {
		encoded = binary.LittleEndian.AppendUint64(encoded, math.Float64bits(part))
	}
	return value.View(encoded)
}

func decodeParts(parts []float64, encoded string) []float64 {
	for ; len(encoded) >= partBytes; encoded = encoded[partBytes:] {
		parts = append(parts, math.Float64frombits(binary.LittleEndian.Uint64(value.Bytes(encoded))))
	}
	return parts
}

// RecordInHistory updates the history of a sum with inputs that AddToSum has applied. A retraction cancels its input,
// so that the history does not grow with each update.
func (c *Column) RecordInHistory(cell Cell, inputs []Input) Cell {
	history := historyOf(cell)
	uncancelled := map[historyEntry]int{}
	for _, input := range inputs {
		entry := historyEntry{stamp: input.Stamp, input: input.Value}
		if input.Retract {
			uncancelled[entry]++
		} else {
			history = append(history, entry)
		}
	}
	history = slices.DeleteFunc(history, func(entry historyEntry) bool {
		if uncancelled[entry] == 0 {
			return false
		}
		uncancelled[entry]--
		return true
	})
	// The input of such a retraction is part of a value that an UPDATE has set, or that was stored before.
	for _, input := range inputs {
		if entry := (historyEntry{stamp: input.Stamp, input: input.Value}); input.Retract && uncancelled[entry] > 0 {
			uncancelled[entry]--
			history = append(history, historyEntry{stamp: input.Stamp, retract: true, input: input.Value})
		}
	}
	c.sortByStamp(history)
	return Cell{Value: cell.Value, Hidden: encodeHistory(history)}
}

func (c *Column) sortByStamp(history []historyEntry) {
	slices.SortStableFunc(history, func(a, b historyEntry) int { return c.order.CompareStamps(a.stamp, b.stamp) })
}
