package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"merger/internal/catalog"
	"merger/internal/decode"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/value"
)

// A keyed source is a stream of changes to the rows of a database table whose key is known: the source declares it, or
// its messages give it. A feed is one SELECT from a source into a table. This file decides whether a table keeps a copy
// of a keyed source's current rows. The copy gives the old row of each update and delete, which a message may omit,
// fake or repeat.

// FeedsInto returns the source's feeds into a table, in the order of the script.
func (s *Source) FeedsInto(table *catalog.Table) []*Feed {
	isOther := func(feed *Feed) bool { return feed.Table.Location() != table.Location() }
	return slices.DeleteFunc(slices.Clone(s.Feeds), isOther)
}

// MayKeepCopy reports whether a table keeps a copy of the source, or may do so once a message has given the key.
func (s *Source) MayKeepCopy(table *catalog.Table) bool {
	if s.DeclaredKey != nil {
		return s.Keeping(table, s.DeclaredKey).Mode == plan.AsCopy
	}
	return s.MayLearnKey && (len(s.CopiedFeeds(table)) > 0 || s.IsScannedFor(table))
}

// CopiedFeeds returns the feeds into a table that a copy of the source would serve.
func (s *Source) CopiedFeeds(table *catalog.Table) []*Feed {
	if s.KeysEachVersion(table) {
		return nil
	}
	return s.FeedsInto(table)
}

// KeysEachVersion reports whether a table has a row for each version of a source row, so that the source's key means
// nothing to it.
func (s *Source) KeysEachVersion(table *catalog.Table) bool {
	return slices.ContainsFunc(s.FeedsInto(table), s.keysEachVersion)
}

// IsFixed reports whether an expression has the same value for every version of a source row.
func (s *Source) IsFixed(e *expr.Expr) bool {
	return s.followsFromKey(e, cmp.Or(s.DeclaredKey, &decode.SourceKey{}))
}

// MayKeepCopy reports whether a table may keep a copy of any of its sources.
func (j *Job) MayKeepCopy(table *catalog.Table) bool {
	return slices.ContainsFunc(j.Sources, func(s *Source) bool { return s.MayKeepCopy(table) })
}

// Keeping returns what a table remembers of the source, if the source's rows have the given key, which may be nil.
func (s *Source) Keeping(table *catalog.Table, key *decode.SourceKey) plan.Keeping {
	feeds := s.CopiedFeeds(table)
	isScanned := s.IsScannedFor(table)
	if key == nil || (len(feeds) == 0 && !isScanned) {
		return plan.Keeping{Mode: plan.AsEvents}
	}
	const scannedReason = "a join, a group or a rank must take back its old rows"
	if len(feeds) == 0 {
		return plan.Keeping{Mode: plan.AsCopy, Reason: scannedReason, Columns: s.ScannedColumns(table)}
	}
	rules := table.Rules
	var filled []int
	keeping := plan.Keeping{Mode: plan.AsCopy, OneToOne: true, Columns: s.ScannedColumns(table)}
	for _, feed := range feeds {
		filled = append(filled, feed.filled()...)
		keeping.OneToOne = keeping.OneToOne && s.isOneToOne(feed, key)
	}
	aggregates := rules.NeedsOldValues(filled) || rules.IgnoresRetractions(filled)
	sharesColumns := s.sharesWithSiblings(table, filled) || slices.ContainsFunc(feeds, s.hasTwin)
	switch {
	case isScanned:
		keeping.Reason = scannedReason
	case len(table.Key) == 0:
		keeping.Reason = "the table has no key, and a repeated change must not be appended again"
	case !keeping.OneToOne:
		keeping.Reason = "the table's key is not the source's"
	case aggregates:
		keeping.Reason = "an aggregate must count each row once"
	case sharesColumns:
		keeping.Reason = "rows of another source feed the same columns"
	default:
		keeping.Reason = s.needOfLeftOutValue(feeds, key)
	}
	if keeping.Reason == "" {
		return plan.Keeping{Mode: plan.AsMirror, OneToOne: true}
	}

	isMirrorLike := keeping.OneToOne && !aggregates && !sharesColumns
	keeping.IsRevocable = !isMirrorLike && !rules.RemembersHistory()
	keeping.KeepsHistory = !isMirrorLike && (rules.RemembersHistory() || rules.IgnoresRetractions(filled))
	for _, feed := range feeds {
		keeping.Columns = append(keeping.Columns, feed.reads()...)
		feedKeeping := plan.FeedKeeping{Scope: s.scopeOf(feed, key)}
		if keeping.IsRevocable {
			feedKeeping.Role = s.roleOf(feed, key)
			feedKeeping.OwnsColumns = feedKeeping.Role == value.Sole && s.fillsAlone(feed)
			feedKeeping.KeepsInputs = feedKeeping.Role == value.Revocable && rules.NeedsInputs(feed.filled())
		}
		keeping.Feeds = append(keeping.Feeds, feedKeeping)
	}
	slices.Sort(keeping.Columns)
	keeping.Columns = slices.Compact(keeping.Columns)
	return keeping
}

