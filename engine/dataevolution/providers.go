package dataevolution

import (
	"cmp"
	"slices"

	"merger/internal/paimon"
	"merger/internal/value"
	"merger/schema"
)

// A row range is some rows with consecutive row ids, and the files that hold their columns. An update adds a file with
// only the changed columns, so each column is read from the newest file that has it. Dedicated files hold BLOB or
// VECTOR columns, and all other files are normal files. A normal file has all rows of its row range, and a dedicated
// file may have only some.

// Schemas holds the versions of a table's schema that its files were written with, by schema id.
type Schemas map[int64]*schema.Table

// columnsOf returns the columns that a file holds. A ROW in the result has only the fields that the file holds.
func (s Schemas) columnsOf(file *paimon.DataFile) schema.Fields {
	return file.Columns(s[file.SchemaID])
}

func (s Schemas) fieldIDsOf(file *paimon.DataFile) []int { return FieldIDs(s.columnsOf(file)...) }

// FieldIDs returns the field ids of some columns, by which conflicts are detected. For a ROW it returns the ids of the
// ROW's fields, since those can be written separately.
func FieldIDs(columns ...schema.Field) (ids []int) {
	for _, column := range columns {
		if column.Type.Kind != schema.Row {
			ids = append(ids, column.ID)
			continue
		}
		for _, field := range column.Type.Fields {
			ids = append(ids, field.ID)
		}
	}
	return ids
}

// Provider is a file from which a column is read.
type Provider struct {
	*paimon.DataFile
	// Written is the column as the file has it, which may be with an older name or type.
	Written schema.Field
	// Fields lists the indexes of the fields of a ROW that come from this file. It is nil for the whole column.
	Fields []int
}

// asProvider returns a file as the provider of a column, and reports false if the file lacks the column.
func (s Schemas) asProvider(file *paimon.DataFile, fieldID int) (Provider, bool) {
	columns := s.columnsOf(file)
	index := columns.IndexOfID(fieldID)
	if index < 0 {
		return Provider{}, false
	}
	return Provider{DataFile: file, Written: columns[index]}, true
}

// hasWholeColumn reports whether a provider has all fields that its column had when the file was written.
func (s Schemas) hasWholeColumn(provider Provider) bool {
	columns := s[provider.SchemaID].Fields
	whole := columns[columns.IndexOfID(provider.Written.ID)]
	return len(provider.Written.Type.Fields) == len(whole.Type.Fields)
}

// Providers returns the newest file that holds a column, or nothing if no file does, in which case the column is null.
// A null in the returned file is the column's value, and hides older values. A ROW may have several providers, for
// different fields.
//
// The rows must lie within one of the parts that SplitAtVectorFiles returns.
func (r *RowRange) Providers(schemas Schemas, column schema.Field, rows Range) []Provider {
	providers := r.normalProviders(schemas, column)
	for _, file := range r.Dedicated {
		if !isVectorFile(file) || !RangeOf(file).covers(rows) {
			continue
		}
		provider, hasColumn := schemas.asProvider(file, column.ID)
		if hasColumn && (providers == nil || file.MaxSequence > providers[0].MaxSequence) {
			providers = []Provider{provider}
		}
	}
	return providers
}

// normalProviders goes through the normal files, newest first, until each field of a column has a provider.
func (r *RowRange) normalProviders(schemas Schemas, column schema.Field) (providers []Provider) {
	fields := column.Type.Fields
	isProvided := make([]bool, len(fields))
	for _, file := range r.Files {
		provider, hasColumn := schemas.asProvider(file, column.ID)
		if !hasColumn {
			continue
		}
		isWhole := schemas.hasWholeColumn(provider)
		if isWhole && providers == nil {
			return []Provider{provider}
		}
		for i, field := range fields {
			if !isProvided[i] && schema.Fields(provider.Written.Type.Fields).IndexOfID(field.ID) >= 0 {
				isProvided[i] = true
				provider.Fields = append(provider.Fields, i)
			}
		}
		if provider.Fields != nil {
			providers = append(providers, provider)
		}
		if isWhole || !slices.Contains(isProvided, false) {
			break
		}
	}
	return providers
}

