package systemd

import (
	"context"
	"path"
	"slices"
	"strings"
)

// mostHops bounds a search along the ordering. From a service to what follows multi-user.target is two.
const mostHops = 4

// HeldConsul names a unit that runs a Consul agent, and that systemd will not start until this service's start is over.
// It is empty if there is none.
func (o *Own) HeldConsul(ctx context.Context) (string, error) {
	return heldConsul(o.Name, func(units []string) (string, error) {
		args := append([]string{"show", "--property=Id,Job,ActiveState,SubState,ExecStart,Before", "--"}, units...)
		return run(command(ctx, "systemctl", args...))
	})
}

// heldConsul follows Before= from a unit. Only a unit that has a job holds back those that come after it.
func heldConsul(own string, show func(units []string) (string, error)) (string, error) {
	seen, next := []string{own}, []string{own}
	for hop := 0; hop <= mostHops && len(next) > 0; hop++ {
		out, err := show(next)
		if err != nil {
			return "", err
		}
		next = nil
		for block := range strings.SplitSeq(out, "\n\n") {
			p := parseProperties(block)
			if hop > 0 && p.runsConsul() && p.isYetToStart() {
				return p.get("Id"), nil
			}
			for later := range strings.FieldsSeq(p.get("Before")) {
				if p.number("Job") != 0 && !slices.Contains(seen, later) {
					seen, next = append(seen, later), append(next, later)
				}
			}
		}
	}
	return "", nil
}

func (p properties) isYetToStart() bool {
	state := p.get("ActiveState")
	return state == "inactive" || state == "failed" || AwaitsRestart(p.get("SubState"))
}

// runsConsul goes by the unit's name, or by a program or image that is called with "agent". consul-template is neither.
func (p properties) runsConsul() bool {
	return p.get("Id") == "consul.service" || slices.ContainsFunc(p.commands("ExecStart"), func(c Command) bool {
		at := slices.Index(c.Args, "agent")
		return at > 0 && strings.Contains(path.Base(c.Args[at-1]), "consul")
	})
}

// IsStarting reports whether systemd is starting any of the units, or has a job queued for it. It is false if systemd cannot be asked.
func IsStarting(ctx context.Context, units ...string) bool {
	if !Booted() {
		return false
	}
	out, _ := run(command(ctx, "systemctl", append([]string{"show", "--property=ActiveState,Job", "--"}, units...)...))
	p := parseProperties(out)
	// Without a job the value is empty, or 0 in older releases.
	return slices.Contains(p["ActiveState"], "activating") || slices.ContainsFunc(p["Job"], func(job string) bool { return job != "" && job != "0" })
}
