// Package memory divides the memory budget of a process, and bounds the memory of the events (rows that wait for a
// commit) that all its tables buffer.
//
// Tables have no fixed part of the Pool. Each table has an Account, and takes what it needs. When memory runs short,
// the largest account is told to spill: to move its events to a temporary file, or else to commit them. So one busy
// table among hundreds of idle ones has as much memory as it would have alone.
//
// A byte in an account is first "filling", while its buffer takes more events. It is then "draining", while it is being
// spilled or committed, and at last it is freed.
//
// All methods are safe for concurrent use. Only MakeRoom blocks or calls back, so the other methods may be called with
// the caller's own locks held.
package memory

import (
	"cmp"
	"context"
	"slices"
	"sync"
)

// Pool bounds the bytes of all its accounts together.
type Pool struct {
	limitBytes int64

	mu       sync.Mutex
	accounts []*Account
	// fillingBytes is the sum over all accounts.
	fillingBytes int64
	// drainingBytes is the sum over all accounts.
	drainingBytes int64
	// freed is closed when memory is next freed. It is nil while nobody waits.
	freed chan struct{}
}

// Account counts the memory of one user of a Pool.
type Account struct {
	pool  *Pool
	spill func()
	// fillingBytes is guarded by the pool's lock.
	fillingBytes int64
}

// NewPool returns a pool of the given size.
func NewPool(limitBytes int64) *Pool { return &Pool{limitBytes: limitBytes} }

// bufferBytes returns the most that one account fills before it spills. That is a third of the pool, so that a busy
// table can fill one buffer while a second is being spilled and a third is being committed.
func (p *Pool) bufferBytes() int64 { return p.limitBytes / 3 }

// UsedBytes returns the bytes in all accounts.
func (p *Pool) UsedBytes() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.fillingBytes + p.drainingBytes
}

// Open adds an account. The pool calls spill to ask for the account's memory back. Before it returns, spill must call
// Drain and start the work that will Free those bytes. It may be called on any goroutine, and on several at once.
func (p *Pool) Open(spill func()) *Account {
	p.mu.Lock()
	defer p.mu.Unlock()
	a := &Account{pool: p, spill: spill}
	p.accounts = append(p.accounts, a)
	return a
}

// MakeRoom makes the largest accounts spill if memory is short, and waits while the pool is full. A producer of events
// calls it between batches, with no lock held. The pool can therefore exceed its limit by one batch for each producer.
func (p *Pool) MakeRoom(ctx context.Context) error {
	for {
		largest, freed := p.nextStep()
		if largest != nil {
			largest.spill()
			continue
		}
		if freed == nil {
			return nil
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// nextStep returns the account that must spill, or else the channel to wait on. Both are nil if there is room.
func (p *Pool) nextStep() (largest *Account, freed <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fillingBytes > 0 && p.fillingBytes >= p.bufferBytes() {
		largest = slices.MaxFunc(p.accounts, compareFilling)
		// Many small accounts may fill two thirds of the pool together. The last third is for what drains.
		if largest.fillingBytes >= p.bufferBytes() || p.fillingBytes >= 2*p.bufferBytes() {
			return largest, nil
		}
	}
	if p.drainingBytes == 0 || p.fillingBytes+p.drainingBytes < p.limitBytes {
		return nil, nil
	}
	if p.freed == nil {
		p.freed = make(chan struct{})
	}
	return nil, p.freed
}

func compareFilling(a, b *Account) int { return cmp.Compare(a.fillingBytes, b.fillingBytes) }

// Grow adds filling bytes to the account.
func (a *Account) Grow(bytes int64) {
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	a.fillingBytes += bytes
	a.pool.fillingBytes += bytes
}

// Drain marks all of the account's filling bytes as draining, and returns their number. The caller must Free them.
func (a *Account) Drain() (bytes int64) {
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	bytes = a.fillingBytes
	a.fillingBytes = 0
	a.pool.fillingBytes -= bytes
	a.pool.drainingBytes += bytes
	return bytes
}

// Free gives draining bytes back to the pool.
func (a *Account) Free(bytes int64) {
	p := a.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drainingBytes -= bytes
	if p.freed != nil {
		close(p.freed)
		p.freed = nil
	}
}

// Close frees the account's filling bytes, and removes the account from its pool.
func (a *Account) Close() {
	a.Free(a.Drain())
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	a.pool.accounts = slices.DeleteFunc(a.pool.accounts, func(other *Account) bool { return other == a })
}
