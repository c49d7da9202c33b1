package exec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"merger/internal/decode"
	"merger/internal/plan"
	"merger/internal/source"
	"merger/internal/value"
)

// A feed is one SELECT of an INSERT. It turns each change of a source's row (an insert, an update or a delete) into
// events, which are rows on their way to a table. A retraction is an event that takes stored values back.
//
// A source is a mirror if its key is the table's key. The table's row is then all that merger keeps of the source row.
// A feed never computes a retraction from the old row in a mirror's message, which may be missing, repeated or made up.
// A delete retracts whatever is stored under its key. So does an insert or an update whose row fails the filter.

// mirror is what a feed works out for the key of a source.
type mirror struct {
	// key is the source's key for which the next four fields hold.
	key *decode.SourceKey
	// isMirror is set if the table's key is computed from just that key, and no aggregate needs an old value.
	isMirror bool
	oldRows  oldRowRules
	// sequences evaluates oldRows.otherSequences.
	sequences *Selector
	// anchor is value.Mirror.Anchor.
	anchor int

	// stream and table are those of the last change, and streamID and tableID identify them in events. A tableID of 0
	// has not been computed yet.
	stream   source.Stream
	table    string
	streamID uint16
	tableID  uint32

	// These buffers are reused for each change.
	sequenceValues []value.Value
	sequenceCells  []byte
	keyColumns     []int
}

// mirrors reports whether the source is a mirror under a key.
func (f *Feed) mirrors(key *decode.SourceKey) bool {
	m := &f.mirror
	if m.key == key {
		return m.isMirror
	}
	m.key = key
	m.oldRows = f.findOldRowRules(key.Columns)
	m.sequences = NewSelector(nil, m.oldRows.otherSequences)
	m.sequenceValues = make([]value.Value, len(f.addition.Values))
	m.anchor = f.anchor()
	m.keyColumns = m.keyColumns[:0]
	for i := range key.Fields {
		m.keyColumns = append(m.keyColumns, i)
	}
	isLeftOut := func(column int) bool { return !slices.Contains(m.oldRows.keyInputs, column) }
	m.isMirror = f.keyIsStable() && m.oldRows.keyGivesTableKey && !slices.ContainsFunc(key.Columns, isLeftOut) &&
		m.oldRows.needsOldValue == ""
	return m.isMirror
}

// keyIsStable reports whether the table has a key that reads nothing which differs from change to change, such as the
// log position.
func (f *Feed) keyIsStable() bool {
	from := f.options.Source
	isOfChange := func(column int) bool { return column >= from.Width && !from.NamesTable(column) }
	isUnstable := func(output plan.Output) bool {
		return f.fillsKey(output) && (output.Volatile || slices.ContainsFunc(output.Reads, isOfChange))
	}
	return len(f.tableKey) > 0 && !slices.ContainsFunc(f.options.Outputs, isUnstable)
}

func (f *Feed) anchor() int {
	var columns []int
	for _, output := range f.options.Outputs {
		columns = append(columns, output.Column)
	}
	return f.rules.MirrorAnchor(columns)
}

// retractMirrored is Retract for a change of a mirror.
func (f *Feed) retractMirrored(change *decode.Change) (err error) {
	rules := &f.mirror.oldRows
	if !rules.reachIsFilter || change.Kind == value.Delete {
		if reaches, err := rules.reaches(change.Row); !reaches {
			return err
		}
	}
	f.describeChange(change)
	if change.Kind != value.Delete {
		changing := rules.payload
		if change.OldKeyValues != nil {
			changing = slices.Concat(changing, rules.sourceKey)
		}
		f.hasAddition, err = f.fill(&f.addition, change.Row, change.Unchanged, changing)
		if err != nil || !f.needsRetraction(change.Kind) {
			return err
		}
	}

	retraction := &f.retraction
	retraction.Kind = value.UpdateBefore
	if change.Kind == value.Delete {
		retraction.Kind = value.Delete
	}
	retraction.Origin = f.addition.Origin
	retraction.Millis = f.addition.Millis
	retraction.Lineage = f.addition.Lineage
	retraction.Paired = f.hasAddition
	// If the row is known to pass the filter, its insert has failed for its key too, and both are bad records.
	mustHaveKey := rules.reachIsFilter && !change.KeyOnly && !f.options.DropsNulls
	if hasKey, err := f.fillByKey(rules, change.Row, !mustHaveKey); !hasKey {
		return err
	}
	retraction.Lineage.Mirror.WasLeftOut = !f.hasAddition && f.wasLeftOut(change)
	f.addSequences(change)
	return f.emitRetraction()
}

// wasLeftOut reports whether a change's message says that the source row has not passed the filter before the change.
func (f *Feed) wasLeftOut(change *decode.Change) bool {
	rules := &f.mirror.oldRows
	old := change.Before
	switch {
	case change.Kind == value.Insert:
		return true
	case change.Kind == value.Delete && !change.OldRowMayBeFake:
		old = change.Row
	}
	if old == nil || rules.reachIsFilter || rules.isKeyOnly(change, old) || ReadsUnchanged(f.options.Filter, old) {
		return false
	}
	passes, err := f.query.Passes(old)
	return !passes && err == nil
}

// needsRetraction reports whether an insert or an update gives a retraction, once its new row has been evaluated.
func (f *Feed) needsRetraction(kind value.Kind) bool {
	rules := &f.mirror.oldRows
	if f.hasAddition {
		return kind == value.UpdateAfter && rules.changesAggregate
	}
	// An insert can be a row of a second snapshot, which has changed since the first.
	return !rules.reachIsFilter && (kind == value.UpdateAfter || f.rules.TakesMirrored())
}

