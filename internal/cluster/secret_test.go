package cluster

import (
	"fmt"
	"slices"
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
)

// everyCluster runs a test on each kind of release, with ACLs and without, under the lock and beside it.
func everyCluster(t *testing.T, releases []string, test func(*testing.T, *fake)) {
	for _, release := range releases {
		for _, noACLs := range []bool{false, true} {
			for _, locked := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s,noACLs=%t,locked=%t", release, noACLs, locked), func(t *testing.T) {
					inBubble(t, func(t *testing.T, f *fake) {
						f.release, f.noACLs, f.options.Locked = release, noACLs, locked
						test(t, f)
					})
				})
			}
		}
	}
}

func TestEveryReleaseJudgesTheSecretAlike(t *testing.T) {
	everyCluster(t, []string{"1.4", "1.11", "2.0"}, func(t *testing.T, f *fake) {
		ids := f.fill(3, 1)
		for secret, sound := range map[string]bool{nodeSecret: true, otherSecret: false, noSuchID: false} {
			// The token gets an answer to everything else.
			f.options.SpeakAs(Credentials{NodeID: nodeID, Secret: secret, Token: nodeToken})
			if view := f.gather(Question{AllocIDs: ids}); view.Credentials.SecretAccepted != sound || f.options.SecretRefused() == sound || len(view.Allocs) != 3 {
				t.Errorf("%s: %+v, refused: %t, with %d allocations", secret, view.Credentials, f.options.SecretRefused(), len(view.Allocs))
			}
		}
		calls := f.received("Node.GetClientAllocs")
		for _, call := range calls {
			if !call.Forwarded {
				t.Error("a call made its connection the node's")
			}
		}
		if len(calls) != 3 {
			t.Errorf("%d calls judged 3 secrets", len(calls))
		}
	})
}

func TestTheServersJudgeTheTokenWhateverTheClockSays(t *testing.T) {
	everyCluster(t, []string{"1.11", "2.0"}, func(t *testing.T, f *fake) {
		for _, allocs := range []int{0, 1, 3} {
			ids := f.fill(allocs, 1)
			for _, expiredHere := range []bool{false, true} {
				for token, valid := range map[string]bool{nodeToken: true, "an.old.token": false} {
					f.options.SpeakAs(Credentials{NodeID: nodeID, Secret: nodeSecret, Token: token, TokenExpired: expiredHere})
					said := f.gather(Question{AllocIDs: ids}).Credentials
					if said.TokenRefused == valid || said.TokenAcceptedAt.IsZero() == valid || !said.SecretAccepted {
						t.Errorf("%s, expired here: %t, with %d allocations: %+v", token, expiredHere, allocs, said)
					}
				}
			}
		}
	})
}

func TestJudgingTheCredentialsCostsAStartNoRequest(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		said := f.gather(Question{AllocIDs: f.fill(20, 1)}).Credentials
		if lists, batches := len(f.received("Node.GetClientAllocs")), len(f.received("Alloc.GetAllocs")); lists != 1 || batches != 1 ||
			!said.SecretAccepted || said.TokenAcceptedAt.IsZero() {
			t.Errorf("%d lists and %d batches gave %+v", lists, batches, said)
		}
	})
}

func TestSilenceJudgesNoCredential(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		f.options.Locked = false
		f.override["Node.GetClientAllocs"], f.override["Alloc.GetAllocs"] = f.never, f.never
		if said := f.gather(Question{}).Credentials; said != (node.Credentials{}) || f.options.SecretRefused() {
			t.Errorf("got %+v, and a refused secret: %t", said, f.options.SecretRefused())
		}
	})
}

func TestAnotherPoolsAllocationHidesNothingElse(t *testing.T) {
	everyCluster(t, []string{"2.0"}, func(t *testing.T, f *fake) {
		ids := f.fill(100, 1)
		theirs := []string{ids[3], ids[70]}
		q := Question{AllocIDs: ids, Stored: map[string]StoredServices{}, WantCopy: func(a *node.ServerAlloc) bool { return a.ID == ids[0] || a.ID == ids[3] }}
		for _, id := range ids {
			if slices.Contains(theirs, id) {
				f.allocs[id]["NodeID"] = "another node"
			} else {
				q.Stored[id] = StoredServices{}
			}
		}
		if f.noACLs {
			// Anyone may then ask for one by its ID.
			theirs = nil
		}
		view := f.gather(q)
		if len(view.Allocs) != 100-len(theirs) || !slices.Equal(view.OtherPool, theirs) || len(view.Gone) > 0 || !view.Allocs[ids[0]].CopyIsSigned {
			t.Errorf("%d allocations, with %v hidden and %v gone", len(view.Allocs), view.OtherPool, view.Gone)
		}
		if said := view.Credentials; !said.SecretAccepted || said.TokenRefused || len(f.received("")) > 30 {
			t.Errorf("%d requests gave %+v", len(f.received("")), said)
		}
	})
}

func TestAStoredAllocationThatIsHiddenIsAProblem(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		ids := f.fill(3, 1)
		f.release, f.allocs[ids[0]]["NodeID"] = "2.0", "another node"
		view, err := f.connect().Gather(t.Context(), Question{
			NodeID: nodeID, AllocIDs: ids, Stored: map[string]StoredServices{ids[0]: {}}, WantCopy: func(*node.ServerAlloc) bool { return false },
		})
		if err != nil || view.AllocProblem == "" || len(view.Allocs) != 2 || len(view.OtherPool)+len(view.Gone) > 0 || f.options.SecretRefused() {
			t.Errorf("got %+v, %v", view, err)
		}
	})
}

func TestADeniedDeletionIsDoneOnlyIfTheRegistrationIsGone(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(*fake)
		done    bool
	}{
		"gone":                 {func(f *fake) { f.registrations = f.registrations[1:] }, true},
		"still there":          {func(f *fake) { f.answer("ServiceRegistration.DeleteByID", nil, errDenied) }, false},
		"it cannot be checked": {func(f *fake) { f.registrations, f.tokens = nil, []string{nodeSecret} }, false},
	} {
		inBubble(t, func(t *testing.T, f *fake) {
			f.release = "2.0"
			f.fill(2, 1)
			registration := node.Registration{ID: f.registrations[0].ID, Name: "web0", Namespace: "default"}
			c.arrange(f)
			if err := f.connect().DeleteService(t.Context(), registration); (err == nil) != c.done || f.options.SecretRefused() {
				t.Errorf("%s: %v, and a refused secret: %t", name, err, f.options.SecretRefused())
			}
		})
	}
}
