package flow

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"merger/internal/state"
	"merger/internal/value"
)

// openState is one of an operator's states during a run. Its reader sees the state as it was before the run, and its
// writer takes the changes in key order.
type openState struct {
	*state.Reader
	name string
	// writer is nil if no run will follow.
	writer *state.Writer
	// waiting holds the changes of put and delete on their way to writer. A deletion has a nil value.
	waiting background
}

// waitingChangesBytes bounds the changes that wait for one state's writer.
const waitingChangesBytes = 1 << 20

// updateStates has work update some of an operator's states. The changes are kept only if work succeeds.
func (s *step) updateStates(ctx context.Context, names []string, work func([]*openState) error) (err error) {
	var opened []*openState
	defer func() {
		for _, each := range opened {
			err = each.close(err)
		}
	}()
	for _, name := range names {
		each := &openState{name: s.name + name}
		each.Reader, err = s.States.NewReader(ctx, each.name)
		if err != nil {
			return err
		}
		if !s.IsOnlyRun {
			each.writer = s.States.NewWriter(ctx, each.name)
			each.waiting = background{consume: each.write, bytesMax: waitingChangesBytes, running: &sync.WaitGroup{}}
		}
		opened = append(opened, each)
	}
	return work(opened)
}

// close keeps the changes, unless there has been an error. It returns the first error.
func (s *openState) close(failure error) error {
	readErr := s.Close()
	if failure == nil {
		failure = readErr
	}
	if s.writer == nil {
		return failure
	}
	if failure == nil {
		failure = s.waiting.flush()
	}
	if failure != nil {
		s.waiting.running.Wait()
		s.writer.Abort()
		return failure
	}
	return s.writer.Finish()
}

func (s *openState) put(key, value []byte) error {
	if s.writer == nil {
		return nil
	}
	return s.waiting.add(key, notNil(value))
}

func (s *openState) delete(key []byte) error {
	if s.writer == nil {
		return nil
	}
	return s.waiting.add(key, nil)
}

func (s *openState) write(key, value []byte) error {
	if value == nil {
		return s.writer.Delete(key)
	}
	return s.writer.Put(key, value)
}

// putOrDelete sets a key's value. An empty value removes the key, if it is stored.
func (s *openState) putOrDelete(key, value []byte, isStored bool) error {
	switch {
	case len(value) > 0:
		return s.put(key, value)
	case isStored:
		return s.delete(key)
	}
	return nil
}

var errDamaged = errors.New("an entry cannot be decoded; restore the table's files, or run the job with --rebuild")

// damaged returns the error for an entry that cannot be decoded.
func (s *openState) damaged() error {
	return fmt.Errorf("the state %s is damaged: %w", s.name, errDamaged)
}

// decode fills a row from cells that may come from the state.
func (s *openState) decode(cells []byte, row []value.Value) error {
	if !value.DecodeCells(cells, row) {
		return s.damaged()
	}
	return nil
}

// cutLength splits off a uvarint, which must not exceed the number of bytes after it.
func cutLength(data []byte) (length int, rest []byte, isValid bool) {
	number, size := binary.Uvarint(data)
	if size <= 0 || number > uint64(len(data)-size) {
		return 0, nil, false
	}
	return int(number), data[size:], true
}

// notNil returns a state's value as the cells of a row, which are empty but not nil if all its columns are NULL.
func notNil(cells []byte) []byte {
	if cells == nil {
		return []byte{}
	}
	return cells
}
