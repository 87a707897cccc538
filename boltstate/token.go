package boltstate

import (
	"errors"
	"fmt"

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
	return t.putChecked(IdentityPath(), msgpack.Set(t.sound(IdentityPath()), msgpack.Encode(string(token)), "SignedIdentity"))
}
