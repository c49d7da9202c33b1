package flow

import "sync"

// backgroundBatchBytes is the size at which a background hands its entries to another goroutine. Tests lower it.
var backgroundBatchBytes = 128 << 10

// background lets another core consume the keys and values that an operator produces, so that writing a state or
// sorting an output does not hold the operator up. The entries are consumed one at a time, in the order in which they
// were added. A few entries start no goroutine.
//
// One goroutine uses a background. It must call flush, or else wait for running before it frees what consume uses.
type background struct {
	// consume may get a nil value, which differs from an empty one.
	consume func(key, value []byte) error
	// bytesMax bounds the entries that wait. At that size, add waits too.
	bytesMax int
	running  *sync.WaitGroup

	// entries holds the entries that have not been handed over, each as two results of appendPart.
	entries []byte
	// batches holds the batches that have been handed over, oldest first. Some may be done.
	batches []*backgroundBatch
}

type backgroundBatch struct {
	entries []byte
	// done is closed once err is set. An error is passed on to all later batches.
	done chan struct{}
	err  error
}

// add copies an entry. It may return the error of an earlier entry.
func (b *background) add(key, value []byte) error {
	b.entries = appendPart(appendPart(b.entries, key), value)
	if len(b.entries) < backgroundBatchBytes {
		return nil
	}
	b.handOver()
	oldest := b.batches[0]
	if len(b.batches)*backgroundBatchBytes <= b.bytesMax && !oldest.isDone() {
		b.entries = make([]byte, 0, cap(oldest.entries))
		return nil
	}
	<-oldest.done
	b.batches = b.batches[1:]
	b.entries = oldest.entries[:0]
	return oldest.err
}

func (b *backgroundBatch) isDone() bool {
	select {
	case <-b.done:
		return true
	default:
		return false
	}
}

func (b *background) handOver() {
	batch := &backgroundBatch{entries: b.entries, done: make(chan struct{})}
	previous := b.newestBatch()
	b.batches = append(b.batches, batch)
	b.running.Go(func() {
		defer close(batch.done)
		batch.err = b.consumeAfter(previous, batch.entries)
	})
}

func (b *background) newestBatch() *backgroundBatch {
	if len(b.batches) == 0 {
		return nil
	}
	return b.batches[len(b.batches)-1]
}

// consumeAfter consumes some entries once the previous batch, which may be nil, is done.
func (b *background) consumeAfter(previous *backgroundBatch, entries []byte) (err error) {
	if previous != nil {
		<-previous.done
		err = previous.err
	}
	for len(entries) > 0 && err == nil {
		var key, value []byte
		key, entries = cutPart(entries)
		value, entries = cutPart(entries)
		err = b.consume(key, value)
	}
	return err
}

// flush returns once all entries have been consumed, or one has failed.
func (b *background) flush() error {
	err := b.consumeAfter(b.newestBatch(), b.entries)
	b.batches = nil
	b.entries = nil
	return err
}
