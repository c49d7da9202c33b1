// Package keyless reads and changes tables that have no primary key: append tables, with or without Paimon's data
// evolution, and tables with the option 'merger.key'. That option names key columns, by which a job finds the stored
// rows and updates ("patches") them.
//
// Under data evolution, every row has a row id. A row range is some consecutive row ids, with the files that hold their
// columns. An update adds a file with only the changed columns, and a reader takes each column from the newest file
// that has it. A delete marks the row in the row range's deletion vector. In a plain append table, each file is a row
// range.
//
// A [View] is the table at one snapshot. A [Draft] writes the files for a change of a View. A [Writer] commits that
// change to whatever the table has become meanwhile, or finds that another commit conflicts with it. The rules for
// conflicts and compactions are in engine/dataevolution.
//
// Here a row is the table's columns, followed by _ROW_ID and _SEQUENCE_NUMBER.
//
// Goroutines may share a View. One goroutine drives a Draft or a Writer, which work on row ranges in parallel.
package keyless
