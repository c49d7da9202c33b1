package config

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/source"
	"merger/internal/source/connector"
	"merger/internal/sql"
)

// A table source is a stored table that the job follows: it reads the rows of one snapshot, and then the changes of
// each later one. Its target is the table that it fills. Targets begin at different snapshots, so the job has one table
// source for each. A hint is an option that a FROM gives as /*+ OPTIONS(…) */.

const (
	scanModeKey    = "scan.mode"
	consumerKey    = "consumer-id"
	removedRowsKey = "merger.removed-rows"
	pollKey        = "continuous.discovery-interval"
)

// streamingHints are the hints that only a table source takes.
var streamingHints = []string{scanModeKey, consumerKey, removedRowsKey, pollKey, connector.NameOption}

// versionHints are the hints that planner.version reads.
var versionHints = []string{
	"scan.snapshot-id", "scan.tag-name", "scan.version", "scan.timestamp", "scan.timestamp-millis",
}

// tuningHints lists Paimon's options for reading that change no result here, and tuningPrefixes their families.
var (
	tuningHints = []string{
		"consumer.expiration-time", "consumer.mode", "scan.parallelism", "scan.manifest.parallelism",
		"scan.max-splits-per-task", "scan.remove-normalize", "scan.split-enumerator.mode",
	}
	tuningPrefixes = []string{"lookup.", "scan.infer-parallelism", "source.split."}
)

func isTuningHint(key string) bool {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
	return slices.Contains(tuningHints, key) || slices.ContainsFunc(tuningPrefixes, hasPrefix)
}

// followedTable is what a SourceRelation has in place of a CREATE TABLE, if it is a table source.
type followedTable struct {
	connector *connector.Connector
	name      string
	target    *catalog.Table
	// options holds the hints and the session's settings for sources.
	options map[string]string
}

func (f storedFrom) hasStreamingHint() bool {
	return slices.ContainsFunc(f.Hints, func(o sql.Option) bool { return slices.Contains(streamingHints, o.Key) })
}

// forVersion returns the FROM with only the hints that a query takes too.
func (f storedFrom) forVersion() *sql.From {
	from := new(*f.From)
	from.Hints = slices.DeleteFunc(slices.Clone(f.Hints), func(o sql.Option) bool {
		return !slices.Contains(versionHints, o.Key) && !catalog.IsReadOption(o.Key)
	})
	return from
}

// mayChange reports whether a table source would read more than the rows of one given snapshot. As in Paimon, a hint
// that names a snapshot or a time says where a streaming read starts.
func (p *planner) mayChange(from storedFrom) bool {
	version := p.version(from.forVersion())
	isPinned := from.Version != nil || from.Time != nil || version.Tag != "" || p.obeyed.isBatch
	return version.IsLatest() || !isPinned
}

// tableSourceName returns the name under which a target stores how far it has read a table source.
func (p *planner) tableSourceName(from storedFrom) string {
	name := from.table.name
	if !p.mayChange(from) {
		name += (&TableRelation{At: p.version(from.forVersion())}).suffix()
	}
	return cmp.Or(from.Hints.Map()[connector.NameOption], name)
}

// tableSource binds a FROM that names a table source.
func (p *planner) tableSource(from storedFrom, target *catalog.Table) relation {
	stored := p.tableRelation(from.forVersion(), from.table)
	followed := &followedTable{
		name:    p.tableSourceName(from),
		target:  target,
		options: slices.Concat(p.settings.forSources(), from.Hints).Map(),
	}
	read := &source.TableConfig{
		Table:    stored.Table,
		Name:     followed.name,
		Start:    stored.At,
		IsPinned: !p.mayChange(from),
		IsBatch:  p.obeyed.isBatch || !p.Restartable,
	}
	r := option.NewReader(followed.options)
	p.readScanOptions(r, read)
	read.Consumer = paimon.Consumer{
		ID:     checkedName(from.Pos, r.String(consumerKey, "")),
		Target: read.Table.NameOfTarget(target.Table),
	}
	read.IgnoresConsumer = r.Bool("consumer.ignore-progress") || read.Consumer.ID == ""
	if read.Consumer.ID == "" {
		digest := sha256.Sum256([]byte(read.Consumer.Target + "\x00" + read.Name))
		read.Consumer.ID = fmt.Sprintf("merger-%s-%.4x", path.Base(target.Location()), digest)
	}
	own := connector.ReadOwnOptions(r)
	known := slices.Concat(r.Asked(), versionHints)
	for _, hint := range from.Hints {
		switch {
		case isTuningHint(hint.Key):
			p.noteUnused("'" + hint.Key + "'")
		case !slices.Contains(known, hint.Key) && !catalog.IsReadOption(hint.Key):
			r.Fail(hint.Key, suggest.Hint(hint.Key, streamingHints), "is not supported for a table that a job reads")
		}
	}
	check(from.Pos, from.Hints, r.Err())

	followed.connector = connector.ForTable(read, catalog.KeyOf(read.Table.Schema), own)
	relation := &SourceRelation{table: followed, connector: followed.connector, physical: read.Table.Schema.Fields}
	return relationOf(&plan.Scan{Relation: relation})
}

