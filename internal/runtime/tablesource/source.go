// Package tablesource reads a Paimon table as a source of a job.
//
// The source has one stream. It gives the rows of one snapshot, and then the changes of each later snapshot. The
// records of one snapshot are a step. The target is the table that the records go to. Targets begin at different
// snapshots, and so each has a Source of its own.
//
// The last snapshot that the target has read must still be there, since some changes are found only by comparing with
// it. A consumer in the table keeps it from expiring. If it is gone all the same, the history is broken. A table with
// a key is then read anew, as a truncate and all of its rows in one step. For any other table the job stops.
package tablesource

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
	"go.uber.org/zap"

	"merger/engine/lsm"
	"merger/internal/paimon"
	"merger/internal/source"
	"merger/sink/changes"
)

// Source implements source.Source.
type Source struct {
	config  *source.TableConfig
	runtime source.Runtime
	table   *paimon.Table
	changes *changes.Reader
	// columns is source.TablePosition.Columns for the records that this Source gives.
	columns   uint32
	isRewound bool
	lag       atomic.Int64
}

// Open returns a source, which sorts large overwrites in files in spillFolder.
func Open(config *source.TableConfig, r source.Runtime, spillFolder string) *Source {
	const sorterBytesMin = 4 << 20
	newSorter := func() *lsm.Sorter {
		return &lsm.Sorter{BytesMax: max(sorterBytesMin, r.MemoryBytes/2), Folder: spillFolder}
	}
	return &Source{
		config:  config,
		runtime: r,
		table:   config.Table,
		changes: changes.NewReader(config.Table, config.Wanted, newSorter),
		columns: uint32(xxhash.Sum64String(fmt.Sprint(config.Table.Schema.ID, config.Wanted))),
	}
}

// Resolve implements source.Source.
func (s *Source) Resolve(ctx context.Context, stored []source.Position, _ bool) ([]source.Position, error) {
	at := slices.IndexFunc(stored, func(p source.Position) bool { return p.IsTable() })
	if at < 0 {
		start, err := s.start(ctx)
		return []source.Position{{Stream: source.TableStream(s.config.Name), Offset: 1, Table: start}}, err
	}
	position := stored[at]
	if s.changes.HasKey() && position.Table.Columns != s.columns {
		// With other columns the step may have other records. Reading a key's change again does no harm.
		position.Table.Records = 0
		position.Table.Columns = 0
	}
	_, broken, err := s.findLast(ctx, position.Table)
	if broken == "" || err != nil {
		return []source.Position{position}, err
	}
	position.Table, err = s.recover(ctx, position.Table, broken)
	return []source.Position{position}, err
}

// start returns where a target begins that has never read the table.
func (s *Source) start(ctx context.Context) (source.TablePosition, error) {
	next, err := s.foreignConsumer(ctx)
	if next == 0 && s.config.OnlyChanges {
		next = s.config.Start.ID
	}
	if err != nil {
		return source.TablePosition{}, err
	}
	if next != 0 {
		return s.startWithChangesOf(ctx, next)
	}
	if s.config.OnlyChanges && !s.config.Start.Time.IsZero() {
		next, err = s.table.FirstSnapshotSince(ctx, s.config.Start.Time)
		if err != nil {
			return source.TablePosition{}, err
		}
		return s.startWithChangesOf(ctx, next)
	}
	snapshot, err := s.config.Start.Find(ctx, s.table)
	start := loading(snapshot)
	if s.config.OnlyChanges && snapshot != nil {
		start.IsLoading = false
		start.LacksRows = true
	}
	return start, err
}

func (s *Source) startWithChangesOf(ctx context.Context, id int64) (source.TablePosition, error) {
	start := source.TablePosition{Snapshot: id - 1, LacksRows: id > 1}
	_, broken, err := s.findLast(ctx, start)
	if broken != "" {
		err = fmt.Errorf("%s; start from a snapshot that the table's $snapshots table lists", broken)
	}
	return start, err
}

// foreignConsumer returns the next snapshot of the source's consumer, if another engine has stored that, or else 0.
func (s *Source) foreignConsumer(ctx context.Context) (next int64, err error) {
	if s.config.IgnoresConsumer {
		return 0, nil
	}
	consumers, err := s.table.Consumers(ctx)
	for _, consumer := range consumers {
		if consumer.ID == s.config.Consumer.ID && consumer.Target == "" {
			next = consumer.NextSnapshot
		}
	}
	return next, err
}

// loading returns the position before the rows of a snapshot, which may be nil.
func loading(snapshot *paimon.Snapshot) source.TablePosition {
	if snapshot == nil {
		return source.TablePosition{}
	}
	return source.TablePosition{Snapshot: snapshot.ID, Fingerprint: snapshot.Fingerprint(), IsLoading: true}
}

