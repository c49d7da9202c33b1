package flow

import (
	"bytes"
	"cmp"
	"context"
	"errors"

	"merger/internal/exec"
	"merger/internal/exec/lookups"
	"merger/internal/plan"
	"merger/internal/state"
	"merger/internal/value"
)

// lookingUp pairs each new input row with the rows that a table has now:
//
//	output' = output − what was given for the old rows of ΔL + (new rows of ΔL) ⋈ table
//
// If the input only gains rows, the operator has no state. Otherwise it must take back what it has given, which the
// table may no longer have. So it stores:
//
//	given   lookup key, input row's id, suffix → outcome, table's row
//
// The suffix is 1 and the id of the table's row, or 2 for an input row that is padded with nulls. The outcome is 1, or
// 0 for a pair whose condition has failed. The row is encoded by value.AppendCells.
//
// An output row's id is the input row's, followed by the suffix unless the lookup finds one row at most.
type lookingUp struct {
	*step
	node  *plan.Lookup
	input *exchange
}

const (
	pairSuffix   = 1
	paddedSuffix = 2

	failedOutcome = 0
	givenOutcome  = 1
)

var errDamagedLookup = errors.New("the state of a lookup join is damaged; run the job with --rebuild")

func newLookingUp(s *step, node *plan.Lookup) operator {
	fields := node.Join.Left.Fields()
	columns, _ := node.Join.KeyColumns()
	return &lookingUp{step: s, node: node, input: s.newExchange(func(dst []byte, row []value.Value) ([]byte, bool) {
		return lookups.AppendKey(dst, fields, columns, row), true
	})}
}

func (l *lookingUp) open(int) Receiver { return l.input.open() }

func (l *lookingUp) run(ctx context.Context, output Receiver) (err error) {
	if l.input.isEmpty() {
		return nil
	}
	cache := l.Lookups
	if cache == nil {
		cache = &lookups.Cache{}
		defer func() { err = errors.Join(err, cache.Close()) }()
	}
	return cache.Read(ctx, l.node, l.NewSorter, func(table *state.Reader) error {
		pass := newLookupPass(l, table, output)
		if !plan.Retracts(l.node) {
			return pass.run(l.input.read(ctx))
		}
		return l.updateStates(ctx, []string{"given"}, func(states []*openState) error {
			pass.stored = states[0]
			return pass.run(l.input.read(ctx))
		})
	})
}

// lookupPass is one run of a lookingUp.
type lookupPass struct {
	table  *state.Reader
	output Receiver
	// stored is nil if the operator has no state.
	stored *openState

	condition   *exec.Selector
	failures    failures
	isOuter     bool
	findsOneRow bool
	inputWidth  int

	// input is the current change.
	input *sortedChange
	// hasStored is set while stored stands at an entry of the current change.
	hasStored bool
	// These are reused.
	oldPair, newPair  []value.Value
	suffix, key, text []byte
	change            Change
	id                []byte
}

func newLookupPass(l *lookingUp, table *state.Reader, output Receiver) *lookupPass {
	join := l.node.Join
	width := len(join.Fields())
	return &lookupPass{
		table:       table,
		output:      output,
		condition:   exec.NewSelector(join.Condition, nil),
		failures:    newFailures(l.Options, l.name, plan.Branch{Input: l.node, Filter: join.Condition}),
		isOuter:     join.Kind.PadsRight(),
		findsOneRow: l.node.FindsOneRow(),
		inputWidth:  len(join.Left.Fields()),
		oldPair:     make([]value.Value, width),
		newPair:     make([]value.Value, width),
	}
}

func (p *lookupPass) run(changes *exchangeReader) error {
	p.input = &changes.current
	for changes.next() {
		decodeRow(p.input.oldCells, p.oldPair[:p.inputWidth])
		decodeRow(p.input.newCells, p.newPair[:p.inputWidth])
		p.hasStored = p.input.oldCells != nil && p.stored != nil && p.isOfInput(p.stored.Seek(p.input.keyAndID))
		if p.input.newCells != nil {
			if err := p.giveNewRow(); err != nil {
				return err
			}
		}
		if err := p.takeBackBefore([]byte{paddedSuffix + 1}); err != nil {
			return err
		}
	}
	return changes.err()
}

func (p *lookupPass) isOfInput(hasEntry bool) bool {
	return hasEntry && bytes.HasPrefix(p.stored.Key(), p.input.keyAndID)
}