// readScanOptions reads the options that say where a table source starts, and what it gives.
func (p *planner) readScanOptions(r *option.Reader, read *source.TableConfig) {
	mode := r.Enum(scanModeKey,
		"default", "latest-full", "full", "latest", "from-snapshot", "from-snapshot-full", "from-timestamp")
	hasTime := !read.Start.Time.IsZero()
	hasSnapshot := !read.Start.IsLatest() && !hasTime
	switch {
	case mode == "default":
	case strings.HasPrefix(mode, "from-snapshot") && !hasSnapshot:
		r.Fail(scanModeKey, "add 'scan.snapshot-id'", "is '%s', and no snapshot is named", mode)
	case mode == "from-timestamp" && !hasTime:
		r.Fail(scanModeKey, "add 'scan.timestamp-millis'", "is '%s', and no time is given", mode)
	case !strings.HasPrefix(mode, "from-") && !read.Start.IsLatest():
		r.Fail(scanModeKey, "remove one of the two", "is '%s', and a snapshot or a time is given too", mode)
	}
	startsWithChanges := mode == "latest" || (!read.Start.IsLatest() && mode != "from-snapshot-full")
	read.OnlyChanges = startsWithChanges && !read.IsPinned && !p.obeyed.isBatch
	read.IgnoresRemovals = r.Enum(removedRowsKey, "fail", "ignore") == "ignore"
	read.PollInterval = r.Duration(pollKey, 0)
	if r.Has(connector.NameOption) {
		r.Required(connector.NameOption, "orders") // This rejects an empty name.
	}
	hasKey := len(catalog.KeyOf(read.Table.Schema)) > 0
	if hasKey && read.IgnoresRemovals {
		r.Fail(removedRowsKey, "to keep deleted rows, give the table that is filled 'ignore-delete' = 'true'",
			"is only for a table without a key")
	}
	if hasKey {
		r.Enum("streaming-read-overwrite", "true")
	}
}

// jobTableSource is jobSource for a table source.
func (p *planner) jobTableSource(at sql.Pos, followed *followedTable) *jobSource {
	key := followed.name + "\x00" + followed.target.Location()
	read := followed.connector.Source.(*source.TableConfig)
	if known := p.sources[key]; known != nil {
		if !maps.Equal(known.options, followed.options) || known.Table().Table.Location() != read.Table.Location() {
			at.Fail("give one of the two another name, with /*+ OPTIONS('merger.source-name' = 'NAME') */",
				"%s is filled twice from %s, with different options", followed.target.Name, followed.name)
		}
		return known
	}
	job := p.plan.Job
	for _, other := range job.Sources {
		table := other.Table()
		if table != nil && table.Table.Location() == read.Table.Location() && table.Consumer.ID == read.Consumer.ID {
			at.Fail("give each table that is filled a 'consumer-id' of its own, or leave the option out",
				"the job reads %s twice as the consumer %s", followed.name, read.Consumer.ID)
		}
	}
	fields := read.Table.Schema.Fields
	added := &Source{Connector: followed.connector, Name: followed.name, Fields: fields, job: job}
	added.declared = fields.Names()
	job.Sources = append(job.Sources, added)
	p.sources[key] = &jobSource{Source: added, options: followed.options}
	return p.sources[key]
}

// Table returns the definition of a table source, and nil for any other source.
func (s *Source) Table() *source.TableConfig {
	table, _ := s.Source.(*source.TableConfig)
	return table
}

// NarrowedTable is Table with only the columns that the job reads. It has all columns if a bad row may be set aside,
// and later be replayed with another query.
func (s *Source) NarrowedTable() *source.TableConfig {
	if s.DeadLetters {
		return s.Table()
	}
	narrowed := new(*s.Table())
	narrowed.Wanted = make([]bool, len(s.Fields))
	var read []int
	for _, feed := range s.Feeds {
		read = append(read, feed.reads()...)
	}
	for _, table := range s.Tables() {
		read = append(read, s.ScannedColumns(table)...)
	}
	for _, column := range read {
		narrowed.Wanted[column] = true
	}
	return narrowed
}