// sharesWithSiblings reports whether another source, several of whose rows may feed one key of a table, affects the
// same values as some columns do.
func (s *Source) sharesWithSiblings(table *catalog.Table, columns []int) bool {
	for _, other := range s.job.Sources {
		if other == s || other.DeclaredKey == nil {
			continue
		}
		for _, feed := range other.FeedsInto(table) {
			hasSiblings := !other.keysEachVersion(feed) && !other.isOneToOne(feed, other.DeclaredKey)
			if hasSiblings && table.Rules.ShareInputs(columns, feed.filled()) {
				return true
			}
		}
	}
	return slices.ContainsFunc(s.job.QueriesInto(table), func(query *StatefulQuery) bool {
		return table.Rules.ShareInputs(columns, query.Columns)
	})
}

// hasTwin reports whether another keyed source fills exactly the same columns as a feed, and may do so under the same
// key, as a database table and its archive do. A delete from one source must then leave what the other gives.
func (s *Source) hasTwin(feed *Feed) bool {
	columns := slices.Sorted(slices.Values(feed.filled()))
	for _, other := range s.job.Sources {
		if other == s || (other.DeclaredKey == nil && !other.MayLearnKey) {
			continue
		}
		for _, twin := range other.FeedsInto(feed.Table) {
			if slices.Equal(columns, slices.Sorted(slices.Values(twin.filled()))) && !feed.hasOtherKeysThan(twin) {
				return true
			}
		}
	}
	return false
}

// hasOtherKeysThan reports whether two feeds put different constants into one column of the table's key.
func (f *Feed) hasOtherKeysThan(other *Feed) bool {
	for _, output := range f.keyOutputs() {
		own, isConstant := output.AsConstant()
		differs := func(others plan.Output) bool {
			constant, isConstant := others.AsConstant()
			return others.Column == output.Column && isConstant && constant != own
		}
		if isConstant && slices.ContainsFunc(other.Outputs, differs) {
			return true
		}
	}
	return false
}

// filled returns the table's columns to which the feed can give a value.
func (f *Feed) filled() []int { return filledColumns(f.Outputs) }

// reads returns the source's columns that the feed reads. A column may be listed several times.
func (f *Feed) reads() (columns []int) {
	if f.Filter != nil {
		columns = append(columns, f.Filter.Reads...)
	}
	for _, output := range f.Outputs {
		columns = append(columns, output.Reads...)
	}
	return columns
}

// keyOutputs returns the outputs that fill the table's key.
func (f *Feed) keyOutputs() []plan.Output {
	key := f.Table.Schema.Fields.Indexes(f.Table.Key)
	isOutsideKey := func(output plan.Output) bool { return !slices.Contains(key, output.Column) }
	return slices.DeleteFunc(slices.Clone(f.Outputs), isOutsideKey)
}

// keysEachVersion reports whether the table's key reads something that differs from one change of a row to the next,
// such as the record's offset or the clock. Such a table is a history, in which each version has a row of its own.
func (s *Source) keysEachVersion(feed *Feed) bool {
	describesChange := func(column int) bool { return column >= s.Width && !s.NamesTable(column) }
	return slices.ContainsFunc(feed.keyOutputs(), func(output plan.Output) bool {
		return output.Volatile || slices.ContainsFunc(output.Reads, describesChange)
	})
}

// isOneToOne reports whether the table's key follows from the source's key, and the source's key from the table's.
func (s *Source) isOneToOne(feed *Feed, key *decode.SourceKey) bool {
	var copied []int
	for _, output := range feed.keyOutputs() {
		if !s.followsFromKey(output.Expr, key) {
			return false
		}
		if column, isCopy := output.AsLosslessColumn(); isCopy {
			copied = append(copied, column)
		}
	}
	return !slices.ContainsFunc(key.Columns, func(column int) bool { return !slices.Contains(copied, column) })
}

// followsFromKey reports whether an expression has the same value for every version of a source row.
func (s *Source) followsFromKey(e *expr.Expr, key *decode.SourceKey) bool {
	mayChange := func(column int) bool { return !slices.Contains(key.Columns, column) && !s.NamesTable(column) }
	return !e.Volatile && !slices.ContainsFunc(e.Reads, mayChange)
}

