// Package radix sorts by 64-bit keys with a least-significant-digit radix sort, which takes linear time. It keeps no
// state, so goroutines may sort different slices at the same time.
package radix

// Pair is one element to sort.
type Pair struct {
	// Key is what the pairs are sorted by.
	Key uint64
	// Ref is the caller's reference to the data that the key belongs to, such as an index.
	Ref uint64
}

// insertionMax is the greatest length at which an insertion sort is faster than the radix sort.
const insertionMax = 48

// Sort sorts pairs by Key. The sort is stable: pairs with equal keys keep their order. It overwrites scratch, which
// must be at least as long as pairs.
func Sort(pairs, scratch []Pair) {
	if len(pairs) <= insertionMax {
		insertionSort(pairs)
		return
	}
	// Find the bits in which any two keys differ. A byte that is the same in all keys needs no pass.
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
	// After an odd number of passes, the result is in scratch.
	if &from[0] != &pairs[0] {
		copy(pairs, from)
	}
}

// distribute is one pass of the sort. It copies the pairs in a stable counting sort by one byte of the key, the byte
// that starts at bit shift.
func distribute(from, to []Pair, shift uint) {
	// next first counts the pairs for each value of the byte, and then holds the index in to for the next such pair.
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
