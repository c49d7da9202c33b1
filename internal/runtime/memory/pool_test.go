package memory

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheLargestAccountSpills(t *testing.T) {
	idle := slices.Repeat([]int64{1}, 199)
	cases := []struct {
		name string
		// bytes is what each account holds, in a pool of 3000.
		bytes []int64
		// spilled lists the accounts that must spill, in order.
		spilled []int
	}{
		{"one table below a third of the pool", []int64{999}, nil},
		{"one table at a third of the pool", []int64{1000}, []int{0}},
		{"a busy table among idle ones has as much as it would alone", append([]int64{999}, idle...), nil},
		{"and only the busy table spills", append([]int64{1000}, idle...), []int{0}},
		{"several tables below two thirds of the pool", []int64{600, 700, 699}, nil},
		{"several tables at two thirds of the pool", []int64{600, 701, 699}, []int{1}},
		{"spilling goes on until there is room", []int64{800, 900, 600, 700}, []int{1, 0}},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			pool := NewPool(3000)
			accounts := make([]*Account, len(c.bytes))
			var spilled []int
			for i, bytes := range c.bytes {
				accounts[i] = pool.Open(func() {
					spilled = append(spilled, i)
					accounts[i].Free(accounts[i].Drain())
				})
				accounts[i].Grow(bytes)
			}
			err := pool.MakeRoom(t.Context())
			if err != nil || !slices.Equal(spilled, c.spilled) {
				t.Errorf("%v, spilled %v, want %v", err, spilled, c.spilled)
			}
		})
	}
}

func TestAFullPoolWaitsUntilMemoryIsFreed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := NewPool(3000)
		var account *Account
		account = pool.Open(func() { account.Drain() })
		account.Grow(3000)

		impatient, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := pool.MakeRoom(impatient); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a full pool gave %v", err)
		}

		started := time.Now()
		time.AfterFunc(time.Hour, func() { account.Free(1000) })
		err := pool.MakeRoom(t.Context())
		if err != nil || time.Since(started) != time.Hour {
			t.Errorf("%v after %s", err, time.Since(started))
		}
	})
}

func TestAClosedAccountHoldsNothing(t *testing.T) {
	pool := NewPool(3000)
	account := pool.Open(func() { t.Fatal("a closed account was told to spill") })
	account.Grow(5000)
	account.Close()
	if err := pool.MakeRoom(t.Context()); err != nil {
		t.Error(err)
	}
}