// payloadTest returns a test of whether a column is physical, and not part of the key.
func (s *Source) payloadTest(key *decode.SourceKey) func(column int) bool {
	return func(column int) bool { return column < s.Width && !slices.Contains(key.Columns, column) }
}

// needOfLeftOutValue says why the feeds need a value that an update may leave out because it has not changed, or
// returns "". A column that is computed from one such value alone needs none: it keeps what the table has stored.
func (s *Source) needOfLeftOutValue(feeds []*Feed, key *decode.SourceKey) string {
	isPayload := s.payloadTest(key)
	reason := func(reader string, columns []int) string {
		at := slices.IndexFunc(columns, func(column int) bool { return isPayload(column) && s.MayLeaveOut(column) })
		if at < 0 {
			return ""
		}
		return fmt.Sprintf("%s reads %s, which an update may leave out", reader, s.Fields[columns[at]].Name)
	}
	var reasons []string
	for _, feed := range feeds {
		// A row that an update lets through the filter has no stored values in the table.
		if feed.Filter != nil && slices.ContainsFunc(feed.Filter.Reads, isPayload) {
			reasons = append(reasons, reason("a query with a WHERE", feed.reads()))
			if s.MayShareKeys() {
				reasons = append(reasons, "a WHERE hides rows that a deferrable key may shift")
			}
		}
		for _, output := range feed.Outputs {
			// An expression takes an absent field for null, and its result does not say that the field was absent.
			_, isCopy := output.AsLosslessColumn()
			if len(output.Reads) > 1 || feed.Table.Rules.IsSequence(output.Column) || (s.Sparse && !isCopy) {
				name := feed.Table.Schema.Fields[output.Column].Name
				reasons = append(reasons, reason("the column "+name, output.Reads))
			}
		}
	}
	return cmp.Or(reasons...)
}

// scopeOf returns the conditions of a feed's filter that read only the source's key and metadata, or nil.
func (s *Source) scopeOf(feed *Feed, key *decode.SourceKey) *expr.Expr {
	isPayload := s.payloadTest(key)
	conditions := slices.DeleteFunc(feed.Filter.Conjuncts(), func(condition *expr.Expr) bool {
		return condition.Volatile || slices.ContainsFunc(condition.Reads, isPayload)
	})
	if len(conditions) == 0 {
		return nil
	}
	return expr.And(conditions...)
}

// roleOf returns the role of a feed's revocable events.
func (s *Source) roleOf(feed *Feed, key *decode.SourceKey) value.Role {
	sharesInputs := func(columns []int) bool { return feed.Table.Rules.ShareInputs(feed.filled(), columns) }
	if !s.isOneToOne(feed, key) || s.ReadsSeveralTables ||
		slices.ContainsFunc(s.job.filledByOthers(feed.Table, feed, nil), sharesInputs) {
		return value.Revocable
	}
	return value.Sole
}

// fillsAlone reports whether no other SELECT fills any of a feed's columns outside the table's key.
func (s *Source) fillsAlone(feed *Feed) bool {
	key := feed.Table.Schema.Fields.Indexes(feed.Table.Key)
	isShared := func(column int) bool { return feed.fills(column) && !slices.Contains(key, column) }
	return !slices.ContainsFunc(slices.Concat(s.job.filledByOthers(feed.Table, feed, nil)...), isShared)
}

// DescribeCopy describes the stage that keeps a table's copy of the source, for a Keeping whose mode is plan.AsCopy.
func (s *Source) DescribeCopy(key *decode.SourceKey, keeping plan.Keeping) string {
	var names []string
	for _, column := range keeping.Columns {
		names = append(names, s.Fields[column].Name)
	}
	text := fmt.Sprintf("current rows of %s: keeps (%s) for each key (%s)",
		s.Name, strings.Join(names, ", "), strings.Join(key.Fields.Names(), ", "))
	if slices.ContainsFunc(keeping.Feeds, func(feed plan.FeedKeeping) bool { return feed.KeepsInputs }) {
		text += ", and again by the table's key"
	}
	return text + ", because " + keeping.Reason
}

// Stages describes the stages that the job's changes pass on their way into a table.
func (j *Job) Stages(table *catalog.Table) (stages []string) {
	for _, s := range j.Sources {
		switch {
		case !s.MayKeepCopy(table):
		case s.DeclaredKey != nil:
			stages = append(stages, s.DescribeCopy(s.DeclaredKey, s.Keeping(table, s.DeclaredKey)))
		default:
			stages = append(stages, "current rows of "+s.Name+
				": keeps the columns in use if the messages have a key, unless the table is a plain mirror")
		}
	}
	return slices.Concat(stages, j.queryStages(table), InsertStages(table))
}
