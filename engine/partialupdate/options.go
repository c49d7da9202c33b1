package partialupdate

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/schema"
)

const (
	sequenceFieldKey   = "sequence.field"
	defaultFunctionKey = "fields.default-aggregate-function"
	removeOnGroupKey   = "partial-update.remove-record-on-sequence-group"
	rowOwnerKey        = "merger.row-owner"
	groupSuffix        = "sequence-group"
)

// fieldSuffixes are the options that Paimon defines below fields.NAME.
var fieldSuffixes = []string{
	groupSuffix, "aggregate-function", "ignore-retract", "sum.fail-on-overflow", "product.fail-on-overflow", "distinct",
	"list-agg-delimiter", "nested-key", "nested-sequence-field", "nested-key-null-strategy", "count-limit", "ts-field",
	"default-value", "stats-mode",
}

// optionParser builds Rules from a table's options. Its Reader keeps the first error.
type optionParser struct {
	*option.Reader
	rules *Rules
	// sortedKeys lists the keys of the table's options.
	sortedKeys []string
	// sequenceField lists the columns of the option sequence.field.
	sequenceField []int
	// descending is set if, of two rows with one key, the row with the lower values in sequence.field is the newer.
	descending bool
}

// New checks a table's merge options, and binds them to its columns. Its errors are of type *option.Error.
func New(table *schema.Table) (*Rules, error) {
	options := option.NewReader(table.Options)
	r := &Rules{
		fields:             table.Fields,
		key:                table.Fields.Indexes(table.PrimaryKey),
		engine:             options.Enum("merge-engine", deduplicate, partialUpdate, aggregation, firstRow),
		rowKindColumn:      -1,
		ignoreUpdateBefore: options.Bool("ignore-update-before"),
		tombstoneTTL:       options.Duration("merger.tombstone-ttl", -1),
		groupOf:            make([]*sequenceGroup, len(table.Fields)),
		ungroupedMemberOf:  make([]*groupMember, len(table.Fields)),
	}
	for column, field := range table.Fields {
		if field.Type.NotNull {
			r.notNull = append(r.notNull, column)
		}
	}
	p := &optionParser{Reader: options, rules: r, sortedKeys: slices.Sorted(maps.Keys(table.Options))}
	// Each step relies on the steps before it having succeeded.
	steps := []func(){
		p.checkFieldOptions, p.readRowKindOptions, p.readSequenceField, p.readDeclaredGroups, p.readUngroupedColumns,
		p.readRemovalOptions,
	}
	for _, step := range steps {
		step()
		if p.Err() != nil {
			return nil, p.Err()
		}
	}
	r.assignSlots()
	return r, nil
}

// resolve returns the columns that an option names. It returns nil if a name is unknown or repeated.
func (p *optionParser) resolve(key string, names []string) []int {
	fields := p.rules.fields
	for i, name := range names {
		if fields.Index(name) < 0 {
			hint := suggest.Hint(name, fields.Names())
			p.Fail(key, hint, "names the column %s, which the table lacks", quoteIfUnclear(name))
			return nil
		}
		if slices.Contains(names[:i], name) {
			p.Fail(key, "list it once", "names the column %s twice", name)
			return nil
		}
	}
	return fields.Indexes(names)
}

// quoteIfUnclear quotes a name that is empty, or that has spaces around it.
func quoteIfUnclear(name string) string {
	if name == "" || name != strings.TrimSpace(name) {
		return strconv.Quote(name)
	}
	return name
}

// checkFieldOptions refuses an option below "fields." whose column or suffix is unknown. Paimon would ignore such an
// option, and so silently merge the column by another rule.
func (p *optionParser) checkFieldOptions() {
	for _, key := range p.sortedKeys {
		rest, isFieldOption := strings.CutPrefix(key, "fields.")
		if !isFieldOption || key == defaultFunctionKey {
			continue
		}
		names, suffix, hasSuffix := strings.Cut(rest, ".")
		if !hasSuffix {
			p.Fail(key, "write 'fields.<column>.<option>' or '"+defaultFunctionKey+"'", "is not an option")
		}
		p.resolve(key, strings.Split(names, ","))
		if !slices.Contains(fieldSuffixes, suffix) {
			p.Fail(key, suggest.Hint(suffix, fieldSuffixes), "ends in %s, which is not an option of a column", suffix)
		}
	}
}

