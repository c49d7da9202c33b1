package keyless

import (
	"context"
	"fmt"
	"io"
	"slices"

	"merger/engine/dataevolution"
	"merger/engine/partialupdate"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/paimon/datafile"
	"merger/internal/value"
	"merger/schema"
)

// providers are the open files that some rows of a group are read from.
type providers struct {
	*View
	request
	group *dataevolution.Group
	rows  dataevolution.Range

	// fillers each fill some columns of a batch. Those of blobs come last, and see one row at a time.
	fillers, blobs []func(*batch) error
	// sequential is set if a filler must be called for every row.
	sequential bool
	env        expr.Env

	parquet  map[*paimon.DataFile]*datafile.Columns
	sidecars map[*paimon.DataFile]*sidecar
	closers  []io.Closer
}

func (p *providers) close() {
	for _, c := range p.closers {
		_ = c.Close() // They were only read.
	}
}

func (p *providers) fill(b *batch) error {
	for i, at := 0, len(p.fields()); p.wanted[at] && i < b.rows; i++ {
		b.row(i)[at] = value.Int(b.rowID + int64(i))
	}
	for _, fill := range p.fillers {
		if err := fill(b); err != nil {
			return err
		}
	}
	p.env.Row = b.row(0)
	if len(p.blobs) > 0 && p.filter != nil && !b.masked[0] {
		b.masked[0] = !p.filter.Eval(&p.env).True()
	}
	for i := 0; i < len(p.blobs) && !b.masked[0] && p.env.Err == nil; i++ {
		p.env.Err = p.blobs[i](b)
	}
	return p.env.Err
}

// open fills those columns of a batch that never change, and prepares the fillers of the others.
func (p *providers) open(ctx context.Context, b *batch) error {
	partition, err := p.partitionRow(p.group.Bucket)
	p.parquet = map[*paimon.DataFile]*datafile.Columns{}
	p.sidecars = map[*paimon.DataFile]*sidecar{}
	fields := p.fields()
	if p.wanted[len(fields)+1] {
		b.fillColumn(len(fields)+1, value.Int(p.group.Version()))
	}
	if f := p.filter; f != nil && (f.Volatile || slices.ContainsFunc(f.Reads, func(c int) bool { return c < len(fields) && fields[c].Type.HasBlob() })) {
		p.filter = nil
	}
	for column := 0; column < len(fields) && err == nil; column++ {
		switch {
		case !p.wanted[column]:
		case p.isPartition(column):
			b.fillColumn(column, partition[column])
		default:
			err = p.openColumn(ctx, column)
		}
	}
	if err != nil || p.upgrade == nil {
		return err
	}
	return p.openState(ctx)
}

// openState reads the hidden state, which each normal file has whole.
func (p *providers) openState(ctx context.Context) error {
	f := p.group.Files[0]
	file, err := p.openParquet(ctx, dataevolution.Provider{DataFile: f})
	if err == nil {
		err = file.Want(&datafile.StateField, &datafile.StateField, 0)
	}
	if err != nil {
		return err
	}
	var upgrade *partialupdate.Upgrade
	if f.SchemaID != p.table.Schema.ID {
		upgrade, err = p.upgrade(ctx, f.SchemaID)
	}
	var stored [batchRows]value.Value
	p.fillers = append(p.fillers, func(b *batch) error {
		err := file.Fill(stored[:], 1, b.rows)
		copy(b.states[:], stored[:b.rows])
		for i := 0; i < b.rows && upgrade != nil && err == nil; i++ {
			row := value.Row{Values: b.row(i), Hidden: stored[i].S}
			err = upgrade.Hidden(&row)
			b.states[i] = mergeStateOf(&row)
		}
		return err
	})
	return err
}

