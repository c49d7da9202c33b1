// Package checkpoint is the commit protocol. It publishes a table's new files together with the positions (Kafka
// offsets, or lines of files) up to which its sources have been read, so that each record takes effect exactly once.
//
// The protocol does not know what the files hold. Each [Participant] writes its own files, and a [SnapshotLog] decides
// which of several competing snapshots becomes the table's next. [Committer.Commit] is the only way to commit, and has
// the only retry loop.
//
// # Order of durability
//
//  1. The participants' files and the manifests, all under names that are never used twice.
//  2. Snapshot N+1, in the snapshot log. This is the commit. The snapshot holds the [Progress]: the positions, and the
//     owner token of each source (see Fencing).
//  3. Whatever participants keep outside the table, such as local state. A crash before this step leaves that state
//     behind the table, and never ahead of it.
//
// Package sink continues this list with dead letters, Iceberg metadata and snapshot expiry.
//
// # Fencing
//
// A run, which is one start of a job, claims its sources, for all buckets or for some, by committing its id, the owner
// token. A writer that loses the race for a snapshot loads the winner's snapshot. If the writer's tokens and positions
// are unchanged there, it prepares its commit again. Otherwise it is fenced, and stops.
//
// # Concurrency
//
// One goroutine drives a Committer. Any number of Committers, in any number of processes, may write one table.
package checkpoint
