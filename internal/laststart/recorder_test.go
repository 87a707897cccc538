package laststart

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
)

// hook runs a hook that notes some things, and returns the record after it.
func hook(t *testing.T, s Store, name string, failure error, note func(*Recorder)) *node.LastStart {
	t.Helper()
	r := NewRecorder(name, "1.2.3", s.Root)
	r.Locate(s.DataDir, true)
	r.Begin()
	if note != nil {
		note(r)
	}
	must(t, r.Finish(failure, time.Minute, func() {}))
	record, err := s.Read()
	must(t, err)
	return record
}

func sees(outcome node.AgentOutcome, started time.Time, lost int) func(*Recorder) {
	return func(r *Recorder) {
		r.Agent(outcome, node.Agent{Started: started})
		for i := range lost {
			r.Lost(node.LostAlloc{AllocID: fmt.Sprint(i), Job: strings.Repeat("j", 5000), Reason: strings.Repeat("é", 5000)})
		}
	}
}

func TestBothHooksMakeOneRecord(t *testing.T) {
	s := newStore(t)
	hook(t, s, Prestart, nil, func(r *Recorder) {
		r.Wait(node.AwaitedVault)
		r.Wait(node.AwaitedVault)
		r.Fix("a.b", "1", "mend", node.FixApplied, "")
		r.Fix("a.b", "2", "mend", node.FixApplied, "")
		r.Run("0001")
	})
	started := time.Now().Add(-time.Second)
	got := hook(t, s, Poststart, nil, sees(node.AgentReady, started, 9))
	if got.Prestart.Run != "0001" || got.Poststart.Outcome != node.HookOK || len(got.WaitedFor) != 1 || len(got.Fixes) != 1 ||
		got.CountFixes(node.FixApplied) != 2 || got.NotSurvivedCount != 9 || got.UnconfirmedStarts != 0 || got.ProgramVersion != "1.2.3" {
		t.Fatalf("%+v", got)
	}
	if again := hook(t, s, Poststart, errors.New("no leader"), sees(node.AgentRunning, started, 0)); again.NotSurvivedCount != 9 || again.Poststart.Error != "" {
		t.Errorf("a poststart from a timer rewrote the start: %+v", again)
	}
	if next := hook(t, s, Poststart, nil, sees(node.AgentReady, time.Now().Add(time.Second), 0)); next.Prestart != nil || next.NotSurvivedCount != 0 {
		t.Errorf("a start without prestart kept the record before it: %+v", next)
	}
}

func TestStartsThatNeverSucceedAreCounted(t *testing.T) {
	s := newStore(t)
	hook(t, s, Prestart, nil, nil)
	hook(t, s, Prestart, nil, nil)
	hook(t, s, Poststart, errors.New("the agent is not running"), sees(node.AgentExited, time.Time{}, 0))
	got := hook(t, s, Prestart, nil, nil)
	if got.UnconfirmedStarts != 3 || !got.Troubled(time.Now()) {
		t.Errorf("three starts give %+v", got)
	}
	// An outage is no crash loop.
	if got = hook(t, s, Poststart, errors.New("no leader"), sees(node.AgentRunning, time.Now(), 0)); got.UnconfirmedStarts != 0 {
		t.Errorf("an agent that came up gives %+v", got)
	}
}

func TestKilledHookLeavesARecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		r := NewRecorder(Prestart, "", s.Root)
		r.Locate(s.DataDir, true)
		r.Begin()
		got, err := s.Read()
		must(t, err)
		if got.Prestart.Outcome != node.HookUnfinished || got.Prestart.Failed(time.Now()) || !got.Prestart.Failed(time.Now().Add(time.Hour)) {
			t.Errorf("%+v", got.Prestart)
		}
	})
}

func TestRecordStaysSmall(t *testing.T) {
	s := newStore(t)
	hook(t, s, Prestart, errors.New(strings.Repeat("x", 1<<20)), func(r *Recorder) {
		for i := range 10_000 {
			r.Fix(fmt.Sprint("check.", i%10), fmt.Sprintf("%036d", i), "mend", node.FixHeld, fmt.Sprint(i))
		}
	})
	got := hook(t, s, Poststart, nil, sees(node.AgentReady, time.Now(), 10_000))
	info, err := os.Stat(s.path())
	must(t, err)
	if info.Size() > 64<<10 || got.NotSurvivedCount != 10_000 || got.CountFixes(node.FixHeld) != 10_000 {
		t.Errorf("%d bytes, %d lost, %d held", info.Size(), got.NotSurvivedCount, got.CountFixes(node.FixHeld))
	}
}

func TestUnwritableDataDirUsesTheSpare(t *testing.T) {
	s := newStore(t)
	hook(t, s, Prestart, nil, nil)
	blocker := filepath.Join(filepath.Dir(s.path()), "."+fileName+".statedoctor.tmp")
	must(t, os.MkdirAll(filepath.Join(blocker, "full"), 0o700))
	if got := hook(t, s, Prestart, errors.New("disk full"), nil); got.Prestart.Error != "disk full" || got.UnconfirmedStarts != 2 {
		t.Fatalf("%+v", got)
	}
	if other, _ := (Store{Root: s.Root, DataDir: t.TempDir()}).Read(); other != nil {
		t.Error("another client on the host reads this one's record")
	}
	must(t, os.RemoveAll(blocker))
	if got := hook(t, s, Poststart, nil, sees(node.AgentReady, time.Now(), 0)); got.Prestart.Error != "disk full" || s.readSpare() != nil {
		t.Errorf("once there is room: %+v, and the spare is %+v", got, s.readSpare())
	}
}

func TestHungDiskDoesNotHoldTheHook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root, hung, began := t.TempDir(), make(chan struct{}), time.Now()
		must(t, NewRecorder(Prestart, "", root).Finish(errors.New("out of time"), time.Second, func() { <-hung }))
		got, err := Store{Root: root}.Read()
		if close(hung); err != nil || got.Prestart.Error != "out of time" || time.Since(began) > time.Second {
			t.Errorf("after %s: %+v, %v", time.Since(began), got, err)
		}
	})
}
