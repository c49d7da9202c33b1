package state

import (
	"context"
	"slices"

	"merger/internal/state/manifest"
)

// DeleteMerged deletes the files that the draft has written, and has since merged into others or dropped. A draft from
// NewTemporary that lives long must call it now and then. No Reader may be open.
func (d *Draft) DeleteMerged(ctx context.Context) {
	isNamed := map[string]bool{}
	for _, state := range d.Manifest() {
		for _, file := range slices.Concat(state.Runs...) {
			isNamed[file.Name] = true
		}
	}
	d.store.DeleteUnnamed(ctx, d.Manifest(), d.written...)
	d.written = slices.DeleteFunc(d.written, func(file manifest.File) bool { return !isNamed[file.Name] })
}
