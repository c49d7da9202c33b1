package source

const (
	// LogFileShift is the place of a binlog file's number in a log position.
	LogFileShift = 40
	// logSlackMillis is how much later a change may be than one further on in the same log.
	logSlackMillis = 60_000
)

// LogPoint is where a database's log stood at a change. The zero LogPoint is unknown.
type LogPoint struct {
	Order  int64 `json:"order"`
	Millis int64 `json:"millis"`
	Server int64 `json:"server,omitempty"`
}

// Follow returns the furthest point of a stream once it has had another. It reports false if the log has gone back for
// good: a capture tool that restarts repeats old changes, but a new server has new changes at low positions.
func (p LogPoint) Follow(next LogPoint) (LogPoint, bool) {
	if next.Order >= p.Order {
		next.Millis = max(next.Millis, p.Millis)
		return next, true
	}
	later := next.Millis - p.Millis
	restarted := (next.Server != p.Server && later >= 0) || (next.Order>>LogFileShift < p.Order>>LogFileShift && later > 0)
	return p, next.Order == 0 || (!restarted && later <= logSlackMillis)
}
