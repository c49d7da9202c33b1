package config

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/sql"
)

// This file plans ALTER TABLE … RENAME TO. A job file is a script that is run again at every restart. It renames a
// table only once, and leaves a receipt: a small file that says so. In later runs, the statements in front of the
// renaming mean the table under its new name. So the file's CREATE TABLE does not create the old table again.

func (p *planner) rename(s *sql.Alter) {
	from := p.objectName(p.current, s.Name)
	to := p.objectName(namespace{from.catalog, from.database}, *s.NewName)
	p.laterRenames = p.laterRenames[1:]
	if p.objects[from] != nil {
		s.Name.Fail("change the name in its CREATE statement", "%s is not stored under that name", s.Name)
	}
	if to.namespace != from.namespace {
		s.NewName.Fail("give only the new name", "a table cannot be moved to another database")
	}
	if strings.Contains(to.name, "$") {
		s.NewName.Fail("choose another name", "a $ marks a system table")
	}
	c := p.needDatabase(s.Name.Pos, from.namespace)
	if c.store == nil {
		p.failUnlessOptional(s, from)
		return
	}
	r := renameOf(s.Pos, c, from, to.name)
	receipt := catalog.WarehouseReceipt(c.store, p.identify(renameText(r)))
	hasBegun, hasMoved, err := r.Progress(p.ctx)
	check(s.Pos, nil, err)
	switch {
	case hasBegun:
	case p.Restartable && p.hasRun(s.Pos, r.From, receipt):
		return
	case len(p.schemas(s.Pos, r.From)) == 0:
		p.failUnlessOptional(s, from)
		return
	default:
		p.checkRename(s, r, to)
	}

	p.checkDeclared(r.From.String())
	action, err := p.catalog.Rename(p.ctx, r)
	if errors.Is(err, catalog.ErrTaken) {
		s.NewName.Fail("choose another name, or DROP that table first", "%v", err)
	}
	check(s.Pos, nil, err)
	what := fmt.Sprintf("rename the table %s.%s to %s", from.database, from.name, to.name)
	change := p.change(s.Pos, r.From, what, action)
	if !hasMoved {
		change.Renames = &r
		p.moveNotes(r.From.String(), r.To.String())
	}
	p.renamed[r.To.String()] = true
	versions := p.schemas(s.Pos, r.To)
	if table, err := catalog.NewTable(to.database+"."+to.name, r.To, versions[len(versions)-1]); err == nil {
		makeFilesFollow(change, nil, table)
	}
	p.finishRename(s, receipt, r.Finish)
}

func (p *planner) failUnlessOptional(s *sql.Alter, name objectName) {
	if !s.IfExists {
		p.failNotFound(s.Name.Pos, name)
	}
}

func renameOf(at sql.Pos, c *namedCatalog, from objectName, newName string) catalog.Rename {
	return catalog.Rename{
		From: catalog.TableAt(c.store, from.database, checkedName(at, from.name)),
		To:   catalog.TableAt(c.store, from.database, checkedName(at, newName)),
	}
}

// renameText is the text under which a renaming is identified. Receipts are named after it, so it must not change.
func renameText(r catalog.Rename) string { return "RENAME " + r.From.Folder + " TO " + r.To.Folder }

// checkRename refuses a renaming that has not begun, and must not.
func (p *planner) checkRename(s *sql.Alter, r catalog.Rename, to objectName) {
	if p.plan.Job != nil {
		s.Fail("move this statement in front of the INSERTs", "a table cannot be renamed once the job has begun")
	}
	if p.objects[to] != nil {
		s.NewName.Fail("choose another name", "%s is the name of a source or a view", to.name)
	}
	unfinished, err := paimon.ReadRenaming(p.ctx, r.From.Store, r.From.Folder)
	check(s.Pos, nil, err)
	if unfinished.To == s.Name.Last() && !p.renamed[r.From.String()] {
		check(s.Pos, nil, unfinished.Err(r.From.String()))
	}
}

// finishRename plans the last step of a renaming.
func (p *planner) finishRename(s *sql.Alter, receipt catalog.Receipt, finish catalog.Action) {
	step := receiptStep(s.Pos, "the renaming of "+s.Name.String(), receipt)
	step.Apply = func(ctx context.Context) error {
		if err := receipt.Write(ctx); err != nil {
			return err
		}
		return finish(ctx)
	}
	if !p.Restartable {
		step = &CatalogChange{Pos: s.Pos, What: "finish the renaming of " + s.Name.String(), Apply: finish}
	}
	p.plan.Before = append(p.plan.Before, step)
}

// moveNotes moves what the planner has noted about the table at one location to another location.
func (p *planner) moveNotes(from, to string) {
	moveEntry(p.declared, from, to)
	moveEntry(p.replayed, from, to)
	moveEntry(p.written, from, to)
	moveEntry(p.created, from, to)
}

func moveEntry[V any](entries map[string]V, from, to string) {
	delete(entries, to)
	if entry, exists := entries[from]; exists {
		entries[to] = entry
		delete(entries, from)
	}
}

// renamesIn returns the statements that rename a table.
func renamesIn(statements []sql.Statement) (renames []*sql.Alter) {
	for _, statement := range statements {
		if s, isAlter := statement.(*sql.Alter); isAlter && s.NewName != nil {
			renames = append(renames, s)
		}
	}
	return renames
}

// afterRenames returns the name that a stored table has got from the statements further down in a job file, as far as
// an earlier run has carried them out.
func (p *planner) afterRenames(at sql.Pos, c *namedCatalog, name objectName) objectName {
	if !p.Restartable {
		return name
	}
	counts := map[string]int{}
	for _, s := range p.laterRenames {
		r := renameOf(at, c, objectName{name.namespace, s.Name.Last()}, s.NewName.Last())
		text := renameText(r)
		counts[text]++
		if s.Name.Last() != name.name {
			continue
		}
		identity := identityOf(text, p.statements[text]+counts[text])
		hasRun, err := catalog.WarehouseReceipt(c.store, identity).Exists(p.ctx)
		if !hasRun && err == nil {
			_, hasRun, err = r.Progress(p.ctx)
		}
		check(at, nil, err)
		if hasRun {
			name.name = s.NewName.Last()
		}
	}
	return name
}

// StoredAs returns a table at the place where its snapshots are until the plan's steps have run. That is another place
// if the plan renames the table. The result is nil if the plan drops or renames what is at the table's place now.
func (plan *Plan) StoredAs(table *catalog.Table) *catalog.Table {
	place := table.Place()
	for _, step := range slices.Backward(plan.Before) {
		change, isChange := step.(*CatalogChange)
		switch {
		case !isChange:
		case change.Drops == place.String(), change.Renames != nil && change.Renames.From.String() == place.String():
			return nil
		case change.Renames != nil && change.Renames.To.String() == place.String():
			place = change.Renames.From
		}
	}
	if place.String() == table.Location() {
		return table
	}
	former, _ := catalog.NewTable(table.Name, place, table.Schema) // The definition has passed the same checks before.
	return former
}

// MayReset reports whether a statement before the job may roll a table back or truncate it.
func (plan *Plan) MayReset(table *catalog.Table) bool {
	return slices.ContainsFunc(plan.Before, func(step Step) bool {
		switch s := step.(type) {
		case *Rollback:
			return s.Table.Location() == table.Location()
		case *DataChange:
			return s.Table.Location() == table.Location() && !s.InsertsValues()
		}
		return false
	})
}
