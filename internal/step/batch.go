package step

import (
	"context"
	"errors"
)

// Batcher is a step that is much quicker when applied together with the others of its kind.
// It has its phase to itself.
type Batcher interface {
	Step
	// ApplyAll is given the steps fix by fix, and returns each fix's failure.
	ApplyAll(ctx context.Context, env *Env, fixes []List) []error
}

// applyAlone is a Batcher's Apply: a batch of one.
func applyAlone(ctx context.Context, env *Env, s Batcher) error {
	return s.ApplyAll(ctx, env, []List{{s}})[0]
}

// inOneCall is ApplyAll for steps whose subjects the host takes as a list, giving an error for each.
func inOneCall[S Step, T any](ctx context.Context, fixes []List, subject func(S) T, call func(context.Context, []T) []error) []error {
	var subjects []T
	var owners []int
	for i, steps := range fixes {
		for _, s := range steps {
			subjects, owners = append(subjects, subject(s.(S))), append(owners, i)
		}
	}
	failures := make([]error, len(fixes))
	for i, err := range call(ctx, subjects) {
		failures[owners[i]] = errors.Join(failures[owners[i]], err)
	}
	return failures
}
