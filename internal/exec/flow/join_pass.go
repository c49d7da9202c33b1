package flow

import (
	"cmp"
	"slices"

	"merger/internal/exec"
	"merger/internal/plan"
	"merger/internal/value"
)

// joinPass computes the changes of a join, one join key at a time. See joining for the formula and the terms.
//
// It walks the rows of the major side, and pairs each with the rows of the minor side, which wait in spools. It then
// walks the minor side, to store its rows and to give those that stand alone.
type joinPass struct {
	*joining
	major, minor *joinSide
	givesPairs   bool
	// condition is nil if the keys alone decide.
	condition *exec.Selector
	failures  failures
	output    Receiver

	key []byte
	// oldPair and newPair have the left side's columns, followed by the right side's.
	oldPair, newPair []value.Value
	// matches counts the pairs that the current row of a walk has been found in.
	matches struct{ before, after int64 }

	// These are reused for each row.
	change    Change
	failureID []byte
}

func newJoinPass(j *joining, left, right *joinSide, output Receiver) *joinPass {
	p := &joinPass{joining: j, major: left, minor: right, givesPairs: !j.node.Kind.GivesOnlyLeft(), output: output}
	if p.givesPairs && left.isUnique && !right.isUnique {
		p.major = right
		p.minor = left
	}
	p.oldPair = make([]value.Value, right.end)
	p.newPair = make([]value.Value, right.end)
	if condition := j.node.Condition; condition != nil {
		p.condition = exec.NewSelector(condition, nil)
		fields := slices.Concat(j.node.Left.Fields(), j.node.Right.Fields())
		p.failures = failures{j.Options, j.name, fields, plan.ColumnsRead(len(fields), condition)}
	}
	return p
}

// updateKey applies the changes that both sides have for a key.
func (p *joinPass) updateKey(key []byte) error {
	p.key = append(p.key[:0], key...)
	if err := p.major.startKey(p.key); err != nil {
		return err
	}
	if err := p.minor.startKey(p.key); err != nil {
		return err
	}
	if err := p.walk(p.major, p.minor); err != nil {
		return err
	}
	return p.walk(p.minor, p.major)
}

// walk visits each row of one side that the key's changes can affect.
func (p *joinPass) walk(side, other *joinSide) error {
	// The major side finds the pairs. The minor side looks at them again only to count its matches.
	examinesPairs := side == p.major && p.givesPairs
	if p.condition != nil {
		examinesPairs = side == p.major || side.isPreserved
	}
	usesExistence := side.isPreserved && p.condition == nil
	withUnchanged := side.canMatch && other.changes.count > 0 && (examinesPairs || (usesExistence && other.growth != 0))
	if side.changes.count == 0 && !withUnchanged {
		return nil
	}
	var otherHad, otherHas bool
	if usesExistence {
		var err error
		otherHad, otherHas, err = other.existence()
		if err != nil {
			return err
		}
		withUnchanged = withUnchanged && (examinesPairs || otherHad != otherHas)
	}

	side.startWalk(withUnchanged)
	for side.next() {
		if examinesPairs || side.isPreserved {
			if err := p.visit(side, other, examinesPairs); err != nil {
				return err
			}
		}
		row := &side.current
		if side.isPreserved {
			wasMatched := otherHad || p.matches.before > 0
			isMatched := otherHas || p.matches.after > 0
			if err := p.sendAlone(side, other, wasMatched, isMatched); err != nil {
				return err
			}
		}
		if row.isChanged || (side.storesMatches && p.matches.before != p.matches.after) {
			if err := side.store(row, p.matches.after); err != nil {
				return err
			}
		}
	}
	return side.walkErr()
}

// visit decodes a side's current row into the pairs, and goes through those of its pairs that change.
func (p *joinPass) visit(side, other *joinSide, examinesPairs bool) error {
	row := &side.current
	p.matches.before = 0
	p.matches.after = 0
	if err := p.decode(side, row); err != nil || !examinesPairs {
		return err
	}
	if !row.isChanged {
		err := p.pairWithAll(side, other, &other.changes)
		if side.storesMatches {
			p.matches.after += side.storedMatches - p.matches.before
			p.matches.before = side.storedMatches
		}
		return err
	}
	if err := other.load(); err != nil {
		return err
	}
	// An added row and a removed row never exist together, so they are not compared.
	err := p.pairWithAll(side, other, &other.lasting)
	if err == nil && row.oldCells != nil {
		err = p.pairWithAll(side, other, &other.removed)
	}
	if err == nil && row.newCells != nil {
		err = p.pairWithAll(side, other, &other.added)
	}
	return err
}

