package boltstate

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
	"github.com/statedoctor/statedoctor/boltstate/internal/pages"
)

// NodeToken returns the node's identity token, or "" if the file has none, as
// before Nomad 1.11. The token is a secret, so State holds only its claims.
func (f *File) NodeToken() (string, error) {
	var token string
	err := f.find(bucketIdentity, keyIdentity, func(record *pages.Item) error {
		d := newDecoder(record.Value, nodeRecords[bucketIdentity][keyIdentity].shape)
		if token = d.stringMember("SignedIdentity"); d.Err != nil {
			return fmt.Errorf("%s does not decode: %w", IdentityPath(), d.Err)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return token, nil
}

func (t *transaction) putNodeToken(token []byte) error {
	if len(token) == 0 {
		return errors.New("the edit does not hold a token")
	}
	return t.putChecked(IdentityPath(), msgpack.Set(t.decodable(IdentityPath()), msgpack.Encode(string(token)), "SignedIdentity"))
}

// parseIdentity gives nil for no token, and no claims for one that is not a JWT.
func parseIdentity(token string) *NodeIdentity {
	if token == "" {
		return nil
	}
	var claims struct {
		NodeID  string  `json:"nomad_node_id"`
		Expires float64 `json:"exp"`
	}
	if parts := strings.Split(token, "."); len(parts) == 3 {
		payload, err := base64.RawURLEncoding.DecodeString(parts[1])
		if err == nil && json.Unmarshal(payload, &claims) == nil {
			return &NodeIdentity{NodeID: claims.NodeID, Expires: unixSeconds(int64(claims.Expires))}
		}
	}
	return &NodeIdentity{}
}

// TokenExpiry reads the expiry claim of a workload identity. It is zero if there is none.
func TokenExpiry(token string) time.Time {
	if claims := parseIdentity(strings.TrimSpace(token)); claims != nil {
		return claims.Expires
	}
	return time.Time{}
}
