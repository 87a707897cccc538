package main

import (
	"cmp"
	"context"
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

	"github.com/statedoctor/statedoctor/internal/agent"
	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/fleet"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/text"
)

// progressLineInterval is the least time between two lines of progress in a log.
const progressLineInterval = 5 * time.Second

func (p *program) fleetCommand() *cli.Command {
	own := []cli.Flag{
		&cli.StringSliceFlag{Name: "node", Usage: "scan only these `NODES`: names, IDs or ID prefixes"},
		&cli.StringFlag{Name: "node-pool", Usage: "scan only the clients in this `POOL`"},
		&cli.StringFlag{Name: "datacenters", Usage: "scan only the datacenters `NAMES`, such as dc1,dc2"},
		timeoutFlag(3*time.Minute, "wait `TIME` for the nodes to answer"),
		&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "also save each node's report in `DIR`", TakesFile: true},
		&cli.StringSliceFlag{Name: "config", Usage: "agent config `PATH` on the clients", TakesFile: true, KeepSpace: true},
		&cli.StringFlag{Name: "namespace", Usage: "run the job in namespace `NAME` ($NOMAD_NAMESPACE)", Category: connectionCategory},
	}
	return &cli.Command{
		Name: "fleet", Usage: "scan every client of the cluster, and merge the reports",
		Description: "Runs statedoctor on each client as a sysbatch job, and then removes the job.\n" +
			"The clients need statedoctor and the raw_exec driver. With ACLs, use a token\n" +
			"with the policy /usr/share/statedoctor/policy-fleet.hcl.\n" +
			"A node that takes no jobs is listed with the reason.",
		Flags:  slices.Concat(own, mergeFlags(), eventFlags(), []cli.Flag{unitFlag()}, nomadAPIFlags()),
		Action: p.action(p.fleet),
	}
}

func (p *program) fleet(ctx context.Context, o *options) error {
	command, err := clientCommand(o)
	if err != nil {
		return err
	}
	jobs, err := p.jobAPI(ctx, o)
	if err != nil {
		return err
	}
	dir := o.output
	if dir != "" {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return fmt.Errorf("--output: %w", err)
		}
	}
	// A lost terminal or a closed pipe must not leave the job behind either.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP, syscall.SIGPIPE)
	scan := fleet.Scan{
		API: jobs, Command: command, Timeout: o.timeout, NodePool: o.nodePool,
		Datacenters: o.datacenters, Nodes: o.nodes,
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
	merged := report.Fleet{Forecasts: o.forecast}
	for _, d := range reports {
		merged.Add("", d)
	}
	if err = errors.Join(err, saveReports(dir, reports)); err != nil {
		return p.showFleet(o, &merged, errors.New(strings.ReplaceAll(err.Error(), "\n", "; ")))
	}
	return p.showFleet(o, &merged)
}

// clientCommand returns the arguments that statedoctor gets on each client.
func clientCommand(o *options) ([]string, error) {
	command := []string{"scan", "--live"}
	if o.forecast {
		// A mistake is refused here, and not by every client.
		if _, err := forecastEvent(o); err != nil {
			return nil, err
		}
		command = []string{"forecast"}
	}
	for _, flag := range append(eventFlags(), unitFlag()) {
		switch name := flag.Names()[0]; {
		case !o.has(name):
		case !o.forecast:
			return nil, fmt.Errorf("--%s needs --forecast", name)
		default:
			command = append(command, "--"+name+"="+o.given[name])
		}
	}
	for _, path := range o.configs {
		command = append(command, "--config="+path)
	}
	for _, word := range command {
		if strings.Contains(word, "${") || strings.Contains(word, "%{") {
			return nil, fmt.Errorf("%q cannot be passed to the clients: Nomad would take it for a template", word)
		}
	}
	return command, nil
}

func (p *program) jobAPI(ctx context.Context, o *options) (*cluster.JobAPI, error) {
	// On a client, its config supplies the address and the TLS files. Elsewhere there is none to read.
	config, err := agent.FindConfig(ctx, p.query(o))
	if err != nil {
		config = &agentconf.Config{}
	}
	servers, err := p.clusterOptions(o, fatal)
	if err != nil {
		return nil, err
	}
	namespace := cmp.Or(o.namespace, os.Getenv("NOMAD_NAMESPACE"))
	if namespace == "" || namespace == api.AllNamespacesNamespace {
		namespace = api.DefaultNamespace
	}
	return (&cluster.Caller{Options: servers, Agent: config, RequestTimeout: gather.DefaultRequestTimeout}).JobAPI(namespace)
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
