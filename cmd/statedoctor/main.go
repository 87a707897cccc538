// Command statedoctor is fsck for a HashiCorp Nomad client: it checks a stopped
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

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/text"
)

func main() {
	// Pages that are never touched take no memory, but put off the first collections.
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

	format string
	// code is the exit code if the command returns no error.
	code int
	// document is what has been found so far, to be printed with an error.
	document *report.Document
}

func (p *program) app() *cli.App {
	app := &cli.App{
		Name:            "statedoctor",
		Usage:           "fsck for a HashiCorp Nomad client",
		UsageText:       "statedoctor COMMAND [DIR] [flags]",
		Description:     "DIR is the client's data directory, its client folder or a state.db.\nWithout it, the agent's config decides. Start with: statedoctor demo",
		Writer:          p.stdout,
		ErrWriter:       p.stderr,
		ExitErrHandler:  func(*cli.Context, error) {},
		OnUsageError:    usageError,
		Action:          noCommand,
		HideHelpCommand: true,
		// A path may contain a comma.
		DisableSliceFlagSeparator: true,
		Commands: []*cli.Command{
			p.scanCommand(), p.repairCommand(), p.undoCommand(), p.prestartCommand(), p.poststartCommand(),
			p.allocsCommand(), p.showCommand(), p.dumpCommand(), p.bundleCommand(), p.reportCommand(),
			p.explainCommand(), p.demoCommand(), p.versionCommand(), p.completionCommand(),
		},
	}
	for _, command := range app.Commands {
		command.OnUsageError, command.HideHelpCommand = usageError, true
	}
	return app
}

func usageError(c *cli.Context, err error, _ bool) error {
	return fmt.Errorf("%w; see %s --help", err, c.Command.HelpName)
}

func noCommand(c *cli.Context) error {
	if !c.Args().Present() {
		_ = cli.ShowAppHelp(c)
		return errors.New("no command given")
	}
	return fmt.Errorf("there is no command %q; see statedoctor --help", c.Args().First())
}

// run carries out a command line and returns the exit code.
func (p *program) run(ctx context.Context, args []string) int {
	app := p.app()
	line := rearrange(app, args)
	p.format = line.format
	err := app.RunContext(ctx, append([]string{app.Name}, line.args...))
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
		p.hookLog(line.command)(doctor.LogError, message)
	} else {
		fmt.Fprintln(p.stderr, "statedoctor:", text.Plain(message))
	}
	if p.format == formatJSON || p.format == formatPrometheus {
		if p.document == nil {
			p.document = report.New(nil)
		}
		p.document.Error, p.document.ExitCode = message, code
		_ = p.print(p.document, nil)
	}
	return code
}

// print writes a document in the chosen format; table writes the one for people.
func (p *program) print(d *report.Document, table func()) error {
	switch p.format {
	case formatJSON:
		return report.JSON(p.stdout, d)
	case formatPrometheus:
		return report.Prometheus(p.stdout, d)
	}
	table()
	return nil
}

// present is print for the commands that have no metrics.
func present[T any](p *program, object T, table func(T)) error {
	if p.format == formatJSON {
		return report.JSON(p.stdout, object)
	}
	table(object)
	return nil
}

func (p *program) page(c *cli.Context) *report.Page {
	colour := isTerminal(p.stdout) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && !c.Bool("no-color")
	return &report.Page{W: p.stdout, Colour: colour, Verbose: c.Bool("verbose")}
}

func isTerminal[T any](stream T) bool {
	f, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
