// Command statedoctor is fsck for a HashiCorp Nomad client: it checks a
// client's state against the host and the servers, and repairs what it can prove wrong.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/sourcegraph/conc/panics"
	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/text"
)

func main() {
	// Pages that are never touched take no memory, but put off the first collections.
	// That saves a tenth of the time of a scan of 10,000 allocations.
	ballast := make([]byte, 24<<20)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := (&program{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}).run(ctx, os.Args[1:])
	stop()
	runtime.KeepAlive(ballast)
	os.Exit(code)
}

// program is one invocation.
type program struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	// root and dial, if set, stand in for the machine's filesystem and its network.
	root string
	dial func(ctx context.Context, network, address string) (net.Conn, error)
	// unit is what systemd says if root is set.
	unit *systemd.Unit

	hookState

	format string
	// metricsFile, if set, also gets the document, as metrics.
	metricsFile string
	// code is the exit code if the command returns no error.
	code int
	// document is what has been found so far, to be printed with an error.
	document *report.Document
}

func (p *program) app() *cli.App {
	app := &cli.App{
		Name:      "statedoctor",
		Usage:     "fsck for a HashiCorp Nomad client",
		UsageText: "statedoctor COMMAND [DIR] [flags]",
		Description: "On a node, start with: statedoctor scan\nTo try it anywhere: statedoctor demo\n\n" +
			"DIR is the client's data directory, its client folder or a state.db.\nWithout DIR, statedoctor finds the agent and reads its config.",
		CustomAppHelpTemplate: appHelp,
		Writer:                p.stdout,
		ErrWriter:             p.stderr,
		ExitErrHandler:        func(*cli.Context, error) {},
		OnUsageError:          usageError,
		Action:                noCommand,
		HideHelpCommand:       true,
		// A path may contain a comma.
		DisableSliceFlagSeparator: true,
	}
	for _, group := range []struct {
		name     string
		commands []*cli.Command
	}{
		{"In an incident", []*cli.Command{p.scanCommand(), p.repairCommand(), p.undoCommand(), p.explainCommand()}},
		{"One allocation", []*cli.Command{p.allocsCommand(), p.showCommand(), p.refetchCommand(), p.forgetCommand()}},
		{"Before a restart, or across the cluster", []*cli.Command{p.forecastCommand(), p.fleetCommand(), p.reportCommand()}},
		{"Evidence for a ticket", []*cli.Command{p.bundleCommand(), p.dumpCommand()}},
		{"Setting up", []*cli.Command{p.hooksCommand(), p.statusCommand(), p.settingsCommand(), p.demoCommand(), p.completionCommand(), p.versionCommand()}},
		{"Run by systemd, once the hooks are on", []*cli.Command{p.prestartCommand(), p.poststartCommand()}},
	} {
		for _, command := range group.commands {
			command.Category, command.OnUsageError, command.HideHelpCommand = group.name, usageError, true
		}
		app.Commands = append(app.Commands, group.commands...)
	}
	return app
}

// appHelp keeps the groups in their order, where the library's own page would sort them by name.
const appHelp = `{{.Name}}: {{.Usage}}

Usage: {{.UsageText}}

{{.Description}}
{{$group := ""}}{{range .VisibleCommands}}{{if ne .Category $group}}{{$group = .Category}}
{{$group}}:
{{end}}  {{printf "%-11s" .Name}} {{.Usage}}
{{end}}
statedoctor COMMAND --help lists a command's flags.
`

// action reads the command line into options, and does the work with those.
func (p *program) action(work func(context.Context, *options) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		o, err := p.readOptions(c, c.Command)
		if err != nil {
			return err
		}
		p.metricsFile = o.metricsFile
		return work(c.Context, o)
	}
}

func usageError(c *cli.Context, err error, _ bool) error {
	return fmt.Errorf("%w; see %s --help", err, c.Command.HelpName)
}

func noCommand(c *cli.Context) error {
	if !c.Args().Present() {
		return cli.ShowAppHelp(c)
	}
	return fmt.Errorf("there is no command %q; see statedoctor --help", c.Args().First())
}

// run carries out a command line and returns the exit code.
func (p *program) run(ctx context.Context, args []string) int {
	app := p.app()
	line := rearrange(app, args)
	p.format = line.format
	work := func() error { return app.RunContext(ctx, append([]string{app.Name}, line.args...)) }
	if !isHook(line.command) {
		return p.finish(line, work())
	}
	// A hook must not crash, not even while it reports an error: that could keep Nomad down.
	var err error
	p.beginRecord(line.command)
	if caught := panics.Try(func() { err = work() }); caught != nil {
		err = fmt.Errorf("internal error: %w", caught.AsError())
	}
	if caught := panics.Try(func() { p.finishRecord(line, err); p.finish(line, err) }); caught != nil {
		fmt.Fprintln(p.stderr, "statedoctor: internal error:", text.Plain(caught.String()))
	}
	return p.code
}

// finish reports the error of a command, if it had one, and returns the exit code.
func (p *program) finish(line commandLine, err error) int {
	if err == nil {
		return p.code
	}
	code, message := report.ExitCannotRun, strings.ReplaceAll(err.Error(), "\n", "; ")
	if errors.Is(err, doctor.ErrAgentRunning) {
		code = report.ExitAgentRunning
	}
	if isHook(line.command) {
		// Whatever went wrong, it must not keep Nomad down.
		code = p.code
		p.hookLog(line.command)(logs.Error, message)
	} else {
		fmt.Fprintln(p.stderr, "statedoctor:", text.Plain(message))
	}
	if p.format == formatJSON || p.format == formatPrometheus || p.metricsFile != "" {
		if p.document == nil {
			p.document = report.New(nil)
		}
		p.document.Error, p.document.ExitCode = message, code
		_ = p.print(p.document, func() {})
	}
	return code
}
