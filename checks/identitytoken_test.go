package checks

import (
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

func tokenExpiresIn(d time.Duration) bend {
	return func(s *scene) { s.State.Identity = &boltstate.NodeIdentity{NodeID: nodeID, Expires: now.Add(d)} }
}

func serversSay(said node.Credentials) bend { return func(s *scene) { s.Cluster.Credentials = said } }

var (
	tokenRefused  = serversSay(node.Credentials{SecretAccepted: true, TokenRefused: true})
	tokenAccepted = serversSay(node.Credentials{SecretAccepted: true, TokenAcceptedAt: now})
	overnight     = both(rebooted, tokenExpiresIn(-time.Hour), tokenRefused)
)

func nodeForgotten(s *scene) {
	unrecorded(s)
	s.Cluster.Node, s.Cluster.Credentials.SecretAccepted = nil, false
}

func TestIdentityToken(t *testing.T) {
	const token, registration = "node_identity_state", "node_registration"
	running := inTouchFor(time.Hour)
	expect(t, nodeIdentity, overnight,
		verdict{name: "a restore needs the servers", want: "error safe", does: []string{token, "!" + registration}, says: "may fail"},
		verdict{name: "none does", bend: withoutServices, want: "warning safe"},
		verdict{name: "the agent runs", bend: both(withoutServices, running), want: "error safe", says: "refuse its heartbeats"},
		verdict{name: "the clock is behind", bend: tokenExpiresIn(time.Hour), want: "error safe", says: "a clock is wrong"},
		verdict{name: "the leeway is running out", bend: both(tokenExpiresIn(-50*time.Second), tokenAccepted), want: "error safe"},
		verdict{name: "the token was not tried", bend: serversSay(node.Credentials{SecretAccepted: true}), want: "error safe"},
		verdict{name: "the secret was not tried", bend: serversSay(node.Credentials{TokenRefused: true}), want: "error confirm", does: []string{"!" + registration}},
		verdict{name: "it may be a clone", bend: func(s *scene) { s.Cluster.OtherAgent = node.OtherAgentUnknown }, want: "error confirm"},
		verdict{name: "the secret is refused", bend: func(s *scene) { s.Reach.SecretRefused = true }, want: "error advice, error advice"},
		verdict{name: "the agent would offer a padded secret", bend: func(s *scene) { s.Identity.SecretFile = node.IDPadded }, want: "error advice, error advice"},
		verdict{name: "the agent would offer a padded ID", bend: func(s *scene) { s.Identity.IDFile = node.IDPadded }, want: "error advice, error confirm"},
		verdict{name: "node forgotten", bend: nodeForgotten, want: "error confirm", does: []string{token, registration}},
		verdict{name: "offline", bend: offline, want: "warning confirm", does: []string{token, registration}},

		verdict{name: "the clock is ahead", bend: tokenAccepted},
		verdict{name: "forgotten, and the token still lets it in", bend: both(tokenExpiresIn(-time.Second), tokenAccepted, nodeForgotten)},
		verdict{name: "signed by a cluster that was rebuilt", bend: both(tokenExpiresIn(time.Hour), nodeForgotten)},
		verdict{name: "the agent is about to renew it", bend: both(tokenExpiresIn(-time.Second), tokenAccepted, running)},
		verdict{name: "the agent is of a release with no tokens", bend: both(running, release("1.10.5"))},
		verdict{name: "still valid", bend: both(tokenExpiresIn(time.Second), tokenAccepted)},
		verdict{name: "no expiry to read", bend: both(tokenAccepted, func(s *scene) { s.State.Identity.Expires = time.Time{} })},
		verdict{name: "dropped", bend: func(s *scene) { s.State.Identity = nil }},
	)
}

func TestWhatAnExpiredTokenDoesToAStart(t *testing.T) {
	for name, c := range map[string]struct {
		bend  bend
		harm  Harm
		stops bool
	}{
		"a restore needs the servers": {both(), MayFail, false},
		"none does":                   {withoutServices, NoHarm, false},
		"node forgotten":              {nodeForgotten, Lost, true},
	} {
		s := newScene()
		both(overnight, c.bend)(s)
		f, start := s.findings(nodeIdentity)[0], Start{Node: s.Node}
		if e, _ := start.Effect(f, s.Alloc(webID)); e.Harm != c.harm || start.StopsAgent(f) != c.stops || !f.Fix.Urgent {
			t.Errorf("%s: %+v; stops the agent: %t; urgent: %t", name, e, start.StopsAgent(f), f.Fix.Urgent)
		}
	}
}
