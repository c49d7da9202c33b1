package runtime

import (
	"slices"

	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/value"
)

// sieve finds the steps of a key in records. It serves one goroutine.
type sieve struct {
	*worker
	x *explanation
	// steps are those of the current record, and kind is that of its last change to the key.
	steps []Step
	kind  value.Kind
	meets bool
}

func (x *explanation) newSieve(in *input) *sieve {
	s := &sieve{worker: x.job.newWorker(in, []*catalog.Table{x.key.table}), x: x}
	s.setsAside = true
	s.reader = in.plan.NewReader(s.take, decode.Hooks{Ignored: func(error) {}, Control: func() {}})
	return s
}

// take passes on only the changes that could reach the key.
func (s *sieve) take(c *decode.Change) error {
	var reached []*feed
	for _, f := range s.feeds {
		if s.reaches(f, c.Row) || s.reaches(f, c.Before) {
			reached = append(reached, f)
		}
	}
	if reached == nil {
		return nil
	}
	l := s.lanes[0]
	s.meets = true
	s.kind = c.Kind
	s.log = source.LogPoint{}
	before := l.batch.Len()
	if err := s.emit(c); err != nil || l.fault != nil || l.batch.Len() > before {
		return err
	}
	why := because("ignored: the table's options discard a ", c.Kind)
	if f := reached[0]; f.Filter != nil && !f.hasAfter {
		why = because("left out: the WHERE of the query at ", f.Pos, " does not hold")
	}
	s.steps = append(s.steps, Step{Kind: c.Kind, Effects: why})
	return nil
}

// reaches reports whether a feed gives a source's row the key.
func (s *sieve) reaches(f *feed, row []value.Value) bool {
	f.env.Row = row
	if row == nil {
		return false
	}
	for _, o := range f.Outputs {
		if slices.Contains(f.key, o.Column) {
			f.before.Values[o.Column] = o.Eval(&f.env)
		}
	}
	return f.takeError() == nil && s.x.key.matches(f.before.Values)
}

// peek reports whether a record may have the key, and whether it seems to, without decoding it.
func (s *sieve) peek(record *source.Record) (may, seems bool) {
	for _, f := range s.feeds {
		p := f.peeker
		p.look(record)
		same := p.known && !slices.ContainsFunc(p.columns, func(column int) bool { return p.row[column] != s.x.key.row[column] })
		may = may || same || !p.known
		seems = seems || same
	}
	return may, seems
}

func (s *sieve) sift(in source.Position, record *source.Record) error {
	may, seems := s.peek(record)
	if !may {
		return nil
	}
	l := s.lanes[0]
	s.stream = in.Stream
	s.steps = s.steps[:0]
	s.kind = value.Insert
	s.meets = false
	troubled, err := s.read(record)
	if troubled && (s.meets || seems) {
		s.steps = append(s.steps[:0], Step{Kind: s.kind, Effects: because("failed: ", l.fault)})
	} else if l.batch.Len() > 0 {
		s.keepEvents()
	}
	for i := 0; err == nil && i < len(s.steps); i++ {
		step := s.steps[i]
		step.ID = deadletter.ID{Source: s.input.plan.Name, Stream: in.Stream, TopicID: in.TopicID, Offset: record.Offset}
		step.Millis = record.Millis
		err = s.x.add(s.input, step)
	}
	return err
}

func (s *sieve) keepEvents() {
	var buffer lsm.Buffer
	defer buffer.Release()
	s.lanes[0].Drain(&buffer)
	events := buffer.Sorted(s.x.key.bucket, len(s.x.key.row))
	for events.NextKey() != nil {
		for e := events.Next(); e != nil; e = events.Next() {
			if s.x.key.matches(e.Values) {
				s.steps = append(s.steps, Step{Kind: e.Kind, event: new(deadletter.Keep(e))})
			}
		}
	}
}
