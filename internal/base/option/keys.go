package option

import (
	"slices"
	"strings"
)

// Keys returns the view's keys that are set, in order and without the view's prefix. That is not asking for them.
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

// UnaskedKeys returns those of Keys that nothing has looked up.
func (r *Reader) UnaskedKeys() []string {
	return slices.DeleteFunc(r.Keys(), func(key string) bool { return slices.Contains(r.Asked(), r.prefix+key) })
}