// decode fills a side's columns in both pairs.
func (p *joinPass) decode(side *joinSide, row *sideRow) error {
	oldRow := p.oldPair[side.start:side.end]
	newRow := p.newPair[side.start:side.end]
	if row.oldCells != nil {
		if err := side.rows.decode(row.oldCells, oldRow); err != nil {
			return err
		}
	}
	if !row.isChanged {
		copy(newRow, oldRow)
	} else if row.newCells != nil {
		return side.rows.decode(row.newCells, newRow)
	}
	return nil
}

// pairWithAll pairs a side's current row with each row in a spool of the other side.
func (p *joinPass) pairWithAll(side, other *joinSide, list *spool) error {
	if list.count == 0 || !side.canMatch {
		return nil
	}
	list.rewind()
	for side.input.keepAlive() && list.next() {
		if err := p.pair(side, other, &list.current); err != nil {
			return err
		}
	}
	return cmp.Or(list.err, side.input.failure)
}

// pair counts whether a side's current row matches another row, and sends the change of that pair.
func (p *joinPass) pair(side, other *joinSide, partner *sideRow) error {
	row := &side.current
	if err := p.decode(other, partner); err != nil {
		return err
	}
	matched, err := p.test(side, partner, row.oldCells != nil && partner.oldCells != nil, true)
	if err != nil {
		return err
	}
	matches, err := p.test(side, partner, row.newCells != nil && partner.newCells != nil, false)
	if err != nil {
		return err
	}
	p.matches.before += countOf(matched)
	p.matches.after += countOf(matches)
	if side != p.major || !p.givesPairs || (!matched && !matches) {
		return nil
	}
	id := p.startID(side)
	if !other.isUnique {
		if side.isPreserved {
			id = append(id, 1)
		}
		id = append(id, partner.id...)
	}
	return p.send(id, matched, matches)
}

// test reports whether the old pair or the new pair matches. A pair for which the condition fails does not match.
func (p *joinPass) test(side *joinSide, partner *sideRow, exists, isOld bool) (bool, error) {
	if !exists || p.condition == nil {
		return exists, nil
	}
	pair := p.newPair
	if isOld {
		pair = p.oldPair
	}
	matches, cause := p.condition.Passes(pair)
	if cause == nil || side != p.major {
		return matches, nil
	}
	p.failureID = append(append(append(p.failureID[:0], p.key...), side.current.id...), partner.id...)
	return false, p.failures.report(p.failureID, pair, isOld, cause)
}

// sendAlone sends the change of the output row that has only a preserved side's current row.
func (p *joinPass) sendAlone(side, other *joinSide, wasMatched, isMatched bool) error {
	row := &side.current
	givesMatched := p.node.Kind == plan.SemiJoin
	wasGiven := row.oldCells != nil && wasMatched == givesMatched
	isGiven := row.newCells != nil && isMatched == givesMatched
	if wasGiven == isGiven && (!isGiven || !row.isChanged) {
		return nil
	}
	id := p.startID(side)
	if p.givesPairs && side == p.major && !other.isUnique {
		id = append(id, 0)
	}
	clear(p.oldPair[other.start:other.end])
	clear(p.newPair[other.start:other.end])
	return p.send(id, wasGiven, isGiven)
}

// startID returns the start of an output row's id, up to the id of a side's current row.
func (p *joinPass) startID(side *joinSide) []byte {
	id := p.change.ID[:0]
	if p.minor.isPreserved {
		id = append(id, byte(countOf(side == p.major)))
	}
	if side.isUnique {
		return append(id, p.key...)
	}
	return append(id, side.current.id...)
}

// send takes back the old pair, adds the new pair, or both.
func (p *joinPass) send(id []byte, withOld, withNew bool) error {
	width := len(p.newPair)
	if !p.givesPairs {
		width = p.major.end
	}
	p.change = Change{ID: id}
	if withOld {
		p.change.Old = p.oldPair[:width]
	}
	if withNew {
		p.change.New = p.newPair[:width]
	}
	return p.output.Receive(&p.change)
}
