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
	"github.com/statedoctor/statedoctor/internal/heartbeat"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/settings"
	"github.com/statedoctor/statedoctor/internal/text"
)

// hookGrace is how long a hook may take to wind up once its time is over. Being cut off at any point is safe.
const hookGrace = time.Second

func isHook(command string) bool { return command == "prestart" || command == "poststart" }

// hookFlags puts a hook's own flags before those that both hooks have.
func hookFlags(own ...cli.Flag) []cli.Flag {
	return nodeFlags(append(own,
		switchFlag("dry-run", "only log and record what would be done"),
		onlyFlag(), skipFlag(),
		&cli.StringSliceFlag{Name: "allow", Usage: "also apply the fixes of `CHECK` that need confirming"},
		&cli.StringFlag{Name: "write-servers", Usage: "keep the servers' addresses in the agent config `FILE`", TakesFile: true},
		formatFlag(formatPrometheus),
	)...)
}

// beginHook returns what the hook may do, and reports a mistake in the settings file.
func (p *program) beginHook(o *options) doctor.Options {
	p.hookRan = true
	log := p.hookLog(o.command)
	if o.settingsErr != nil {
		mistake := fmt.Errorf("only observing, because of a mistake in the settings: %w", o.settingsErr)
		log(logs.Error, mistake.Error())
		p.record.Problem(mistake)
	}
	if o.dryRun {
		p.record.DryRun()
	}
	return doctor.Options{Policy: o.policy, DryRun: o.dryRun, Log: log}
}

// hookLog writes lines that carry their priority to the journal, and as a word elsewhere.
func (p *program) hookLog(command string) logs.Log {
	w := p.stdout
	if p.format == formatJSON || p.format == formatPrometheus {
		w = p.stderr
	}
	journal := isJournal(w)
	words := map[logs.Priority]string{logs.Error: "error: ", logs.Warning: "warning: "}
	return func(priority logs.Priority, line string) {
		if journal {
			fmt.Fprintf(w, "<%d>%s: %s\n", priority, command, text.Plain(line))
		} else {
			fmt.Fprintf(w, "statedoctor %s: %s%s\n", command, words[priority], text.Plain(line))
		}
	}
}

// hookDoctor goes on without a setting that is wrong, and says so.
func (p *program) hookDoctor(ctx context.Context, o *options, log logs.Log) (*doctor.Doctor, error) {
	d, err := p.doctor(ctx, o, func(err error) error {
		// The drop-in names the token file whether or not ACLs are on.
		if !errors.Is(err, settings.ErrNoTokenFile) {
			log.Printf(logs.Warning, "continuing without a setting: %s", err)
			p.record.Problem(fmt.Errorf("continued without a setting: %w", err))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	p.record.Locate(d.Layout.DataDir, true)
	return d, nil
}

// takeTurn keeps other hooks off the node until this one has written its record.
func (p *program) takeTurn(ctx context.Context, d *doctor.Doctor) error {
	release, err := systemd.TakeTurn(ctx, d.Layout.StateDir())
	p.endTurn.Store(&release)
	return err
}

// runHook does work within limit, whatever the work does: systemd fails the unit on its own timeout, even
// for a command marked with "-". Work that is ended by the heartbeat's deadline gets only deadlineGrace to wind up.
func (p *program) runHook(ctx context.Context, limit, deadlineGrace time.Duration, work func(context.Context) (*report.Document, error)) error {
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
		if errors.Is(context.Cause(ctx), heartbeat.ErrOutOfTime) {
			grace = deadlineGrace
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
