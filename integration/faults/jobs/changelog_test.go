package jobs

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"merger/integration/internal/faulty"
	"merger/internal/paimon"
	"merger/internal/value"
)

// changelogAudit is an audit that also checks the tables that have a changelog. A snapshot's changelog must lead from
// the previous snapshot's rows to its own, and must show no row that neither snapshot has, such as a half-applied
// update.
type changelogAudit struct {
	*audit
	// rows holds the sorted rows of each table's newest snapshot.
	rows map[string][]string
}

func (a *changelogAudit) Published(by *faulty.Store, file string, data []byte) {
	table, isSnapshot := a.tableOfSnapshot(file)
	parent := a.newest(table.name)
	a.audit.Published(by, file, data)
	if next := a.newest(table.name); isSnapshot && next != parent {
		if err := a.checkChangelog(table.name, path.Dir(path.Dir(file)), &next.Snapshot); err != nil {
			a.fail("in the changelog of snapshot %d of %s, %w", next.ID, table.name, err)
		}
	}
}

func (a *changelogAudit) checkChangelog(name, folder string, newest *paimon.Snapshot) error {
	ctx := context.Background()
	table, err := paimon.Open(ctx, a.files.Inspector(), folder)
	if err != nil || !table.Options.Changelog {
		return err
	}
	state, err := table.Load(ctx, newest)
	if err != nil {
		return err
	}
	var after []string
	err = table.Scan(ctx, state, nil, func(row []value.Value) error {
		after = append(after, rowText(table, row))
		return nil
	})
	if err != nil {
		return err
	}
	slices.Sort(after)
	before := a.rows[name]
	a.rows[name] = after

	removed, added, err := readChangelog(ctx, table, newest)
	if err != nil {
		return err
	}
	// These are the rows that the snapshot has left alone, if the changelog is right.
	keptBefore, hadAll := without(before, removed)
	keptAfter, hasAll := without(after, added)
	if !hadAll || !hasAll || !slices.Equal(keptBefore, keptAfter) {
		return fmt.Errorf("removing %v and adding %v does not lead\nfrom %v\nto %v", removed, added, before, after)
	}
	return nil
}

func readChangelog(ctx context.Context, table *paimon.Table, s *paimon.Snapshot) (removed, added []string, err error) {
	files, err := table.Changelog(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	for _, file := range files {
		err := table.ScanFile(ctx, file, nil, nil, func(row *value.Row) error {
			if row.Kind == value.UpdateBefore || row.Kind == value.Delete {
				removed = append(removed, rowText(table, row.Values))
			} else {
				added = append(added, rowText(table, row.Values))
			}
			return nil
		})
		if err != nil {
			return nil, nil, err
		}
	}
	return removed, added, nil
}

// rowText leaves out the nulls, so that a row keeps its text when its table gains a column.
func rowText(table *paimon.Table, row []value.Value) string {
	var cells []string
	for i, field := range table.Schema.Fields {
		if row[i].Valid {
			cells = append(cells, field.Name+"="+string(value.AppendPlain(nil, &field.Type, row[i])))
		}
	}
	return strings.Join(cells, ",")
}

// without takes some rows out of a list, and reports whether the list has held each of them.
func without(rows, some []string) (rest []string, heldAll bool) {
	rest = slices.DeleteFunc(slices.Clone(rows), func(row string) bool { return slices.Contains(some, row) })
	return rest, len(rest)+len(some) == len(rows)
}
