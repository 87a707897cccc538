package boltstate

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/statedoctor/statedoctor/internal/damage"
)

func TestAPanicInTheReaderIsAnError(t *testing.T) {
	n := captured(t, "1.4.9")
	_, err := damage.Grow(n.path, n.Allocs["batch"], 200)
	must(t, err)
	// The workers call Progress first. After their error, the calling goroutine does.
	for _, panics := range []int32{1, 1000} {
		for _, mode := range []Mode{Shared, Live} {
			var calls atomic.Int32
			err := with(t, n.path, mode, func(f *File) error {
				state, err := f.Read(ReadOptions{Progress: func(int, int) {
					if calls.Add(1) <= panics {
						panic("planted")
					}
				}})
				equal(t, "state", state, nil)
				return err
			})
			if err == nil || !strings.Contains(err.Error(), "internal error: panic: planted") {
				t.Errorf("in mode %d with %d panics: %v", mode, panics, err)
			}
		}
	}
}
