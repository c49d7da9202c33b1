package option

import (
	"slices"
	"strings"
)

// Keys returns the keys that are set and start with the Reader's prefix, sorted and without that prefix. Unlike Lookup,
// it does not record the keys as looked up, so UnaskedKeys still returns them.
func (r *Reader) Keys() []string {
	var keys []string
	for key := range r.values {
		if name, inView := strings.CutPrefix(key, r.prefix); inView {
			keys = append(keys, name)
		}
	}
	slices.Sort(keys)
	return keys
}

// UnaskedKeys is like Keys, but leaves out the keys that have been looked up.
func (r *Reader) UnaskedKeys() []string {
	return slices.DeleteFunc(r.Keys(), func(key string) bool { return slices.Contains(r.Asked(), r.prefix+key) })
}
