package forecast

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/bundle"
	"github.com/statedoctor/statedoctor/internal/node"
)

// recorded reads a bundle of the zoo that was taken beside a real agent. Never write one again.
func recorded(t *testing.T, name string) *node.Node {
	t.Helper()
	f, err := os.Open("testdata/" + name + ".json.gz")
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	n, err := bundle.Read(f)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

// This agent of Nomad 1.7.7 had started its tasks soon after a boot. After the next, with no hooks, it died in its restore.
func TestNoPromiseWhereStoredPIDsAreInUseAgain(t *testing.T) {
	rows := Predict(recorded(t, "early-pids"), Event{Reboot: true, Downtime: time.Second}).Forecast
	if len(rows) != 23 {
		t.Fatalf("want the whole zoo: %+v", rows)
	}
	for _, a := range rows {
		if a.FateWithoutHooks.Compare(Unknown) < 0 || (a.FateWithHooksOn == Fails) != strings.HasPrefix(a.Job, "secret-artifact") {
			t.Errorf("%+v", a)
		}
	}
}
