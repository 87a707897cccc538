package cluster

import (
	"slices"
	"sync"
	"time"
)

// Credentials are a node's own. They go only to the servers of the agent's
// config, to those that they or the agent's Consul name, and to the running agent.
type Credentials struct {
	NodeID string
	// Secret is secret-id, and Token the stored identity token. Either may be empty.
	Secret, Token string
	// TokenExpired is by this machine's clock, which may be wrong.
	TokenExpired bool
	// Copied says that the directory is a copy. Nothing then speaks as its node.
	Copied bool
}

// speaker is what is remembered about speaking as the node, from one Connect to the next.
type speaker struct {
	// claiming is held from asking for another agent until the call that depends on
	// the answer has hung up. Meanwhile that call's connection would hide the agent's.
	claiming sync.Mutex

	mu sync.Mutex
	Credentials
	// issued is a token that came with a heartbeat, and so is newer than the stored one.
	issued string
	// refused are the credentials that a server has turned down, and accepted has when one last took each of the others.
	refused  []string
	accepted map[string]time.Time
	// silent are connections under the node's ID that did not answer.
	silent   []nodeConn
	notReady bool
	elections
	deadEnds DeadEnds
}

// SpeakAs sets the node's credentials, for every Client of these options.
func (o *Options) SpeakAs(c Credentials) {
	if c.Copied {
		c.Secret, c.Token = "", ""
	}
	o.self.update(func(s *speaker) { s.Credentials = c })
}

func (s *speaker) update(change func(*speaker)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(s)
}

func (s *speaker) credentials() Credentials {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.Credentials
}

// tokens lists what to offer as the node, best first. The secret comes after a valid
// token because a heartbeat made with it moves the node to another signing key.
func (s *speaker) tokens() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	tokens := []string{s.issued, s.Token, s.Secret}
	if s.TokenExpired {
		tokens = []string{s.issued, s.Secret, s.Token}
	}
	return slices.DeleteFunc(slices.Compact(tokens), func(token string) bool {
		return token == "" || s.Copied || slices.Contains(s.refused, token)
	})
}

// refuse notes a credential that was denied something that every node may do.
func (s *speaker) refuse(token string) {
	s.update(func(s *speaker) {
		s.refused = append(s.refused, token)
		delete(s.accepted, token)
	})
}

// heard notes the outcome of a call that a server answers for a sound credential and for no other.
// It returns what that shows, as standing does.
func (s *speaker) heard(credential string, err error) (acceptedAt time.Time, refused bool) {
	if refused = isDenied(err); refused {
		s.refuse(credential)
	} else if err == nil {
		acceptedAt = time.Now()
		s.update(func(s *speaker) { s.accepted[credential] = acceptedAt })
	}
	return acceptedAt, refused
}

// standing is what the servers have shown of a credential since the last Connect.
func (s *speaker) standing(credential string) (acceptedAt time.Time, refused bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.accepted[credential], slices.Contains(s.refused, credential)
}

// SecretRefused reports whether a server has turned down the node's secret since the last Connect.
func (o *Options) SecretRefused() (refused bool) {
	o.self.update(func(s *speaker) { refused = s.Secret != "" && slices.Contains(s.refused, s.Secret) })
	return refused
}
