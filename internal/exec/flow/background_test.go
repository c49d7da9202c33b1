package flow

import (
	"errors"
	"strconv"
	"sync"
	"testing"
)

func TestBackgroundKeepsTheOrderAndStopsAtAnError(t *testing.T) {
	const entries = 200
	failure := errors.New("full")
	for failsAt := range entries + 1 {
		consumed := 0
		b := background{bytesMax: failsAt % 4 * backgroundBatchBytes, running: &sync.WaitGroup{}}
		b.consume = func(key, _ []byte) error {
			if string(key) != strconv.Itoa(consumed) {
				t.Errorf("entry %d has the key %s", consumed, key)
			}
			consumed++
			if consumed-1 == failsAt {
				return failure
			}
			return nil
		}
		var err error
		for i := 0; i < entries && err == nil; i++ {
			err = b.add([]byte(strconv.Itoa(i)), nil)
		}
		if err == nil {
			err = b.flush()
		}
		b.running.Wait()
		if errors.Is(err, failure) != (failsAt < entries) || consumed != min(failsAt+1, entries) {
			t.Errorf("with a failure at %d: got %v after %d entries", failsAt, err, consumed)
		}
	}
}