func (p *providers) openColumn(ctx context.Context, column int) error {
	field := &p.fields()[column]
	describes := p.reading.Descriptors || slices.Contains(p.copied, column)
	if paimon.HomeOf(p.table.Schema, *field) == paimon.InBlobFile {
		blobs := p.newBlobColumn(p.group, field, p.rows)
		p.closers = append(p.closers, blobs)
		p.blobs = append(p.blobs, func(b *batch) (err error) {
			b.cells[column], err = blobs.value(ctx, b.rowID, describes)
			return err
		})
		return nil
	}
	files := p.group.Providers(p.schemas, *field, p.rows)
	switch {
	case len(files) == 0 && field.Type.NotNull:
		return fmt.Errorf("no file of %s has the NOT NULL column %s for the rows %s; fill it with UPDATE", p.table.Location(), field.Name, p.rows)
	case len(files) == 0:
		return nil
	case len(files) > 1:
		return p.openParts(ctx, files, column)
	case field.Type.Blob && !describes:
		sources := p.table.NewBlobSources(ctx)
		p.closers = append(p.closers, sources)
		p.blobs = append(p.blobs, func(b *batch) (err error) {
			b.cells[column], err = sources.Resolve(b.cells[column])
			return err
		})
	}
	f := files[0]
	if p.selected != nil && p.upgrade == nil && f.Sidecar() != "" && p.reading.PrefersSidecar(int64(p.selected.GetCardinality()), p.group) {
		return p.openSidecar(ctx, f, column)
	}
	if p.parquet[f.DataFile] == nil {
		file, err := p.openParquet(ctx, f)
		if err != nil {
			return err
		}
		p.parquet[f.DataFile] = file
		p.fillers = append(p.fillers, func(b *batch) error { return file.Fill(b.cells, b.width, b.rows) })
	}
	return p.parquet[f.DataFile].Want(&f.Written, field, column)
}

func (p *providers) openParquet(ctx context.Context, f dataevolution.Provider) (*datafile.Columns, error) {
	file, err := p.table.OpenBare(ctx, p.group.Bucket, f.DataFile, p.rows.First-dataevolution.RangeOf(f.DataFile).First)
	if err == nil {
		p.closers = append(p.closers, file)
		p.sequential = true
	}
	return file, err
}

// openParts puts a ROW together from several files. It is NULL only where all of them have NULL.
func (p *providers) openParts(ctx context.Context, files []dataevolution.Provider, column int) error {
	field := &p.fields()[column]
	parts := make([][batchRows]value.Value, len(files))
	for i, f := range files {
		file, err := p.openParquet(ctx, f)
		if err == nil {
			err = file.Want(&f.Written, field, 0)
		}
		if err != nil {
			return err
		}
		p.fillers = append(p.fillers, func(b *batch) error { return file.Fill(parts[i][:], 1, b.rows) })
	}
	members := make([]value.Value, len(field.Type.Fields))
	theirs := []value.Value(nil)
	p.fillers = append(p.fillers, func(b *batch) error {
		for row := range b.rows {
			clear(members)
			exists := false
			for i, f := range files {
				theirs = parts[i][row].Members(theirs[:0])
				if parts[i][row].Valid {
					exists = true
					for _, at := range f.Fields {
						members[at] = theirs[at]
					}
				}
			}
			b.row(row)[column] = (value.Value{})
			if exists {
				b.row(row)[column] = value.Nest(members)
			}
		}
		return nil
	})
	return nil
}

// sidecar fills some columns of the rows that are not masked.
type sidecar struct {
	*paimon.SidecarReader
	written schema.Fields
	columns []sidecarColumn
	values  []value.Value
}

type sidecarColumn struct {
	from, to int
	convert  value.Conversion
}

func (p *providers) openSidecar(ctx context.Context, f dataevolution.Provider, column int) (err error) {
	s := p.sidecars[f.DataFile]
	if s == nil {
		s = &sidecar{written: f.Columns(p.schemas[f.SchemaID])}
		s.SidecarReader, err = p.table.OpenSidecar(ctx, p.group.Bucket, f.DataFile, s.written)
		if err != nil {
			return err
		}
		p.sidecars[f.DataFile] = s
		p.closers = append(p.closers, s)
		p.fillers = append(p.fillers, s.fill)
	}
	now := &p.fields()[column]
	convert, fits := value.Converter(&f.Written.Type, &now.Type)
	s.columns = append(s.columns, sidecarColumn{s.written.IndexOfID(now.ID), column, convert})
	if !fits {
		return fmt.Errorf("another engine has changed the column %s of %s to %s, which could lose data; change it back", now.Name, p.table.Location(), now.Type)
	}
	return nil
}

func (s *sidecar) fill(b *batch) (err error) {
	for i := range b.rows {
		if b.masked[i] {
			continue
		}
		s.values, err = s.Row(s.values[:0], b.position+int64(i))
		if err != nil {
			return err
		}
		for _, c := range s.columns {
			b.row(i)[c.to] = c.convert.Apply(s.values[c.from].Clone())
		}
	}
	return nil
}
