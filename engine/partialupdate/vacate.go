package partialupdate

// VacatedHidden returns the hidden state (what the merge stores beside a row's columns) of a deleted row that remembers
// nothing. RowMerger.IsForgettable accepts such a row under any rules, so a later event of its key starts a new row.
func VacatedHidden() string { return expiredPrefix }
