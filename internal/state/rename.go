package state

// Rename gives a state another name, if the state exists. It replaces any state with that name.
func (d *Draft) Rename(from, to string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.uses[from] = usesEntries
	d.uses[to] = usesEntries
	if moved, exists := d.states[from]; exists {
		delete(d.states, from)
		d.states[to] = moved
	}
}
