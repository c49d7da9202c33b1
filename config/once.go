package config

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"merger/internal/catalog"
	"merger/internal/sql"
)

// A job file, the script of merger run, is run again at every restart, but each of its statements that changes data
// must take effect only once.
//
// A statement that commits a snapshot has an identity, which the table records in that same snapshot. A statement that
// cannot be recorded so, such as DROP TABLE, leaves a small file instead: a catalog.Receipt.

// identify returns a statement's identity: a digest of its normalized text, and how many statements with that text the
// script has had so far. Tables store identities, so their form must never change.
func (p *planner) identify(text string) string {
	p.statements[text]++
	return identityOf(text, p.statements[text])
}

func identityOf(text string, count int) string {
	return fmt.Sprintf("%.12x-%d", sha256.Sum256([]byte(text)), count)
}

// identifyEdit is identify for a statement that changes or removes stored rows.
func (p *planner) identifyEdit(at sql.Pos, text string) string {
	p.noteEdit(at)
	return p.identify(text)
}

func (p *planner) noteEdit(at sql.Pos) {
	if p.plan.FirstEdit == nil {
		p.plan.FirstEdit = &at
	}
}

// linkSiblings gives each INSERT INTO … VALUES, in its field Siblings, all such statements into the same table.
func (p *planner) linkSiblings() {
	byTable := map[string][]*DataChange{}
	for _, step := range slices.Concat(p.plan.Before, p.plan.After) {
		if insert, isDataChange := step.(*DataChange); isDataChange && insert.InsertsValues() {
			location := insert.Table.Location()
			byTable[location] = append(byTable[location], insert)
		}
	}
	for _, siblings := range byTable {
		for _, insert := range siblings {
			insert.Siblings = siblings
		}
	}
}

// hasRun reports whether an earlier run of the job file has left a statement's receipt. The receipt does not count if
// this run creates the table or the database that the statement is about, since the receipt then concerns an earlier
// one of the same name.
func (p *planner) hasRun(at sql.Pos, about catalog.Place, receipt catalog.Receipt) bool {
	exists, err := receipt.Exists(p.ctx)
	check(at, nil, err)
	return exists && !p.created[about.String()]
}

// receiptStep returns the step that writes a statement's receipt.
func receiptStep(at sql.Pos, statement string, receipt catalog.Receipt) *CatalogChange {
	what := "record that " + statement + " has run, so that a restart passes over it"
	return &CatalogChange{Pos: at, What: what, Apply: receipt.Write}
}

// dropOnce calls planDrop, which plans the removal of the table or the database at a place. In a job file it does so
// only if no earlier run has carried the statement out.
func (p *planner) dropOnce(s *sql.Drop, place catalog.Place, planDrop func()) {
	if !p.Restartable {
		planDrop()
		return
	}
	receipt := catalog.WarehouseReceipt(place.Store, p.identify("DROP "+place.Folder))
	if p.hasRun(s.Pos, place, receipt) {
		p.warn(s.Pos, "passed over this DROP, since a job file drops %s only once; merger sql drops it again", s.Name)
		return
	}
	earlierSteps := len(p.plan.Before)
	planDrop()
	if drops := p.plan.Before[earlierSteps:]; len(drops) > 0 && !p.created[place.String()] {
		p.noteEdit(s.Pos)
		for _, step := range drops {
			change := step.(*CatalogChange)
			change.Apply = unlessExists(receipt, change.Apply)
		}
	}
	p.plan.Before = append(p.plan.Before, receiptStep(s.Pos, "the DROP of "+s.Name.String(), receipt))
}

// unlessExists returns an action that first looks for the receipt again. Another instance of the job may have run the
// DROP since this plan was made, and may already be writing the new table.
func unlessExists(receipt catalog.Receipt, action catalog.Action) catalog.Action {
	return func(ctx context.Context) error {
		exists, err := receipt.Exists(ctx)
		if exists || err != nil {
			return err
		}
		return action(ctx)
	}
}

// addOnce adds the step of a procedure that rolls a table back, or that moves or removes its consumers (the stored
// positions of streaming readers). In a job file it does so only if no earlier run has made the call.
func (p *planner) addOnce(s *sql.Procedure, table *catalog.Table, step Step) {
	if !p.Restartable {
		p.add(step)
		return
	}
	receipt := catalog.TableReceipt(table.Place(), p.identify(s.Text))
	if p.hasRun(s.Pos, table.Place(), receipt) {
		p.warn(s.Pos, "passed over this CALL, since a job file makes it only once; merger sql makes it again")
		return
	}
	p.add(step)
	p.add(receiptStep(s.Pos, s.Name.String(), receipt))
}