// addSequences gives the retraction the sequence fields that come from the source's columns. The sequence fields are
// the columns that order a key's events. Those that cannot be computed stay Cleared, and count with their stored value.
func (f *Feed) addSequences(change *decode.Change) {
	m := &f.mirror
	outputs := m.oldRows.otherSequences
	if f.retraction.Paired {
		for _, output := range outputs {
			f.retraction.Values[output.Column] = f.addition.Values[output.Column]
		}
		return
	}
	isDelete := change.Kind == value.Delete
	if len(outputs) == 0 || (isDelete && m.oldRows.isKeyOnly(change, change.Row)) {
		return
	}
	if _, err := m.sequences.ProjectAroundUnchanged(change.Row, m.sequenceValues); err != nil {
		return
	}
	if !isDelete || change.OldRowMayBeFake || f.retraction.Lineage.Mirror.WasLeftOut {
		// The merge weighs these values against the stored ones.
		m.sequenceCells = value.AppendCells(m.sequenceCells[:0], m.sequenceValues)
		f.retraction.Lineage.Mirror.Sequences = value.View(m.sequenceCells)
		return
	}
	for _, output := range outputs {
		if v := m.sequenceValues[output.Column]; v.Valid {
			f.retraction.Values[output.Column] = v
		}
	}
}

// describeChange sets the lineage of the addition, which is the event for the change's new row.
func (f *Feed) describeChange(change *decode.Change) {
	lineage := &f.addition.Lineage
	if !f.rules.TakesMirrored() {
		lineage.Role = value.Plain
		return
	}
	m := &f.mirror
	f.identify(change.Table)
	*lineage = value.Lineage{
		Role:        value.Mirrored,
		Version:     change.Version,
		Transaction: change.Transaction,
		Shard:       change.Shard,
		Mirror:      value.Mirror{Table: m.tableID, Stream: m.streamID, Anchor: m.anchor, Change: change.Kind},
	}
	if change.Transaction != 0 {
		lineage.Mirror.Digest, lineage.Mirror.OldDigest = Digests(change, f.options.Source.Width)
		lineage.Mirror.IsOldRowBlank = HasBlankOldRow(change, f.options.Source.Width)
	}
	if change.OldKeyValues != nil || change.NewKeyValues != nil {
		f.describeKeyChange(change, lineage)
	}
}

// describeKeyChange adds to the lineage of one half of a change of the source's key.
func (f *Feed) describeKeyChange(change *decode.Change, lineage *value.Lineage) {
	m := &f.mirror
	encode := func(values []value.Value) []byte {
		return value.AppendKey(nil, change.Key.Fields, m.keyColumns, values)
	}
	oldKey, newKey := change.OldKeyValues, change.KeyValues
	otherKey := oldKey
	if change.Kind == value.Delete {
		oldKey, newKey = change.KeyValues, change.NewKeyValues
		otherKey = newKey
	}
	lineage.OtherKey = value.View(encode(otherKey))
	mayLackValue := func(output plan.Output) bool {
		return slices.ContainsFunc(output.Reads, f.options.Source.MayLeaveOut)
	}
	if !slices.ContainsFunc(f.options.Outputs, mayLackValue) || !f.reachesKey(change, oldKey) {
		return
	}

	// Moves are stored, so the hashed text must not change.
	version := change.Version
	text := fmt.Appendf(nil, "%x %x %d ", encode(oldKey), encode(newKey), m.tableID)
	switch {
	case version.Step > 1:
		// The step is the database's own position, which unlike Position is not raised after a failover.
		text = fmt.Appendf(text, "%d %d", version.Step, version.Millis)
	case version.Position != 0:
		text = fmt.Append(text, version.Position)
	case m.stream.Path != "":
		// One line holds both halves, and many lines may have the same time.
		text = fmt.Appendf(text, "%s %d", m.stream.Path, f.addition.Origin.Offset)
	default:
		text = fmt.Append(text, version.Millis)
	}
	for _, output := range f.outputsWhere(f.fillsKey) {
		text = append(text, output.Fingerprint...)
	}
	if m.anchor >= 0 {
		text = fmt.Appendf(text, " %d", f.options.Table.Schema.Fields[m.anchor].ID)
	}
	lineage.Mirror.Move = max(1, xxhash.Sum64(text))
}

// reachesKey reports whether the feed may have stored the row of a change under another key.
func (f *Feed) reachesKey(change *decode.Change, key []value.Value) bool {
	row := slices.Clone(change.Row)
	for i, column := range change.Key.Columns {
		row[column] = key[i]
	}
	reaches, _ := f.mirror.oldRows.reaches(row) // An error makes the delete a bad record.
	return reaches
}

// identify computes the ids of the current stream, and of the change's database table.
func (f *Feed) identify(table string) {
	m := &f.mirror
	var stream source.Stream
	if f.options.Stream != nil {
		stream = *f.options.Stream
	}
	if m.tableID != 0 && m.stream == stream && m.table == table {
		return
	}
	m.stream = stream
	m.table = strings.Clone(table)
	m.streamID = StreamID(stream)
	topic := ""
	if f.options.Source.HasSeveralTopics {
		topic = stream.Topic
	}
	m.tableID = tableID(f.options.SourceName, topic, table)
}

// tableID returns value.Mirror.Table, which is never 0. Rows store it, so it must not change.
func tableID(sourceName, topic, table string) uint32 {
	return max(1, uint32(xxhash.Sum64String(sourceName+"\x00"+topic+"\x00"+table)))
}

// StreamID returns value.Mirror.Stream. The partitions of one topic have different ids. Rows store it, so it must not
// change.
func StreamID(stream source.Stream) uint16 {
	if stream.Topic == "" {
		return 0
	}
	const ids = 1<<16 - 1
	return uint16(1 + (xxhash.Sum64String(stream.Topic)%ids+uint64(stream.Partition))%ids)
}