func (p *optionParser) readRowKindOptions() {
	r := p.rules
	// Paimon still accepts the older names of ignore-delete. A later name in this list overrides an earlier name.
	for _, prefix := range []string{"deduplicate.", "first-row.", "partial-update.", ""} {
		if p.Has(prefix + "ignore-delete") {
			r.ignoreDelete = p.Bool(prefix + "ignore-delete")
		}
	}
	p.readRowKindField()
	if r.engine == partialUpdate || r.engine == aggregation {
		r.removeOnDelete = p.Bool(r.removeOnDeleteKey())
	}
}

func (r *Rules) removeOnDeleteKey() string { return r.engine + ".remove-record-on-delete" }

func (p *optionParser) readRowKindField() {
	const key = "rowkind.field"
	name, isSet := p.Lookup(key)
	if !isSet {
		return
	}
	columns := p.resolve(key, []string{name})
	if columns == nil {
		return
	}
	p.rules.rowKindColumn = columns[0]
	if dataType := p.rules.fields[columns[0]].Type; !dataType.Kind.IsText() {
		p.Fail(key, "use a STRING column that holds +I, -U, +U or -D",
			"names the column %s, which is %s", name, dataType)
	}
}

func (p *optionParser) readSequenceField() {
	p.sequenceField = p.resolve(sequenceFieldKey, p.List(sequenceFieldKey, ","))
	p.descending = p.Enum("sequence.field.sort-order", "ascending", "descending") == "descending"
	if len(p.sequenceField) > 0 && p.rules.engine == firstRow {
		p.Fail(sequenceFieldKey, "remove it, or use deduplicate with 'sequence.field.sort-order' = 'descending'",
			"cannot be used with the first-row engine")
	}
	for _, column := range p.sequenceField {
		if key := p.fieldOptionKey(column, "aggregate-function"); p.Has(key) {
			p.Fail(key, "remove the function", "aggregates a column of '%s'", sequenceFieldKey)
		}
	}
}

func (p *optionParser) fieldOptionKey(column int, suffix string) string {
	return "fields." + p.rules.fields[column].Name + "." + suffix
}

// readRemovalOptions reads and checks the options by which a retraction (a delete, or the old row of an update) removes
// a whole row.
func (p *optionParser) readRemovalOptions() {
	r := p.rules
	if r.engine != partialUpdate {
		p.checkRemovalWithoutGroups()
		return
	}
	switch {
	case r.removeOnDelete && r.ignoreDelete:
		p.failConflict(r.removeOnDeleteKey(), "ignore-delete")
	case r.removeOnDelete && len(r.declared) > 0:
		hint := "use '" + removeOnGroupKey + "' or '" + rowOwnerKey + "'"
		p.Fail(r.removeOnDeleteKey(), hint, "cannot be combined with sequence groups")
	case p.Has(removeOnGroupKey) && r.ignoreDelete:
		p.failConflict(removeOnGroupKey, "ignore-delete")
	case p.Has(removeOnGroupKey) && p.Has(rowOwnerKey):
		p.failConflict(rowOwnerKey, removeOnGroupKey)
	}
	for _, group := range p.groupsNamedBy(removeOnGroupKey) {
		group.removesRow = true
	}
	for _, group := range p.groupsNamedBy(rowOwnerKey) {
		group.ownsRow = true
		r.hasRowOwners = true
	}
}

// checkRemovalWithoutGroups is readRemovalOptions for the merge engines other than partial-update, which have no
// sequence groups.
func (p *optionParser) checkRemovalWithoutGroups() {
	r := p.rules
	if p.Has(rowOwnerKey) {
		p.Fail(rowOwnerKey, "set 'merge-engine' = 'partial-update'", "needs sequence groups")
	}
	if !r.removeOnDelete {
		return
	}
	for _, member := range r.ungrouped.aggregated {
		if key := p.fieldOptionKey(member.column, "ignore-retract"); p.Bool(key) {
			p.failConflict(r.removeOnDeleteKey(), key)
		}
	}
}

func (p *optionParser) failConflict(key, otherKey string) {
	p.Fail(key, "remove one of the two", "cannot be combined with '%s'", otherKey)
}

// groupsNamedBy returns the sequence groups whose sequence fields an option lists. A sequence group is a set of columns
// that are updated together, in the order of its sequence fields' values.
func (p *optionParser) groupsNamedBy(key string) (groups []*sequenceGroup) {
	for _, column := range p.resolve(key, p.List(key, ",")) {
		group := p.rules.groupOrderedBy(column)
		if group == nil {
			p.Fail(key, "name the <sequence> of a 'fields.<sequence>.sequence-group'",
				"names the column %s, which is not the sequence field of a group", p.rules.fields[column].Name)
			continue
		}
		groups = append(groups, group)
	}
	return groups
}
