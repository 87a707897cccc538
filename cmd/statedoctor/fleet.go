package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/fleet"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/text"
)

// progressLineInterval is the least time between two lines of progress in a log.
const progressLineInterval = 5 * time.Second

func (p *program) fleetCommand() *cli.Command {
	own := []cli.Flag{
		&cli.StringFlag{Name: "node-pool", Usage: "scan only the clients in this `POOL`"},
		&cli.StringFlag{Name: "datacenters", Usage: "scan only the datacenters `NAMES`, such as dc1,dc2"},
		timeoutFlag(3*time.Minute, "wait `TIME` for the nodes to answer"),
		&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "also save each node's report in `DIR`", TakesFile: true},
		&cli.StringSliceFlag{Name: "config", Usage: "agent config `PATH` on the clients", TakesFile: true, KeepSpace: true},
		&cli.StringFlag{Name: "namespace", Usage: "run the job in namespace `NAME` ($NOMAD_NAMESPACE)", Category: connection},
	}
	return &cli.Command{
		Name: "fleet", Usage: "scan every client of the cluster, and merge the reports",
		Description: "Runs statedoctor on each client as a sysbatch job, and then removes the job.\n" +
			"The clients need statedoctor and the raw_exec driver. With ACLs, use a token\n" +
			"with the policy /usr/share/statedoctor/policy-fleet.hcl.",
		Flags:  slices.Concat(own, mergeFlags(), eventFlags(), nomadAPIFlags()),
		Action: p.fleet,
	}
}

// nomadAPIFlags are the connection flags that lead to Nomad's HTTP API.
func nomadAPIFlags() []cli.Flag {
	return slices.DeleteFunc(nodeFlags(), func(f cli.Flag) bool {
		return f.(cli.CategorizableFlag).GetCategory() != connection || slices.Contains([]string{"namespace", "consul-address"}, f.Names()[0])
	})
}

func (p *program) fleet(c *cli.Context) error {
	if err := atMost(c, 0); err != nil {
		return err
	}
	command, err := clientCommand(c)
	if err != nil {
		return err
	}
	jobs, err := p.jobAPI(c)
	if err != nil {
		return err
	}
	dir := c.String("output")
	if dir != "" {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return fmt.Errorf("--output: %w", err)
		}
	}
	// A lost terminal or a closed pipe must not leave the job behind either.
	ctx, stop := signal.NotifyContext(c.Context, syscall.SIGHUP, syscall.SIGPIPE)
	scan := fleet.Scan{
		API: jobs, Command: command, Timeout: c.Duration("timeout"), NodePool: c.String("node-pool"),
		Datacenters: strings.FieldsFunc(c.String("datacenters"), func(r rune) bool { return r == ',' }),
		Started: func(jobID string, nodes int) {
			fmt.Fprintf(p.stderr, "Running job %s for %s.\n", jobID, text.Count(nodes, "node"))
		},
		Progress: p.fleetProgress(),
	}
	reports, err := scan.Run(ctx)
	stop()
	if reports == nil {
		return err
	}
	merged := report.Fleet{Forecasts: c.Bool("forecast")}
	for _, d := range reports {
		merged.Add("", d)
	}
	if err = errors.Join(err, saveReports(dir, reports)); err != nil {
		return p.showFleet(c, &merged, errors.New(strings.ReplaceAll(err.Error(), "\n", "; ")))
	}
	return p.showFleet(c, &merged)
}

// clientCommand returns the arguments that statedoctor gets on each client.
func clientCommand(c *cli.Context) ([]string, error) {
	command := []string{"scan", "--live"}
	if c.Bool("forecast") {
		// A mistake is refused here, and not by every client.
		if _, err := forecastEvent(c); err != nil {
			return nil, err
		}
		command = []string{"forecast"}
	}
	for _, flag := range eventFlags() {
		switch name := flag.Names()[0]; {
		case !c.IsSet(name):
		case !c.Bool("forecast"):
			return nil, fmt.Errorf("--%s needs --forecast", name)
		default:
			command = append(command, fmt.Sprintf("--%s=%v", name, c.Value(name)))
		}
	}
	for _, path := range c.StringSlice("config") {
		command = append(command, "--config="+path)
	}
	for _, word := range command {
		if strings.Contains(word, "${") || strings.Contains(word, "%{") {
			return nil, fmt.Errorf("%q cannot be passed to the clients: Nomad would take it for a template", word)
		}
	}
	return command, nil
}

func (p *program) jobAPI(c *cli.Context) (*cluster.JobAPI, error) {
	// On a client, its config supplies the address and the TLS files. Elsewhere there is none to read.
	config, err := p.agentConfig(c)
	if err != nil {
		config = &agentconf.Config{}
	}
	options, err := p.clusterOptions(c, fatal)
	if err != nil {
		return nil, err
	}
	namespace := cmp.Or(c.String("namespace"), os.Getenv("NOMAD_NAMESPACE"))
	if namespace == "" || namespace == api.AllNamespacesNamespace {
		namespace = api.DefaultNamespace
	}
	return (&cluster.Caller{Options: options, Agent: config, RequestTimeout: requestTimeout}).JobAPI(namespace)
}

// fleetProgress keeps one line up to date on a terminal, and otherwise adds a line now and then.
func (p *program) fleetProgress() func(done, total int) {
	const what = "Nodes done"
	if isTerminal(p.stderr) {
		line := newProgress(p.stderr, 0)
		return func(done, total int) { line.report(what, done, total) }
	}
	var next time.Time
	return func(done, total int) {
		if now := time.Now(); done < total && !now.Before(next) {
			fmt.Fprintf(p.stderr, "%s: %d of %d\n", what, done, total)
			next = now.Add(progressLineInterval)
		}
	}
}

// saveReports writes a file for each node, which report can merge again. With no dir it does nothing.
func saveReports(dir string, reports []*report.NodeReport) error {
	if dir == "" {
		return nil
	}
	for _, d := range reports {
		path := filepath.Join(dir, url.PathEscape(d.Node.ID)+".json")
		if err := fsutil.WriteAtomic(path, 0o600, func(w io.Writer) error { return report.JSON(w, d) }); err != nil {
			return fmt.Errorf("--output: %w", err)
		}
	}
	return nil
}
