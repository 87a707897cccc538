package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/fixtures"
	"github.com/statedoctor/statedoctor/internal/memnet"
	"github.com/statedoctor/statedoctor/internal/report"
)

const (
	demoDataDir = "/var/lib/nomad"
	// demoServer is where the node's config leads. It is served in memory, not on a socket.
	demoServer = "127.0.0.2:4646"
)

func (p *program) demoCommand() *cli.Command {
	return &cli.Command{
		Name: "demo", Usage: "scan and repair a captured node, in a temporary folder",
		Description: `It needs no root, Nomad or network, and does not look at this machine.`,
		Flags:       []cli.Flag{formatFlag(), verboseFlag()},
		Action:      p.action(p.demo),
	}
}

// demo runs the real commands, with a temporary folder for the machine and
// recorded replies for its server.
func (p *program) demo(ctx context.Context, o *options) error {
	node, err := fixtures.Demo()
	if err != nil {
		return err
	}
	root, err := os.MkdirTemp("", "statedoctor-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(root)
	if err := node.Unpack(root); err != nil {
		return err
	}
	network := memnet.Serve(demoServer, node.Handler())
	defer network.Close()
	forgetClusterVariables()

	run := func(want int, args ...string) (string, error) {
		var out bytes.Buffer
		inner := &program{stdin: strings.NewReader(""), stdout: &out, stderr: &out, root: root, dial: network.Dial}
		args = append(args, filepath.Join(root, demoDataDir), fmt.Sprint("--verbose=", o.verbose))
		if code := inner.run(ctx, args); code != want {
			return "", fmt.Errorf("the demo's %s exited with %d, not %d: %s", args[0], code, want, &out)
		}
		return strings.ReplaceAll(out.String(), root, ""), nil
	}
	if p.format == formatJSON {
		out, err := run(report.ExitClean, "repair", "--yes", "--format=json")
		fmt.Fprint(p.stdout, out)
		return err
	}
	page := p.page(o)
	page.Say("This node was captured from Nomad %s after a reboot, with real faults. "+
		"It is unpacked into a temporary folder; this machine is not looked at.", node.Release)
	for _, step := range []struct {
		want int
		args []string
	}{
		{report.ExitFindings, []string{"scan"}},
		{report.ExitClean, []string{"repair", "--yes"}},
		{report.ExitClean, []string{"scan"}},
	} {
		out, err := run(step.want, step.args...)
		if err != nil {
			return err
		}
		if _, outcome, repaired := strings.Cut(out, "\nFIXED"); repaired {
			out = "[the findings above]\n\nFIXED" + outcome
		}
		fmt.Fprintf(p.stdout, "\n$ statedoctor %s %s\n%s", strings.Join(step.args, " "), demoDataDir, out)
	}
	return nil
}

// forgetClusterVariables keeps the operator's addresses, tokens and TLS files
// out of the demo.
func forgetClusterVariables() {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "NOMAD_") || strings.HasPrefix(name, "CONSUL_") {
			_ = os.Unsetenv(name)
		}
	}
}
