package agent

import (
	"context"
	"os/exec"
	"time"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/validate"
)

// NextRelease is the release of the program that the agent's unit starts. If no unit names Nomad's
// own program, it is that of the one on the PATH, and sure is false. It is empty if it is unknown.
func (a *Agent) NextRelease(ctx context.Context) (release string, sure bool) {
	if a.query.Root != "" {
		return "", false
	}
	releaseOf := func(program string) string {
		found, _ := machine.Start(func() (string, error) {
			path, err := exec.LookPath(program)
			if err != nil {
				return "", err
			}
			return validate.Release(ctx, path)
		}).Wait(ctx)
		return found
	}
	if u, err := a.query.readUnit(ctx, a.UnitName, time.Second); err == nil && len(u.Start) == 1 {
		if release = releaseOf(u.Start[0].Path); release != "" {
			return release, a.unitNamed || a.isStartedBy(u.Agent)
		}
	}
	return releaseOf("nomad"), false
}
