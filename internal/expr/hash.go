package expr

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
)

// Hash is the SHA-256 digest of an expression's tree.
type Hash [sha256.Size]byte

// String returns the hash in hexadecimal.
func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// Hash identifies what e computes: expressions with the same hash return the same values for the same row, unless they
// depend on the clock or on random numbers. The hash is the same in every run of the program.
//
// The hash covers operators, constants, the indexes and types of columns, and the session's settings where they can
// change the result. It does not cover names, aliases, positions in the script or NOT NULL.
//
// A call's hash is computed from the hashes of its arguments when the call is built, as in a Merkle tree. So Hash never
// walks the tree.
func (e *Expr) Hash() Hash {
	if e.call != nil {
		return e.call.hash
	}
	t := e.Type.Nullable()
	if v, isConstant := e.AsConstant(); isConstant {
		return sha256.Sum256(fmt.Appendf(nil, "constant %t %d %d %q %s", v.Valid, v.N, v.Nanos, v.S, t))
	}
	return sha256.Sum256(fmt.Appendf(nil, "column %d %s", e.Reads[0], t))
}

// hashCall leaves out the result type, which follows from the operator and the arguments.
func hashCall(op *operator, args []*Expr, zoneMatters bool) Hash {
	zone := ""
	if zoneMatters && op.zone != nil {
		zone = op.zone.String()
	}
	data := fmt.Appendf(nil, "call %q %q %q", op.name, op.settings, zone)
	for _, arg := range args {
		hash := arg.Hash()
		data = append(data, hash[:]...)
	}
	return sha256.Sum256(data)
}
