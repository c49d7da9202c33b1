// Package source reads records from Kafka and from local files, starting at exact positions.
//
// A stream is one Kafka partition or one file, and a Position says how far a stream has been read. This package stores
// no positions. Each lake table that a job fills stores its own positions in the same commit as its rows, and hands
// them back at the job's next start. That is how each record takes effect exactly once. A job uses a source in this
// order:
//  1. NewKafkaConfig or NewFileConfig checks the options, and Config.Open returns a Source.
//  2. Source.Resolve checks each table's stored positions, and adds positions for new streams.
//  3. Source.Read delivers the records after those positions, in batches.
//
// Call the methods of a Source from one goroutine at a time, except for Lag and Announce, which are safe at any time.
// Read may call its handler concurrently for different streams, but delivers each stream's batches in order.
package source

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
)

// recordBytesMax is the largest record of a file. Kafka records need no limit here, because the brokers have one.
const recordBytesMax = 64 << 20

// ErrOverlong is the error for a record of a file that exceeds the size limit. Such a record is delivered with an empty
// Value.
var ErrOverlong = fmt.Errorf("the line is longer than %d MiB; check for missing line breaks", recordBytesMax>>20)

// ErrHistory is wrapped in the error from Rewind if some of the records that a table has read are no longer available.
var ErrHistory = errors.New("the source no longer holds enough history")

// noLongerRead is the warning from Rewind about a stream that has been removed from the source's definition.
const noLongerRead = "the table has also read a stream that the source no longer names, " +
	"so the recomputed rows can differ from the table's"

// Record is one Kafka record, or one line or row of a file. Its bytes are valid only until the handler of its batch
// returns.
type Record struct {
	// Value is the Kafka record's value, the text of the line, or an encoded Parquet row. It is empty for a line that
	// is too long to read.
	Value []byte
	// Header is the Layout.Header of the record's file, such as the column names of a CSV file.
	Header string
	// Offset is the Kafka offset, or the line or row number.
	Offset int64
	// Millis is the Kafka record's timestamp, or the file's modification time, in milliseconds since 1970.
	Millis int64
	// Kafka is the whole Kafka record, with its key and headers. It is nil for a file.
	Kafka *kgo.Record
}

// Batch is a run of consecutive records from one stream.
type Batch struct {
	// Records is empty if the position has only moved over things that are not data, such as transaction markers.
	Records []Record
	// End is the position after the batch.
	End Position
	// Before returns the position just before Records[i].
	Before func(i int) Position
	// Amends is set if the batch is a correction. It then has one record: the complete form of a line that an earlier
	// run of the job read when the line was only partly written.
	Amends *Amendment
}

// Amendment describes a file's last line as an earlier run saw it. The line had no line break, so that run could not
// tell that it was unfinished. The amendment applies only to the tables whose position is Cut.
type Amendment struct {
	// Cut is where the earlier run stopped, which is now in the middle of the line.
	Cut Position
	// Read is the part of the line that the earlier run took for a whole record.
	Read []byte
}

// Source is an open set of Kafka topics or files.
type Source interface {
	// Resolve checks that a table's stored positions are still valid, and returns them together with start positions
	// for the streams that the table has not seen. fresh is set if the table has never read this source, in which case
	// the options 'scan.startup.*' say where it starts.
	Resolve(ctx context.Context, stored []Position, fresh bool) ([]Position, error)
	// Read calls handle with all records after the given positions, which must come from Resolve or Rewind. It returns
	// when the source ends, when handle fails, or when ctx is done.
	Read(ctx context.Context, from []Position, handle func(*Batch) error) error
	// Rewind prepares to read again all the records that a table has read. It takes the table's current positions, and
	// returns the positions at which the table began to read. The next Read ends at the current positions.
	Rewind(ctx context.Context, read []Position) ([]Position, error)
	// Seek returns the position just before the record at an offset. Read must already have delivered that record. from
	// is any earlier position in the same stream.
	Seek(ctx context.Context, from Position, offset int64) (Position, error)
	// Lag estimates the number of records that are available but have not been read.
	Lag() int64
	// Announce publishes a table's committed positions for monitoring tools. For Kafka, it commits them to the consumer
	// group. For files, it does nothing.
	Announce(ctx context.Context, committed []Position)
	Close()
}

// Runtime holds the settings that come from the running job, and not from the source's definition.
type Runtime struct {
	// MemoryBytes is the memory budget for records that have been fetched but not yet handled.
	MemoryBytes int64
	// UntilCaughtUp makes an unbounded source end at the last record that exists when Read starts.
	UntilCaughtUp bool
	// WaitForBrokers keeps retrying, up to 'properties.default.api.timeout.ms', when brokers refuse or drop
	// connections, as they do during a restart. Without it, such an error is returned promptly.
	WaitForBrokers bool
	// OnWait is called with the error when the source starts to wait for the brokers.
	OnWait func(error)
	Log    *zap.Logger
}

// Config is the definition of a source, with its options checked.
type Config interface {
	// Open returns a new Source, which the caller must close.
	Open(Runtime) (Source, error)
	// Bounded reports whether the source ends by itself.
	Bounded() bool
	// Reads reports whether a stream is of the kind that this source reads: a Kafka partition, or a file.
	Reads(Stream) bool
	// String describes the topics or files. It includes no secrets.
	String() string
}