func (p *lookupPass) storedSuffix() []byte { return p.stored.Key()[len(p.input.keyAndID):] }

// giveNewRow gives the pairs of the new input row, or else the padded row.
func (p *lookupPass) giveNewRow() (err error) {
	key := p.input.key()
	hasMatch := false
	if p.findsOneRow {
		var entry []byte
		entry, err = p.table.Get(key)
		if entry != nil {
			hasMatch, err = p.givePair(nil, entry[1:])
		}
	} else {
		for ok := p.table.Seek(key); ok && err == nil && bytes.HasPrefix(p.table.Key(), key); ok = p.table.Next() {
			var matches bool
			matches, err = p.givePair(p.table.Key()[len(key):], p.table.Value()[1:])
			hasMatch = hasMatch || matches
		}
	}
	if err := cmp.Or(err, p.table.Err()); err != nil || hasMatch || !p.isOuter {
		return err
	}
	clear(p.newPair[p.inputWidth:])
	return p.replace([]byte{paddedSuffix}, nil, nil)
}

// givePair pairs the new input row with a row of the table, if the condition holds.
func (p *lookupPass) givePair(id, cells []byte) (matches bool, err error) {
	value.DecodeCells(cells, p.newPair[p.inputWidth:])
	matches, cause := p.condition.Passes(p.newPair)
	if !matches && cause == nil {
		return false, nil
	}
	p.suffix = append(append(p.suffix[:0], pairSuffix), id...)
	return matches, p.replace(p.suffix, cells, cause)
}

// replace gives newPair in place of what was given with the same suffix. Cause is the error of the pair's condition.
func (p *lookupPass) replace(suffix, cells []byte, cause error) error {
	if err := p.takeBackBefore(suffix); err != nil {
		return err
	}
	p.change = Change{ID: p.idOf(suffix), New: p.newPair}
	isStored := p.hasStored && bytes.Equal(p.storedSuffix(), suffix)
	if isStored {
		if err := p.recallStored(); err != nil {
			return err
		}
	}
	outcome := byte(givenOutcome)
	if cause != nil {
		outcome = failedOutcome
		p.change.New = nil
		if err := p.failures.report(p.change.ID, p.newPair, false, cause); err != nil {
			return err
		}
	}
	if p.stored != nil {
		p.key = append(append(p.key[:0], p.input.keyAndID...), suffix...)
		p.text = append(append(p.text[:0], outcome), cells...)
		if err := p.stored.put(p.key, p.text); err != nil {
			return err
		}
	}
	return p.send(isStored)
}

// takeBackBefore takes back what was given for the old input row with the suffixes below a given one.
func (p *lookupPass) takeBackBefore(suffix []byte) error {
	for p.hasStored && bytes.Compare(p.storedSuffix(), suffix) < 0 {
		p.change = Change{ID: p.idOf(p.storedSuffix())}
		if err := errors.Join(p.recallStored(), p.stored.delete(p.stored.Key())); err != nil {
			return err
		}
		if err := p.send(true); err != nil {
			return err
		}
	}
	return nil
}

// recallStored makes the current stored entry the old row of p.change, or withdraws the entry's failure.
func (p *lookupPass) recallStored() error {
	entry := p.stored.Value()
	if len(entry) == 0 || !value.DecodeCells(entry[1:], p.oldPair[p.inputWidth:]) {
		return errDamagedLookup
	}
	if entry[0] == givenOutcome {
		p.change.Old = p.oldPair
		return nil
	}
	_, cause := p.condition.Passes(p.oldPair)
	return p.failures.report(p.change.ID, p.oldPair, true, cmp.Or(cause, errors.New("the condition has failed")))
}

// send passes p.change on, unless it changes nothing. It then moves past the stored entry, if the change has used it.
func (p *lookupPass) send(usesStored bool) (err error) {
	if !isSameRow(p.change.Old, p.change.New) {
		err = p.output.Receive(&p.change)
	}
	if usesStored {
		p.hasStored = p.isOfInput(p.stored.Next())
	}
	return err
}

func (p *lookupPass) idOf(suffix []byte) []byte {
	if p.findsOneRow {
		return p.input.id()
	}
	p.id = append(append(p.id[:0], p.input.id()...), suffix...)
	return p.id
}
