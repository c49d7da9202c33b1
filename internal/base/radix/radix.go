// Package radix sorts pairs of integers by their first half.
package radix

// Pair is a sort key and what it stands for.
type Pair struct{ Key, Ref uint64 }

// insertionMax is the length up to which counting costs more than it saves.
const insertionMax = 48

// Sort orders pairs by Key, keeping equal keys in order. Scratch must be at least as long as pairs.
func Sort(pairs, scratch []Pair) {
	if len(pairs) <= insertionMax {
		insertionSort(pairs)
		return
	}
	var varying uint64
	for _, p := range pairs {
		varying |= p.Key ^ pairs[0].Key
	}
	from := pairs
	to := scratch[:len(pairs)]
	for shift := uint(0); shift < 64; shift += 8 {
		if byte(varying>>shift) != 0 {
			distribute(from, to, shift)
			from, to = to, from
		}
	}
	if &from[0] != &pairs[0] {
		copy(pairs, from)
	}
}

func distribute(from, to []Pair, shift uint) {
	var next [256]int
	for _, p := range from {
		next[byte(p.Key>>shift)]++
	}
	total := 0
	for digit, count := range next {
		next[digit] = total
		total += count
	}
	for _, p := range from {
		digit := byte(p.Key >> shift)
		to[next[digit]] = p
		next[digit]++
	}
}

func insertionSort(pairs []Pair) {
	for i := 1; i < len(pairs); i++ {
		p := pairs[i]
		j := i
		for ; j > 0 && pairs[j-1].Key > p.Key; j-- {
			pairs[j] = pairs[j-1]
		}
		pairs[j] = p
	}
}
