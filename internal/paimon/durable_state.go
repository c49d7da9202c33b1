package paimon

// A snapshot is the version of a table that one commit creates. A durable state is a sorted map that merger stores in
// the table's folder; see package state. A state manifest lists the files of all of a table's states.

// StateProperty is the snapshot property that names the state manifest. A table without states lacks it.
const StateProperty = "merger.state"

// StateManifest returns the name of the snapshot's state manifest, or "" if it has none.
func (s *Snapshot) StateManifest() string { return s.Properties[StateProperty] }
