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

func (p *program) poststartCommand() *cli.Command {
	return &cli.Command{
		Name: "poststart", Usage: "for ExecStartPost: bring back what the restart lost", ArgsUsage: "[DIR]",
		Flags:  nodeFlags(timeoutFlag(45*time.Second, "`TIME` allowed in all"), writeServersFlag(), formatFlag(formatPrometheus)),
		Action: p.poststart,
	}
}

func (p *program) poststart(c *cli.Context) error {
	log := p.hookLog("poststart")
	return p.printHook(p.runHook(c, func(ctx context.Context) (*report.Document, error) {
		d, err := p.hookDoctor(c, log)
		if errors.Is(err, agentconf.ErrNoClient) {
			log.Printf(doctor.LogInfo, "nothing to watch: %s", err)
			return report.New(nil), nil
		} else if err != nil {
			return nil, err
		}
		result, casualties, err := (&doctor.Poststart{Doctor: d, Log: log, ServersFile: c.String("write-servers")}).Run(ctx)
		document := report.New(result)
		document.Casualties = casualties
		return document, err
	}))
}
