package rpctest

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

// InBubble runs a test on a clock that moves only when everything waits. No
// other test that speaks RPC may run beside it.
func InBubble(t *testing.T, test func(*testing.T)) {
	t.Helper()
	// yamux keeps timers in a sync.Pool, and a timer must not leave its bubble.
	// Two collections empty every pool.
	defer runtime.GC()
	defer runtime.GC()
	synctest.Test(t, func(t *testing.T) {
		// Lookups and idle connections outlive a test by a little.
		t.Cleanup(func() { time.Sleep(time.Hour) })
		test(t)
	})
}
