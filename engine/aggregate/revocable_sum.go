package aggregate

import (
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
// A history is a column's inputs with their stamps, which are the encoded values of their sequence fields.

// AddToSum returns a cell and its remainder after one more input, which may be a retraction. The column must be a sum.
// If the column prefers batches, the caller must also pass the input to RecordInHistory.
func (c *Column) AddToSum(cell Cell, remainder string, input Input) (_ Cell, _ string, err error) {
	if c.keepsHistory && cell.Hidden == "" {
		// Without this, the new total would be taken for the oldest input.
		cell.Hidden = encodeHistory(historyOf(cell))
	}
	before := cell.Value
	cell.Value, err = c.next(before, input.Value, input.Retract)
	if err != nil || c.round == nil || !before.Valid {
		return cell, "", err
	}
	addend := input.Value.Float()
	if input.Retract {
		addend = -addend
	}
	parts := addExactly(addExactly(decodeParts(make([]float64, 0, 4), remainder), before.Float()), addend)
	rounded := c.round(sumOf(parts))
	if total := rounded.Float(); math.IsInf(total, 0) || math.IsNaN(total) {
		return cell, "", nil
	}
	cell.Value = rounded
	return cell, encodeParts(addExactly(parts, -rounded.Float())), nil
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
