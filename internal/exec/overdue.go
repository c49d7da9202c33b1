package exec

import (
	"time"

	"go.uber.org/zap"
)

// A change of a row's key comes as a delete and an insert. If the insert leaves a large value unchanged, the row waits
// for the delete, which has that value. The row is missing from the table meanwhile.

// overdueAge is the age of a waiting row's record from which the log warns of the row.
const overdueAge = 10 * time.Minute

// IsOverdue reports whether the log must warn of a waiting row, given the timestamp of its record.
func IsOverdue(millis int64) bool { return time.Since(time.UnixMilli(millis)) > overdueAge }

// WarnOfOverdue logs the number of overdue rows, unless it is 0.
func WarnOfOverdue(log *zap.Logger, rows int64) {
	if rows > 0 {
		log.Warn("rows whose key has changed are missing from the table, since they lack a large value that only the "+
			"old key's row has; if that row's delete is not on its way, have the capture tool take a snapshot",
			zap.Int64("rows", rows))
	}
}
