package current

import (
	"context"
	"errors"
	"slices"

	"go.uber.org/zap"

	"merger/internal/exec"
	"merger/sink"
)

// A copy holds the current rows of one source. A row whose key has changed may lack a large value, and then waits until
// the delete of its old key has stored a handover; handover.go has the rule. This file visits the waiting rows.

// resolveWaiting gives the waiting rows the values that have now been handed over.
func (p *pass) resolveWaiting(ctx context.Context) (err error) {
	waiting, err := p.run.States.NewReader(ctx, waitingPrefix+p.source.Name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, waiting.Close()) }()
	for isValid := waiting.Seek(nil); isValid; isValid = waiting.Next() {
		if err := p.visit(ctx, waiting.Key(), p.resolve); err != nil {
			return err
		}
	}
	return nil
}

// resolve completes the current key's row, if it waits and all handovers that it needs are there.
func (p *pass) resolve() error {
	waiting := p.entry.row
	if waiting.awaits == "" {
		return nil
	}
	next := p.newRow(p.evaluator.layout)
	next.arrival = waiting.arrival
	sourceRow := p.giver.sourceRow(waiting)
	for cell, column := range p.evaluator.shape.keeping.Columns {
		next.cells[cell] = sourceRow[column]
	}
	isFound, err := p.takeHandedValues(next, waiting.awaits)
	if !isFound || next.arrival.Generation != p.generation {
		return err
	}
	if err == nil {
		err = p.complete(next, &noRow, false)
	}
	if err == nil {
		version := p.entry.last.Version
		err = p.become(next, cause{arrival: next.arrival, millis: version.Millis, version: version})
		p.isChanged = true
	}
	bad, isBad := errors.AsType[badChange](err)
	if !isBad {
		return err
	}
	if !p.stage.Tolerance.MayReject(next.arrival.Origin) {
		return &sink.EventError{Origin: next.arrival.Origin, Err: bad.error}
	}
	// The record is a delete, which has been applied, so it cannot be set aside. The row's next change tries again.
	p.stage.Log.Warn("a row whose key has changed is missing from the table", zap.String("source", p.source.Name),
		zap.String("at", p.stage.Stream(next.arrival.Origin.Stream).Place(next.arrival.Origin.Offset)),
		zap.Error(bad.error))
	return nil
}

// warnOfOverdue logs the rows that have waited for long.
func (r *sourceRun) warnOfOverdue(ctx context.Context) error {
	name := waitingPrefix + r.source.Name
	if !slices.Contains(r.run.States.Names(), name) {
		return nil
	}
	waiting, err := r.run.States.NewReader(ctx, name)
	if err != nil {
		return err
	}
	var overdue int64
	for isValid := waiting.Seek(nil); isValid; isValid = waiting.Next() {
		stored := entryDecoder{data: waiting.Value()}
		if exec.IsOverdue(stored.number()) {
			overdue++
		}
	}
	exec.WarnOfOverdue(r.stage.Log, overdue)
	return errors.Join(waiting.Err(), waiting.Close())
}
