package current

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/decode"
	"merger/internal/exec"
	"merger/internal/plan"
	"merger/internal/source/connector"
	"merger/internal/state"
	"merger/internal/value"
	"merger/schema"
)

// A copy holds the current rows of one source, and is stored with the table that the source fills. A feed is one SELECT
// from the source into that table. Changes (inserts, updates and deletes) wait in a buffer until a commit applies them
// to the copy.

// Source is a source of a table, under one version of the job's plan.
type Source struct {
	// Name is the name under which the table stores what it has read of the source.
	Name string
	*connector.Connector
	// Fields are the columns of a decoded row.
	Fields schema.Fields
	// Feeds lacks the functions Emit.
	Feeds []exec.FeedOptions
	// MayKeepCopy is set unless Keeping never asks for a copy.
	MayKeepCopy bool
	// Keeping says what the table remembers of rows that have a given key.
	Keeping func(*decode.SourceKey) plan.Keeping
	// KeysEachVersion is set if the table has a row for each version of a source row, from a feed that is not in Feeds.
	KeysEachVersion bool
	// IsScanned is set if a stateful query reads the source.
	IsScanned bool
	// Scanned lists the columns that stateful queries read.
	Scanned []int
}

// Copies knows how the changes in one table's buffer are encoded. It must live as long as that buffer.
type Copies struct {
	table *catalog.Table
	// mu guards the fields of each sourceCopy that say so.
	mu sync.Mutex
	// sources is in the order in which Bind has met the sources.
	sources []*sourceCopy
	// queries are the stateful queries under the newest plan. The mutex guards them.
	queries []Query
}

// sourceCopy is the part of Copies that concerns one source.
type sourceCopy struct {
	name string
	// isPartial is Description.IsPartial, or what it will be if the copy is begun now.
	isPartial atomic.Bool
	// hasRows is set once the table has a copy with a key, or a buffered change for one.
	hasRows atomic.Bool
	// hasKeylessChanges is set once a change without a key has gone past the copy.
	hasKeylessChanges atomic.Bool
	// hasDirectChanges is set once any change has gone past the copy, with a key or without.
	hasDirectChanges atomic.Bool
	// isObsolete is set if the job no longer keeps the copy up to date, so that the next commit must drop it.
	isObsolete atomic.Bool
	// described is what the Stage has last stored. Only the Stage uses it.
	described describedShapes

	// source is the source under the newest plan. Copies.mu guards it.
	source *Source
	// key is the Description.Key of the stored and the buffered rows. Copies.mu guards it.
	key string
	// shapes is in the order of creation. Copies.mu guards it.
	shapes []*shape
	// keylessShapes has a shape for each version of the plan under which the source is scanned. Copies.mu guards it.
	keylessShapes []*keylessShape
}

// shape says how the changes are buffered that have one key, under one version of the job's plan. It does not change.
type shape struct {
	source  *Source
	key     *decode.SourceKey
	keeping plan.Keeping
	// input is where the changes lie in the buffer.
	input  value.BucketID
	layout storedLayout
}

// ownsAllColumns reports whether plan.FeedKeeping.OwnsColumns holds for every feed.
func (s *shape) ownsAllColumns() bool {
	return !slices.ContainsFunc(s.keeping.Feeds, func(feed plan.FeedKeeping) bool { return !feed.OwnsColumns })
}

// NewCopies returns the Copies for an empty buffer.
func NewCopies(table *catalog.Table) *Copies { return &Copies{table: table} }

// Bind says how a source is planned from now on. States are those of the table's newest snapshot. HasGivenRows says
// that the table may already hold values from the source.
func (c *Copies) Bind(source *Source, states *state.Draft, hasGivenRows bool) error {
	stored, err := Describe(states, source.Name)
	if err != nil {
		return err
	}
	copied := c.find(source.Name)
	if copied == nil {
		if stored == nil && !source.MayKeepCopy && !source.IsScanned {
			return nil
		}
		copied = &sourceCopy{name: source.Name}
		isUnused := (stored != nil && stored.IsUnused) || states.WasEmptied(rowsPrefix+source.Name)
		copied.isPartial.Store(hasGivenRows && !isUnused)
		if stored != nil && stored.Key != "" {
			copied.key = stored.Key
			copied.isPartial.Store(stored.IsPartial)
			copied.hasRows.Store(true)
		}
		c.sources = append(c.sources, copied)
	}
	keylessShapes := copied.keylessShapes
	if source.IsScanned {
		keyless, err := newKeylessShape(source, len(keylessShapes), states, c.table.Name)
		if err != nil {
			return err
		}
		keylessShapes = append(keylessShapes, keyless)
	}
	c.mu.Lock()
	copied.source = source
	copied.keylessShapes = keylessShapes
	c.mu.Unlock()
	copied.isObsolete.Store(!source.MayKeepCopy)
	if source.MayKeepCopy && source.DeclaredKey != nil {
		_, err = c.shapeOf(copied, source, source.DeclaredKey)
	}
	return err
}

