package symptom

import "slices"

// All returns every symptom.
func All() []Symptom { return slices.Concat(lookalikes, primary, causes, wrappers) }
