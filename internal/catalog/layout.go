package catalog

import (
	"fmt"
	"maps"
	"slices"

	"merger/internal/iceberg"
	"merger/internal/paimon"
	"merger/schema"
)

// WithLayout returns a copy of a definition with the options that merger will store. It sets the options that describe
// the files that merger writes, so that Paimon reads those files correctly, and it leaves out secrets.
//
// It also returns a sentence for each of the user's options that it has changed or left out.
func WithLayout(d *schema.Table) (stored *schema.Table, overrides []string) {
	kind := kindOf(d)
	options := &storedOptions{values: map[string]string{}}
	for _, key := range slices.Sorted(maps.Keys(d.Options)) {
		if HoldsSecret(d, key) || !kind.stores(key) {
			options.report("'%s' is not stored", key)
		} else {
			options.values[key] = d.Options[key]
		}
	}
	options.renameIcebergOption()
	if !options.is("file.format", "") {
		options.set("file.format", "parquet")
	}
	kind.setLayoutOptions(options)

	stored = new(*d)
	stored.Options = options.values
	return stored, options.overrides
}

// storedOptions holds the results of WithLayout while they are being built.
type storedOptions struct {
	values    map[string]string
	overrides []string
}

func (o *storedOptions) report(format string, args ...any) {
	o.overrides = append(o.overrides, fmt.Sprintf(format, args...))
}

// is reports whether an option has one of the given values. An option that is not set has the value "".
func (o *storedOptions) is(key string, values ...string) bool {
	return slices.Contains(values, normalised(o.values[key]))
}

// set sets an option, and reports an override if the user gave it a different value.
func (o *storedOptions) set(key, value string) {
	if old, isGiven := o.values[key]; isGiven && !o.is(key, value) {
		o.report("'%s' is stored as '%s', not '%s'", key, value, old)
	}
	o.values[key] = value
}

// renameIcebergOption stores Paimon's option for Iceberg metadata under merger's own name, paimon.IcebergOption. Under
// Paimon's name, a later Flink job would write Iceberg metadata that includes the rows that are marked as deleted.
func (o *storedOptions) renameIcebergOption() {
	storage, isGiven := o.values[iceberg.StorageKey]
	if !isGiven {
		return
	}
	if o.is(iceberg.StorageKey, "disabled") {
		delete(o.values, paimon.IcebergOption)
		return
	}
	delete(o.values, iceberg.StorageKey)
	o.values[paimon.IcebergOption] = storage
	o.report("'%s' is stored as '%s'", iceberg.StorageKey, paimon.IcebergOption)
}