// IsEmpty reports whether no source is scanned, has a copy or may get one, so that the table needs no Stage.
func (c *Copies) IsEmpty() bool { return len(c.sources) == 0 }

func (c *Copies) find(sourceName string) *sourceCopy {
	at := slices.IndexFunc(c.sources, func(copied *sourceCopy) bool { return copied.name == sourceName })
	if at < 0 {
		return nil
	}
	return c.sources[at]
}

// shapeOf returns the shape for a key, or nil if rows with that key need no copy.
func (c *Copies) shapeOf(copied *sourceCopy, source *Source, key *decode.SourceKey) (*shape, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, known := range copied.shapes {
		if known.source == source && slices.EqualFunc(known.key.Fields, key.Fields, isSameField) {
			return known, nil
		}
	}
	keeping := source.Keeping(key)
	if keeping.Mode != plan.AsCopy {
		if !source.ReadsSeveralTables {
			copied.isObsolete.Store(true)
		}
		return nil, nil
	}
	keyText := describeKey(key, source)
	if err := checkKey(copied.key, keyText, source.Name); err != nil {
		return nil, err
	}
	copied.key = keyText
	if !copied.hasRows.Swap(true) && copied.hasKeylessChanges.Load() {
		copied.isPartial.Store(true)
	}
	made := &shape{
		source:  source,
		key:     key,
		keeping: keeping,
		input:   lsm.StageInput(strconv.Itoa(len(copied.shapes)) + "/" + source.Name),
		layout:  layoutFor(source, key, keeping, c.table),
	}
	copied.shapes = append(copied.shapes, made)
	return made, nil
}

func isSameField(a, b schema.Field) bool { return a.Name == b.Name && a.Type.Equal(b.Type) }

// truncatesInput returns where the truncates of a source lie in the buffer.
func truncatesInput(sourceName string) value.BucketID {
	return lsm.StageInput("truncates/" + sourceName)
}

// layoutFor gives a cell to each column that the feeds read, and to each value that they compute. An output that only
// copies a column shares that column's cell.
func layoutFor(source *Source, key *decode.SourceKey, keeping plan.Keeping, table *catalog.Table) storedLayout {
	layout := storedLayout{Width: len(keeping.Columns)}
	for _, column := range keeping.Columns {
		field := source.Fields[column]
		layout.Columns = append(layout.Columns, schema.Field{Name: field.Name, Type: field.Type})
		if column < source.Width {
			layout.PhysicalColumns++
		}
	}
	if keeping.OneToOne && (keeping.IsRevocable || !keeping.KeepsHistory) {
		layout.MirrorKey = key.Fields.Names()
	}
	if !keeping.IsRevocable {
		return layout
	}
	newCell := func() int {
		layout.Width++
		return layout.Width - 1
	}
	query := xxhash.New()
	for i, feed := range source.Feeds {
		stored := storedFeed{
			Role:        keeping.Feeds[i].Role,
			KeepsInputs: keeping.Feeds[i].KeepsInputs,
			IsSparse:    source.Sparse,
			DroppedCell: newCell(),
		}
		if feed.Filter != nil {
			fmt.Fprint(query, feed.Filter.Hash())
		}
		for _, output := range feed.Outputs {
			fmt.Fprint(query, output.Hash())
			field := table.Schema.Fields[output.Column]
			stored.Outputs = append(stored.Outputs, schema.Field{ID: field.ID, Name: field.Name, Type: field.Type})
			if column, isCopy := output.AsColumn(); isCopy {
				stored.OutputCells = append(stored.OutputCells, slices.Index(keeping.Columns, column))
			} else {
				stored.OutputCells = append(stored.OutputCells, newCell())
			}
		}
		layout.Feeds = append(layout.Feeds, stored)
	}
	layout.Query = strconv.FormatUint(query.Sum64(), 16)
	return layout
}
