package main

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/settings"
	"github.com/statedoctor/statedoctor/internal/text"
)

// A hook delays the agent, and a healthy cluster marks a silent node down after 10 to 30 seconds, so a hook
// waits less long for a reply than other commands do.
const (
	hookRequestTimeout = 2 * time.Second
	hookBudget         = 8 * time.Second
	// hookGrace is how long a hook may take to wind up once its time is over.
	// Being cut off at any point is safe.
	hookGrace = time.Second
)

func isHook(command string) bool { return command == "prestart" || command == "poststart" }

// hookFlags puts a hook's own flags before those that both hooks have.
func hookFlags(own ...cli.Flag) []cli.Flag {
	return nodeFlags(append(own,
		switchFlag("dry-run", "only log and record what would be done"),
		&cli.StringSliceFlag{Name: "only", Usage: "apply only the fixes of `CHECK`; can be repeated"},
		&cli.StringSliceFlag{Name: "skip", Usage: "leave out the fixes of `CHECK`; can be repeated"},
		&cli.StringSliceFlag{Name: "allow", Usage: "also apply the fixes of `CHECK` that need confirming"},
		&cli.StringFlag{Name: "write-servers", Usage: "keep the servers' addresses in the agent config `FILE`", TakesFile: true},
		formatFlag(formatPrometheus),
	)...)
}

// stagingOf reads the flags that say how far a hook is trusted.
func stagingOf(c *cli.Context) (s doctor.Staging, err error) {
	s.DryRun = c.Bool("dry-run")
	for flag, ids := range map[string]*[]string{"only": &s.Only, "skip": &s.Skip, "allow": &s.Allow} {
		if *ids, err = settings.CheckIDs(c.StringSlice(flag)); err != nil {
			return s, fmt.Errorf("--%s %w", flag, err)
		}
	}
	return s, nil
}

// beginHook returns the hook's log and its staging, and reports a mistake in the settings file.
func (p *program) beginHook(c *cli.Context) (doctor.Log, doctor.Staging, error) {
	p.hookRan = true
	log := p.hookLog(c.Command.Name)
	if p.settingsErr != nil {
		mistake := fmt.Errorf("only observing, because of a mistake in the settings: %w", p.settingsErr)
		log(doctor.LogError, mistake.Error())
		p.record.Problem(mistake)
	}
	staging, err := stagingOf(c)
	if staging.DryRun {
		p.record.DryRun()
	}
	return log, staging, err
}

// hookLog writes lines that carry their priority to the journal, and as a word elsewhere.
func (p *program) hookLog(command string) doctor.Log {
	w := p.stdout
	if p.format == formatJSON || p.format == formatPrometheus {
		w = p.stderr
	}
	journal := isJournal(w)
	words := map[doctor.Priority]string{doctor.LogError: "error: ", doctor.LogWarning: "warning: "}
	return func(priority doctor.Priority, line string) {
		if journal {
			fmt.Fprintf(w, "<%d>%s: %s\n", priority, command, text.Plain(line))
		} else {
			fmt.Fprintf(w, "statedoctor %s: %s%s\n", command, words[priority], text.Plain(line))
		}
	}
}

// hookDoctor goes on without a setting that is wrong, and says so.
func (p *program) hookDoctor(c *cli.Context, log doctor.Log) (*doctor.Doctor, error) {
	if err := atMost(c, 1); err != nil {
		return nil, err
	}
	d, err := p.doctor(c, c.Args().First(), func(err error) error {
		if !errors.Is(err, settings.ErrNoTokenFile) {
			log.Printf(doctor.LogWarning, "continuing without a setting: %s", err)
			p.record.Problem(fmt.Errorf("continued without a setting: %w", err))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	p.record.Locate(d.Layout.DataDir, true)
	if d.Budget = hookBudget; d.Cluster != nil {
		d.RequestTimeout = hookRequestTimeout
	}
	return d, nil
}

// takeTurn keeps other hooks off the node until this one has written its record.
func (p *program) takeTurn(ctx context.Context, d *doctor.Doctor) error {
	release, err := systemd.TakeTurn(ctx, d.Layout.StateDir())
	p.endTurn.Store(&release)
	return err
}

// runHook does work within limit, whatever the work does: systemd fails the unit on its own timeout, even
// for a command marked with "-". Work that is ended by a lease gets only leaseGrace to wind up.
func (p *program) runHook(ctx context.Context, limit, leaseGrace time.Duration, work func(context.Context) (*report.Document, error)) error {
	// A journal that has gone away must not end the hook.
	signal.Ignore(syscall.SIGPIPE)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the %s allowed are over", limit))
	defer cancel()
	type outcome struct {
		document *report.Document
		err      error
	}
	finished := make(chan outcome, 1)
	go func() {
		var o outcome
		defer func() {
			if cause := recover(); cause != nil {
				o.err = fmt.Errorf("internal error: %v", cause)
			}
			finished <- o
		}()
		o.document, o.err = work(ctx)
	}()
	var o outcome
	select {
	case o = <-finished:
	case <-ctx.Done():
		grace := hookGrace
		if errors.Is(context.Cause(ctx), doctor.ErrOutOfTime) {
			grace = leaseGrace
		}
		select {
		case o = <-finished:
		case <-time.After(grace):
			o.err = context.Cause(ctx)
		}
	}
	if p.document = o.document; p.document != nil {
		// The record of this start is not complete yet.
		p.document.LastStart = nil
	}
	return o.err
}

// printHook prints the document of a hook that did not fail. Its log is its table.
func (p *program) printHook(err error) error {
	if err != nil {
		return err
	}
	p.document.ExitCode = p.code
	return p.print(p.document, func() {})
}
