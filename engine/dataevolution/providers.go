package dataevolution

import (
	"cmp"
	"slices"

	"merger/internal/paimon"
	"merger/internal/value"
	"merger/schema"
)

// Schemas holds, by id, the definitions that files were written under.
type Schemas map[int64]*schema.Table

// IDs returns what conflicts are judged by: a column's id, or those of its fields if it is a ROW.
func IDs(columns ...schema.Field) (ids []int) {
	for _, f := range columns {
		if f.Type.Kind != schema.Row {
			ids = append(ids, f.ID)
		}
		for i := 0; f.Type.Kind == schema.Row && i < len(f.Type.Fields); i++ {
			ids = append(ids, f.Type.Fields[i].ID)
		}
	}
	return ids
}

func (s Schemas) fieldIDs(f *paimon.DataFile) []int { return IDs(f.Columns(s[f.SchemaID])...) }

// Provider is a file that a column is read from.
type Provider struct {
	*paimon.DataFile
	// Written is the column as the file has it. Of a ROW it provides the fields at these places, or all if they are nil.
	Written schema.Field
	Fields  []int
}

func (s Schemas) holders(files []*paimon.DataFile, fieldID int, visit func(Provider) (more bool)) {
	for _, f := range files {
		columns := f.Columns(s[f.SchemaID])
		if at := columns.IndexOfID(fieldID); at >= 0 && !visit(Provider{DataFile: f, Written: columns[at]}) {
			return
		}
	}
}

// Providers returns the newest file that holds a column for some rows, or none. A null that it stores hides older values. Each
// field of a ROW may have a provider of its own. The rows must lie within one of Cut's pieces.
func (g *Group) Providers(s Schemas, column schema.Field, rows Range) (providers []Provider) {
	missing := schema.Fields(column.Type.Fields).Indexes(schema.Fields(column.Type.Fields).Names())
	s.holders(g.Files, column.ID, func(p Provider) bool {
		all := s[p.SchemaID].Fields
		whole := len(p.Written.Type.Fields) == len(all[all.IndexOfID(column.ID)].Type.Fields)
		if whole && providers == nil {
			providers = []Provider{p}
			return false
		}
		missing = slices.DeleteFunc(missing, func(at int) bool {
			has := schema.Fields(p.Written.Type.Fields).IndexOfID(column.Type.Fields[at].ID) >= 0
			if has {
				p.Fields = append(p.Fields, at)
			}
			return has
		})
		if p.Fields != nil {
			providers = append(providers, p)
		}
		return !whole && len(missing) > 0
	})
	s.holders(g.Dedicated, column.ID, func(p Provider) bool {
		if p.Home() == paimon.InVectorFile && RangeOf(p.DataFile).covers(rows) && (providers == nil || p.MaxSequence > providers[0].MaxSequence) {
			providers = []Provider{p}
		}
		return true
	})
	return providers
}

// Cut divides some rows where a vector file starts or ends.
func (g *Group) Cut(rows Range) []Range {
	return cut(rows, slices.DeleteFunc(slices.Clone(g.Dedicated), func(f *paimon.DataFile) bool { return f.Home() != paimon.InVectorFile }))
}

func cut(rows Range, files []*paimon.DataFile) (pieces []Range) {
	cuts := []int64{rows.First, rows.End}
	for _, f := range files {
		if common := RangeOf(f).Common(rows); common.Len() > 0 {
			cuts = append(cuts, common.First, common.End)
		}
	}
	slices.Sort(cuts)
	for cuts = slices.Compact(cuts); len(cuts) > 1; cuts = cuts[1:] {
		pieces = append(pieces, Range{cuts[0], cuts[1]})
	}
	return pieces
}

// Blobs returns the blob files of a column that have any of some rows, newest first. A row's value is in the first that
// decides it.
func (g *Group) Blobs(s Schemas, fieldID int, rows Range) (files []*paimon.DataFile) {
	s.holders(g.Dedicated, fieldID, func(p Provider) bool {
		if RangeOf(p.DataFile).overlaps(rows) {
			files = append(files, p.DataFile)
		}
		return true
	})
	slices.SortStableFunc(files, func(a, b *paimon.DataFile) int { return cmp.Compare(b.MaxSequence, a.MaxSequence) })
	return files
}

// Extent returns what is known of a column's values. Only its provider's statistics count: an older file's would rule
// out new values.
func (g *Group) Extent(s Schemas, column schema.Field) paimon.Extent {
	if t := column.Type; t.HasBlob() || t.IsVector() || t.Kind == schema.Row {
		return paimon.Extent{}
	}
	for _, p := range g.Providers(s, column, g.Range) {
		return p.Extents(s[p.SchemaID], schema.Fields{column})[0]
	}
	return paimon.Extent{Nulls: value.Int(g.Len())}
}

// VersionOf returns the last snapshot that may have written a column of a normal file, or 0 if none has.
func (g *Group) VersionOf(s Schemas, column schema.Field) (version int64) {
	for _, p := range g.Providers(s, column, g.Range) {
		columns := p.Columns(s[p.SchemaID])
		own := p.MaxSequence
		if each := p.WriteColumnSequence; each != nil && len(*each) == len(columns) {
			own = (*each)[columns.IndexOfID(column.ID)]
		}
		version = max(version, own)
	}
	return version
}

// ColumnVersions returns what a compaction's file must say of its columns, so that their indexes still count as fresh. It
// returns nil if the file's own version is that of each.
func (t Task) ColumnVersions(s Schemas, columns schema.Fields) *[]int64 {
	versions := make([]int64, len(columns))
	for i, column := range columns {
		for _, g := range t {
			versions[i] = max(versions[i], g.VersionOf(s, column))
		}
	}
	if _, highest := t.Versions(); slices.Min(versions) == highest {
		return nil
	}
	return &versions
}

// superseded returns the normal files that provide nothing any more, and can go without a rewrite.
func (g *Group) superseded(s Schemas) (files []*paimon.DataFile) {
	var newer []int
	for i, f := range g.Files[:len(g.Files)-1] {
		ids := s.fieldIDs(f)
		if i > 0 && !slices.ContainsFunc(ids, func(id int) bool { return !slices.Contains(newer, id) }) {
			files = append(files, f)
		}
		newer = append(newer, ids...)
	}
	return files
}

// HiddenVectors is the same for vector files.
func (g *Group) HiddenVectors(s Schemas) (files []*paimon.DataFile) {
	for _, f := range g.Dedicated {
		if f.Home() == paimon.InVectorFile && slices.ContainsFunc(g.Dedicated, func(other *paimon.DataFile) bool {
			return other.MaxSequence > f.MaxSequence && RangeOf(other).covers(RangeOf(f)) && slices.Equal(s.fieldIDs(other), s.fieldIDs(f))
		}) {
			files = append(files, f)
		}
	}
	return files
}

// Number gives the files of one write their row ids, from one on. Each blob column's files follow each other.
func Number(files []*paimon.DataFile, first int64) {
	written := map[string]int64{}
	for _, f := range files {
		kind := string(rune(f.Home()))
		if f.Home() == paimon.InBlobFile {
			kind += (*f.WriteColumns)[0]
		}
		f.FirstRowID = new(first + written[kind])
		written[kind] += f.Rows
	}
}
