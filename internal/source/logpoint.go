package source

const (
	// LogFileShift is the number of low bits that hold the offset in a MySQL log position. The higher bits hold the
	// number of the binlog file.
	LogFileShift = 40
	// logSlackMillis is how much newer a change may be than a change that comes after it in the same log. Times in a
	// log are not strictly ordered, because transactions overlap.
	logSlackMillis = 60_000
)

// LogPoint is the place of a row change, as a change-data-capture tool such as Debezium reports it, in the database's
// log, such as MySQL's binlog or PostgreSQL's WAL. The zero LogPoint means that the place is unknown.
type LogPoint struct {
	// Order is a number that grows along the log.
	Order int64 `json:"order"`
	// Millis is the time of the change, in milliseconds since 1970.
	Millis int64 `json:"millis"`
	// Server is the id of the MySQL server, or 0.
	Server int64 `json:"server,omitempty"`
}

// Follow takes the point of the next change in a Kafka partition or file, where p is the furthest point that its
// changes have reached so far, and returns the new furthest point. It reports false if the database's log has been
// reset, as after a failover.
//
// A lower Order alone does not prove a reset, because a capture tool repeats old changes after a restart. Repeated
// changes have old times, though. A reset shows as a change with a new time and a low Order.
func (p LogPoint) Follow(next LogPoint) (LogPoint, bool) {
	if next.Order >= p.Order {
		next.Millis = max(next.Millis, p.Millis)
		return next, true
	}
	if next.Order == 0 {
		return p, true // The change's place is unknown.
	}
	millisNewer := next.Millis - p.Millis
	isFromNewServer := next.Server != p.Server && millisNewer >= 0
	isNewerInEarlierFile := next.Order>>LogFileShift < p.Order>>LogFileShift && millisNewer > 0
	wasReset := isFromNewServer || isNewerInEarlierFile || millisNewer > logSlackMillis
	return p, !wasReset
}
