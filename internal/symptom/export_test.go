package symptom

import "slices"

// All returns every symptom.
func All() []Symptom { return slices.Concat(lookalikes, known, causes, wrappers) }
