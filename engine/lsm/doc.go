// Package lsm holds what a process keeps on its own machine: the events (rows on their way to a table) that wait for
// the table's next commit, and the latest row of each key. Both may be lost at any time. Lost events are read again
// from the sources, and lost rows are rebuilt from the table.
//
// # Events
//
// A Buffer is an external sort: it keeps events in memory, spills them to sorted files when told to, and returns each
// bucket's events by key and then by arrival. A buffered event is encoded as:
//
//	total length (4 bytes)  key length (uvarint)  key  flags  stream (uvarint)  offset, millis (varints)
//	lineage (if a flag says so)  cells
//
// The stream (a Kafka partition or a file, by number), the offset and the timestamp millis are those of the record that
// the event comes from. Package value encodes the lineage, and the cells, which are the column values.
//
// # Rows
//
// A process opens one DB, which is one Pebble database with one cache and one memtable. Each table opens a State in the
// DB, under an id that the caller chooses, such as the table's location. The DB gives each id a small number. A State
// is the range of Pebble keys that begin with that number, as a uvarint. Pebble's keys and their values are:
//
//	0x00 id                       the state's number (uvarint) and its label
//	number 'r' bucket 0 key       the key's row, in one of the two forms below
//	number 'r' bucket 1           the bucket's ledger, as JSON
//	number 'p' file 0 sequence    a block of a data file's position index, which ends at that sequence number
//	number 'k' bucket 0 key       the row id of a key (varint)
//	number 'm'                    a row id (varint); every row with a lower id has its 'k' entry
//
// A short row is stored as the byte 0 and the row itself. A long row lies in a row file, and is stored as the byte 1,
// the row's CRC-32C (4 bytes), and the number of the row file, the offset and the length (uvarints).
//
// A state's label names the version of the table that its contents come from. A bucket's ledger lists the bucket's row
// files, and gives the highest of Paimon's sequence numbers that the bucket has applied. A position index maps the
// sequence numbers of a data file's rows to their positions in the file. Row ids are for data-evolution tables, whose
// states hold no rows.
//
// A row's hidden state is what later updates need beyond the row's columns, such as the version at which a column was
// last deleted. It has nothing to do with the type State. A row is encoded as:
//
//	sequence number, schema id (uvarints)  kind  length of the hidden state (uvarint)  hidden state  cells
//
// The DB's folder holds:
//
//	LOCK       keeps other processes out
//	label      names the format of the stored bytes; without this file, the next start empties the folder
//	boot       the kernel's boot id when all checksums were last verified
//	rows/      Pebble's files
//	values/    the row files, which hold the rows that are too long to keep in Pebble
//	staging/   sorted files that wait to be ingested into Pebble
//
// # Crashes
//
// Pebble runs without a write-ahead log, so a kill loses the memtable: the latest small writes of all states. Large
// writes are ingested as sorted files, and survive a kill. Four rules keep what survives consistent:
//
//  1. A bucket's rows and its ledger are written atomically. A crash can only leave a bucket behind the table, and the
//     ledger says how far.
//  2. Rows never come from a later version of the table than their state's label names. The label is written first,
//     the memtable keeps the order of writes, and a new label is flushed before the state ingests a file.
//  3. A row file is deleted only after the write that removed the last pointer into the file has reached the disk.
//  4. Sorted files and row files are never synced. After a reboot, OpenDB verifies all of their checksums.
//
// # Concurrency
//
// A DB is safe for concurrent use, and its states are independent of each other. State and Buffer give their own rules.
package lsm
