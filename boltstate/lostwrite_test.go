package boltstate

import (
	"errors"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/damage"
)

func TestARootThatHoldsAnOlderPageIsDamage(t *testing.T) {
	eachCaptured(t, func(t *testing.T, n *testNode) {
		sound, root, pages, ids := n.bytes(), n.Root(), n.TreePages(), allocIDs(n.read())
		n.Zero(root)
		likeZeroed, stale := n.rebuilt(ids...).Records(), 0
		for _, like := range pages {
			n.Write(0, 0, sound)
			n.LoseWrite(root, like)
			state := n.read()
			if len(state.Damage) == 0 || !strings.Contains(state.Damage[0].Text, "an older page") {
				continue
			}
			stale++
			equal(t, "the rebuilt file", n.rebuilt(ids...).Records(), likeZeroed)
		}
		if stale < len(pages)/3 {
			t.Fatalf("%d of %d pages were seen to be stale", stale, len(pages))
		}
	})
}

func TestADamagedFileOfAnotherProgramIsStillRefused(t *testing.T) {
	large := strings.Repeat("x", 5000)
	for want, records := range map[error][]string{
		ErrRaftDB:  {"logs/1=" + large, "conf/CurrentTerm=x"},
		ErrForeign: {"meta/consistent_index=1", "logs/1=" + large},
	} {
		path := boltFile(t, records...)
		db := damage.Open(t, path)
		db.Zero(db.BucketRoot("logs"))
		err := with(t, path, Shared, func(f *File) error {
			_, err := f.Read(ReadOptions{})
			return err
		})
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
