package step

import (
	"encoding/json"
	"errors"
	"fmt"
)

// Entry is a prepared step as a journal holds it.
type Entry struct {
	// What is the step's description when it was made.
	What string
	Step Step
}

type storedEntry struct {
	Kind string          `json:"kind"`
	What string          `json:"what"`
	Step json.RawMessage `json:"step"`
}

// MarshalJSON writes the step with the name of its kind.
func (e Entry) MarshalJSON() ([]byte, error) {
	value, err := json.Marshal(e.Step)
	if err != nil {
		return nil, err
	}
	return json.Marshal(storedEntry{kindOf(e.Step).name, e.What, value})
}

// UnmarshalJSON reads what MarshalJSON writes.
func (e *Entry) UnmarshalJSON(data []byte) (err error) {
	var stored storedEntry
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	k, known := kindsByName[stored.Kind]
	if !known {
		return fmt.Errorf("%w: %q", ErrUnknownKind, stored.Kind)
	}
	e.What = stored.What
	e.Step, err = k.decode(stored.Step)
	return err
}

// ErrUnknownKind is a journal entry of a kind that this release does not have.
var ErrUnknownKind = errors.New("unknown kind of step")