// SplitAtVectorFiles divides some of the row range's rows wherever a dedicated file of VECTOR columns starts or ends.
func (r *RowRange) SplitAtVectorFiles(rows Range) []Range {
	isOther := func(file *paimon.DataFile) bool { return !isVectorFile(file) }
	return rows.splitAt(slices.DeleteFunc(slices.Clone(r.Dedicated), isOther))
}

// BlobFiles returns the blob files of a column that overlap some rows, newest first. A blob file has a placeholder for
// each row that its update did not change. So a row's value is in the first of these files that has no placeholder for
// it.
func (r *RowRange) BlobFiles(schemas Schemas, fieldID int, rows Range) (files []*paimon.DataFile) {
	for _, file := range r.Dedicated {
		if RangeOf(file).overlaps(rows) && schemas.columnsOf(file).IndexOfID(fieldID) >= 0 {
			files = append(files, file)
		}
	}
	slices.SortStableFunc(files, func(a, b *paimon.DataFile) int { return cmp.Compare(b.MaxSequence, a.MaxSequence) })
	return files
}

// ColumnStats returns the statistics of a column in the row range. Only the statistics of the column's provider count,
// since those of an older file would rule out values that an update has written.
func (r *RowRange) ColumnStats(schemas Schemas, column schema.Field) paimon.ColumnStats {
	if column.Type.HasBlob() || column.Type.IsVector() || column.Type.Kind == schema.Row {
		return paimon.ColumnStats{}
	}
	providers := r.Providers(schemas, column, r.Range)
	if len(providers) == 0 {
		return paimon.ColumnStats{Nulls: value.Int(r.Len())}
	}
	file := providers[0].DataFile
	return file.ColumnStats(schemas[file.SchemaID], schema.Fields{column})[0]
}

// versionOf returns the id of the last snapshot that may have written a column, or 0 if no file has the column.
func (r *RowRange) versionOf(schemas Schemas, column schema.Field) (version int64) {
	for _, provider := range r.Providers(schemas, column, r.Range) {
		columns := schemas.columnsOf(provider.DataFile)
		written := provider.MaxSequence
		// A compacted file may list, for each of its columns, the id of the last snapshot that wrote the column.
		if versions := provider.WriteColumnSequence; versions != nil && len(*versions) == len(columns) {
			written = (*versions)[columns.IndexOfID(column.ID)]
		}
		version = max(version, written)
	}
	return version
}

// supersededFiles returns the normal files whose columns are all in newer files, so that they can simply be removed.
// The oldest normal file always stays, since the row range's deletion vector is stored under its name.
func (r *RowRange) supersededFiles(schemas Schemas) (superseded []*paimon.DataFile) {
	var idsInNewerFiles []int
	isProvidedHere := func(id int) bool { return !slices.Contains(idsInNewerFiles, id) }
	for i, file := range r.Files[:len(r.Files)-1] {
		ids := schemas.fieldIDsOf(file)
		if i > 0 && !slices.ContainsFunc(ids, isProvidedHere) {
			superseded = append(superseded, file)
		}
		idsInNewerFiles = append(idsInNewerFiles, ids...)
	}
	return superseded
}

// SupersededVectorFiles returns the dedicated files of VECTOR columns whose rows and columns are all in one newer file.
func (r *RowRange) SupersededVectorFiles(schemas Schemas) (superseded []*paimon.DataFile) {
	for _, file := range r.Dedicated {
		supersedes := func(other *paimon.DataFile) bool {
			return other.MaxSequence > file.MaxSequence &&
				RangeOf(other).covers(RangeOf(file)) &&
				slices.Equal(schemas.fieldIDsOf(other), schemas.fieldIDsOf(file))
		}
		if isVectorFile(file) && slices.ContainsFunc(r.Dedicated, supersedes) {
			superseded = append(superseded, file)
		}
	}
	return superseded
}
