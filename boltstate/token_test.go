package boltstate

import (
	"encoding/json"
	"strings"
	"testing"
)

func (n *testNode) token(mode Mode) (token string, err error) {
	err = with(n.t, n.path, mode, func(f *File) error {
		token, err = f.NodeToken()
		return err
	})
	return token, err
}

func TestNodeToken(t *testing.T) {
	eachCaptured(t, func(t *testing.T, n *testNode) {
		token, err := n.token(Shared)
		must(t, err)
		equal(t, "claims", parseIdentity(token), n.read().Identity)

		n.apply(PutNodeToken("new.node.token"))
		equal(t, "record", string(n.value(IdentityPath())), "\x81\xaeSignedIdentity\xaenew.node.token")
		token, err = n.token(Live)
		must(t, err)
		equal(t, "token", token, "new.node.token")

		n.Put([]byte("\x81\xaeSignedIdentity\x07"), IdentityPath()...)
		if token, err := n.token(Shared); err == nil || token != "" {
			t.Errorf("an undecodable record gave %q, %v", token, err)
		}
	})
}

func TestTheTokenStaysOutOfAnEditsJSON(t *testing.T) {
	text, err := json.Marshal(PutNodeToken("new.node.token"))
	must(t, err)
	equal(t, "JSON", string(text), `{"op":"put-node-token"}`)
	var stored Edit
	must(t, json.Unmarshal(text, &stored))
	equal(t, "paths", stored.Paths(), []Path{IdentityPath()})
	if err := captured(t, newestRelease).tryApply(stored); err == nil || !strings.Contains(err.Error(), "token") {
		t.Errorf("an edit without its token gave %v", err)
	}
}
