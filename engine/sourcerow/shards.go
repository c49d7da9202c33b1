package sourcerow

import "merger/internal/value"

// Shards remembers where a key's changes come from, for a source that reads several database tables as one table. Such
// a database table is called a shard. A row can move to another shard, which may insert the row before the former shard
// deletes it. A database or a schema can also be renamed, and then looks like a new shard that has all rows.
type Shards struct {
	// Last is the shard that has the key now, and Former the shard that had it before.
	Last, Former value.Shard
}

// Admit reports whether a change from a shard may be applied, and records the shard. The logs of two shards may not
// compare, so times decide: IsOlder says that the key's last change has a later time, and came in another stream.
// IsLive says that the key has a row.
func (s *Shards) Admit(from value.Shard, kind value.Kind, isLive, isOlder bool) bool {
	switch {
	case from == 0:
		return true
	case !from.Differs(s.Last):
		s.Last = from
		return true
	case from == s.Former && (kind == value.Delete || isOlder), isLive && isOlder:
		s.Former = from
		return false
	}
	*s = Shards{Last: from, Former: s.Last}
	return true
}

// IsOlderByTime reports whether a change has an earlier time than one from another stream.
func (p Place) IsOlderByTime(other Place) bool {
	return p.Stream != other.Stream && p.Version.Millis < other.Version.Millis
}
