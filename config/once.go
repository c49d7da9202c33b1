package config

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"merger/internal/catalog"
	"merger/internal/sql"
)

// A job file is run again at every restart, so each of its statements that changes data must take effect only once.
// A statement that commits has an identity, which the table records in that very commit. A statement that cannot be
// recorded there, such as DROP, leaves a catalog.Receipt.

// identify returns what is the same for the same text at the same rank among its equals in the script.
func (p *planner) identify(text string) string {
	p.statements[text]++
	return fmt.Sprintf("%.12x-%d", sha256.Sum256([]byte(text)), p.statements[text])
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

// linkSiblings sets the field Siblings of each INSERT of values.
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

// hasRun reports whether an earlier run of the job file has left a receipt for a statement about a place. A receipt
// says nothing about a table or a database that this very run creates.
func (p *planner) hasRun(at sql.Pos, place catalog.Place, receipt catalog.Receipt) bool {
	exists, err := receipt.Exists(p.ctx)
	check(at, nil, err)
	return exists && !p.created[place.String()]
}

func writeReceipt(at sql.Pos, what string, receipt catalog.Receipt) *Change {
	return &Change{Pos: at, What: "record that " + what + " has run, so that a restart passes over it", Apply: receipt.Write}
}

// dropOnce has drop plan the removal of a table or a database, unless a job file has dropped that name before.
func (p *planner) dropOnce(s *sql.Drop, place catalog.Place, drop func()) {
	if !p.Restartable {
		drop()
		return
	}
	receipt := catalog.WarehouseReceipt(place.Store, p.identify("DROP "+place.Folder))
	if p.hasRun(s.Pos, place, receipt) {
		p.warn(s.Pos, "passed over this DROP, since a job file drops %s only once; merger sql drops it again", s.Name)
		return
	}
	first := len(p.plan.Before)
	drop()
	if changes := p.plan.Before[first:]; len(changes) > 0 && !p.created[place.String()] {
		p.noteEdit(s.Pos)
		for _, step := range changes {
			change := step.(*Change)
			change.Apply = unlessExists(receipt, change.Apply)
		}
	}
	p.plan.Before = append(p.plan.Before, writeReceipt(s.Pos, "the DROP of "+s.Name.String(), receipt))
}

// unlessExists looks for the receipt again just before an action. Another instance of the job may have started since
// the plan was made, and may be writing the new table already.
func unlessExists(receipt catalog.Receipt, action catalog.Action) catalog.Action {
	return func(ctx context.Context) error {
		exists, err := receipt.Exists(ctx)
		if exists || err != nil {
			return err
		}
		return action(ctx)
	}
}

// addOnce adds the step of a procedure that moves a table or its consumers to another point of its history, unless an
// earlier run of the job file has made that step.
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
	p.add(writeReceipt(s.Pos, s.Name.String(), receipt))
}