// findLast returns the snapshot that a position names, which is nil if the position needs none. If the reading cannot
// go on from the position, broken says why.
func (s *Source) findLast(
	ctx context.Context, p source.TablePosition,
) (snapshot *paimon.Snapshot, broken string, err error) {
	switch {
	case s.config.IsPinned && !p.IsLoading:
		return nil, "", nil
	case p.IsLoading && s.config.Start.Tag != "":
		snapshot, err = s.table.Tag(ctx, s.config.Start.Tag)
	default:
		snapshot, err = s.table.Snapshot(ctx, p.Snapshot)
	}
	if err != nil || (snapshot != nil && (p.Fingerprint == "" || p.Fingerprint == snapshot.Fingerprint())) {
		return snapshot, "", err
	}
	ids, err := s.table.SnapshotIDs(ctx)
	switch {
	case err != nil:
		return nil, "", err
	case p.Fingerprint == "" && (len(ids) == 0 || ids[0] <= p.Snapshot+1):
		return nil, "", nil
	case len(ids) > 0 && ids[0] > p.Snapshot:
		broken = fmt.Sprintf("the snapshots of %s before %d have expired, and the reading stands at %d",
			s.table.Location(), ids[0], p.Snapshot)
	default:
		broken = fmt.Sprintf("%s no longer has the snapshot %d that was read, so it has been created again or "+
			"rolled back", s.table.Location(), p.Snapshot)
	}
	return nil, broken, nil
}

// recover returns the position from which to go on after a broken history.
func (s *Source) recover(ctx context.Context, p source.TablePosition, broken string) (source.TablePosition, error) {
	hasReadNothing := !p.IsWithinStep() && !p.Truncates && !p.LacksRows && (p.IsLoading || p.Snapshot == 0)
	if !hasReadNothing && (!s.changes.HasKey() || p.LacksRows) {
		return p, fmt.Errorf("%s; what has changed since cannot be told; DROP the table that is filled from it, so "+
			"that the job fills it anew, or choose where to go on with "+
			"/*+ OPTIONS('merger.source-name' = 'NEW NAME', 'scan.snapshot-id' = 'ID') */", broken)
	}
	var version paimon.Version
	if s.config.IsPinned {
		version = s.config.Start
	}
	snapshot, err := version.Find(ctx, s.table)
	if err != nil || hasReadNothing {
		return loading(snapshot), err
	}
	s.runtime.Log.Warn("reading the whole table again, to replace its earlier rows", zap.String("why", broken))
	next := loading(snapshot)
	next.IsLoading = true
	next.Truncates = true
	return next, nil
}

// Rewind implements source.Source. The snapshots that the target has read may be gone, but together they have given the
// rows of the last one. So the next Read gives those rows. They are other records than the target has read, and so
// they come in a stream of their own.
func (s *Source) Rewind(ctx context.Context, read []source.Position) ([]source.Position, error) {
	s.isRewound = true
	if len(read) == 0 {
		return nil, nil
	}
	p := read[0].Table
	isUnread := p.IsLoading && !p.Truncates && !p.IsWithinStep()
	if isUnread || (p.Snapshot == 0 && !p.IsLoading) {
		return nil, nil
	}
	if p.LacksRows || p.IsLoading || p.IsWithinStep() {
		return nil, fmt.Errorf("%w: what has been read of %s is not the rows of one of its snapshots",
			source.ErrHistory, s.table.Location())
	}
	start := source.Position{Stream: read[0].Stream, Offset: 1, Table: p}
	start.Partition++
	start.Table.IsLoading = true
	_, broken, err := s.findLast(ctx, start.Table)
	if broken != "" {
		err = fmt.Errorf("%w: %s", source.ErrHistory, broken)
	}
	return []source.Position{start}, err
}

// Seek implements source.Source. It returns the earlier position itself, so that no part of a step is committed.
func (s *Source) Seek(_ context.Context, from source.Position, _ int64) (source.Position, error) {
	return from, nil
}

// Lag implements source.Source. It counts only the records of the current step.
func (s *Source) Lag() int64 { return s.lag.Load() }

// Announce implements source.Source. It moves the consumer to the last snapshot that the target has read.
func (s *Source) Announce(ctx context.Context, committed []source.Position) {
	consumer := s.config.Consumer
	if consumer.ID == "" || len(committed) == 0 {
		return
	}
	p := committed[0].Table
	consumer.NextSnapshot = max(1, p.Snapshot)
	if s.config.IsPinned && (!p.IsLoading || s.config.Start.Tag != "") {
		consumer.NextSnapshot = 0
	}
	if err := s.table.StoreConsumer(ctx, consumer); err != nil {
		s.runtime.Log.Warn("cannot store the consumer that keeps unread snapshots from expiring", zap.Error(err))
	}
}

// Close implements source.Source.
func (s *Source) Close() {}
