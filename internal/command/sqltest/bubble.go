package sqltest

import (
	"runtime"
	"testing"
	"testing/synctest"
)

// InBubble is synctest.Test for a test that writes tables.
//
// A channel belongs to the bubble that made it, and libraries keep channels in global codecs and in pools. So InBubble
// first has the global codecs made outside any bubble, and afterwards empties the pools that the bubble has filled.
func InBubble(t *testing.T, test func(*testing.T)) {
	Run(t.TempDir(), "CREATE TABLE t (n INT); INSERT INTO t VALUES (1); SELECT n FROM t")
	// It takes two garbage collections to empty a sync.Pool.
	defer runtime.GC()
	defer runtime.GC()
	synctest.Test(t, test)
}
