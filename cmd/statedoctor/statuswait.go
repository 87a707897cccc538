package main

import (
	"context"
	"errors"
	"time"

	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/ready"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/status"
)

const (
	// waitTimeout is Nomad's default healthy_deadline: the time that a deployment gives an allocation.
	waitTimeout = 5 * time.Minute
	// hooksTimeout bounds the look at the hooks that follows the wait, and hurriedTimeout does after Ctrl-C or if the servers are silent.
	hooksTimeout, hurriedTimeout = 10 * time.Second, 2 * time.Second
)

const waitHelp = `

With --wait it is the gate between one node and the next. It waits until the
node is ready and eligible, and each service and system allocation has run
for 25 s, is registered and passes its health checks. An allocation that has
failed here since the agent started fails the node, even if it was
rescheduled. So does one that was drained or lost, and runs nowhere. It
needs no ACL token, and the hooks do not decide its exit code: 0 passed, 1
failed or timed out, 3 could not run or was interrupted, 4 could not be
checked.`

func (p *program) statusWait(ctx context.Context, o *options) error {
	if o.offline {
		return errors.New("--wait needs the servers, so it cannot be combined with --offline")
	}
	timeout := waitTimeout
	if o.has("timeout") {
		timeout = o.timeout
	}
	brief := *o
	brief.timeout = hooksTimeout
	_, asker := p.hookFacts(ctx, &brief)
	// It takes the hooks' way to the servers, but no other flag of theirs: one that is wrong must not decide the wait.
	own := *o
	own.connection = asker.connection
	verdict, err := ready.Wait(ctx, ready.Options{
		Timeout: timeout, AllowIneligible: o.given["allow-ineligible"] == "true", Progress: (&report.Page{W: p.stderr}).Awaited,
		Find: func(ctx context.Context) (*doctor.Doctor, error) {
			// Like the hooks, it does without a setting of theirs that cannot be used. One that was typed must work.
			return p.doctor(ctx, &own, func(err error) error {
				if namesNode(o) {
					return err
				}
				return nil
			})
		},
	})
	if err != nil {
		return err
	}
	if verdict.Outcome == result.WaitInterrupted || verdict.Outcome == result.WaitUnknown {
		brief.timeout = hurriedTimeout
	}
	d := report.NewWait(verdict, status.Judge(p.statusFacts(context.WithoutCancel(ctx), &brief)), programVersion())
	p.code = d.ExitCode
	return present(p, d, func(d report.StatusDocument) { p.page(o).Wait(d.Wait, d.Status) })
}
