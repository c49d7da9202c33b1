package value

import "github.com/cespare/xxhash/v2"

// Shard identifies one of the database tables whose changes a source reads. It is 0 if the table is unknown, or can
// only be one. Its low bits hold a ShardNaming, and the others a hash of the name. Tables store it, so it must not
// change.
type Shard uint32

// ShardNaming says what kind of name a Shard is made of.
type ShardNaming uint32

const (
	// PartOfOneTable is for a source that reads its database tables as one table, in which each key has one row.
	PartOfOneTable ShardNaming = iota + 1
	// ByTable is for a source whose database tables each have rows of their own, even under equal keys.
	ByTable
	// ByTopicAndTable is like ByTable, but each topic has database tables of its own.
	ByTopicAndTable

	namingBits = 3
)

// NewShard returns the shard whose name has some parts.
func NewShard(naming ShardNaming, parts ...string) Shard {
	var sum uint64
	for _, part := range parts {
		sum = sum*31 + xxhash.Sum64String(part)
	}
	return Shard(uint32(sum)&^namingBits | uint32(naming))
}

// Differs reports whether two shards are known to be different database tables.
func (s Shard) Differs(other Shard) bool { return s != other && s&namingBits == other&namingBits }

// HasOwnRows reports whether the shard's row with a key is another row than that of a different shard.
func (s Shard) HasOwnRows() bool { return ShardNaming(s&namingBits) >= ByTable }
