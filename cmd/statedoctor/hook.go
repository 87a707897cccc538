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
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/text"
)

// A hook delays the agent, and a healthy cluster marks a silent node down after
// 20 to 30 seconds, so hooks are less patient than a person is.
const (
	hookPatience = 2 * time.Second
	hookBudget   = 8 * time.Second
	// hookGrace is how long a hook may take to wind up once its time is over.
	// Being cut off at any point is safe.
	hookGrace = time.Second
)

func isHook(command string) bool { return command == "prestart" || command == "poststart" }

func writeServersFlag() cli.Flag {
	return &cli.StringFlag{Name: "write-servers", Usage: "keep client.servers fresh in `FILE`", TakesFile: true}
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
		if !errors.Is(err, errNoTokenFile) {
			log.Printf(doctor.LogWarning, "going on without a setting: %s", err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if d.Budget = hookBudget; d.Cluster != nil {
		d.Cluster.Patience = hookPatience
	}
	return d, nil
}

// runHook does work within --timeout, whatever the work does: systemd fails the
// unit on its own timeout, even for a command marked with "-".
func (p *program) runHook(c *cli.Context, work func(context.Context) (*report.Document, error)) error {
	// A journal that has gone away must not end the hook.
	signal.Ignore(syscall.SIGPIPE)
	limit := c.Duration("timeout")
	ctx, cancel := context.WithTimeoutCause(c.Context, limit, fmt.Errorf("the %s allowed are over", limit))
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
		select {
		case o = <-finished:
		case <-time.After(hookGrace):
			o.err = context.Cause(ctx)
		}
	}
	p.document = o.document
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
