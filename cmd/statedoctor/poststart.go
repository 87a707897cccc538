package main

import (
	"context"
	"errors"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/report"
)

// poststartRequestTimeout is the time for each request. The agent is running by now,
// so a slow server costs the node nothing.
const poststartRequestTimeout = 5 * time.Second

func (p *program) poststartCommand() *cli.Command {
	return &cli.Command{
		Name: "poststart", Usage: "for ExecStartPost: check the start, rerun system jobs", ArgsUsage: "[DIR]",
		Flags:  hookFlags(timeoutFlag(45*time.Second, "give up after `TIME`")),
		Action: p.poststart,
	}
}

func (p *program) poststart(c *cli.Context) error {
	log, staging, err := p.beginHook(c)
	if err != nil {
		return err
	}
	return p.printHook(p.runHook(c, func(ctx context.Context) (*report.Document, error) {
		d, err := p.hookDoctor(c, log)
		if errors.Is(err, agentconf.ErrNoClient) {
			log.Printf(doctor.LogInfo, "nothing to watch: %s", err)
			return report.New(nil), nil
		} else if err != nil {
			return nil, err
		}
		if d.Budget = 3 * poststartRequestTimeout; d.Cluster != nil {
			d.Cluster.RequestTimeout = poststartRequestTimeout
		}
		result, fates, err := (&doctor.Poststart{
			Doctor: d, Log: log, ServersFile: c.String("write-servers"), Staging: staging, Record: p.record,
		}).Run(ctx)
		document := report.New(result)
		document.Fates = fates
		return document, err
	}))
}
