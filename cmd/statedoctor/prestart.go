package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/report"
)

func (p *program) prestartCommand() *cli.Command {
	return &cli.Command{
		Name: "prestart", Usage: "for ExecStartPre: apply safe fixes, wait out an outage", ArgsUsage: "[DIR]",
		Flags: nodeFlags(
			timeoutFlag(60*time.Second, "`TIME` allowed in all"),
			switchFlag("require-server", "exit 1 if the leader waited for never came"),
			writeServersFlag(),
			formatFlag(formatPrometheus),
		),
		Action: p.prestart,
	}
}

func (p *program) prestart(c *cli.Context) error {
	log := p.hookLog("prestart")
	var waiting atomic.Bool
	err := p.runHook(c, func(ctx context.Context) (*report.Document, error) {
		d, err := p.hookDoctor(c, log)
		if errors.Is(err, agentconf.ErrNoClient) {
			log.Printf(doctor.LogInfo, "nothing to check: %s", err)
			return report.New(nil), nil
		} else if err != nil {
			return nil, err
		}
		result, err := (&doctor.Prestart{Doctor: d, Log: log, ServersFile: c.String("write-servers"), Waiting: waiting.Store}).Run(ctx)
		return report.New(result), err
	})
	if waiting.Load() && c.Bool("require-server") {
		log(doctor.LogError, "holding the start back, as --require-server asks")
		p.code = report.ExitFindings
	}
	return p.printHook(err)
}
