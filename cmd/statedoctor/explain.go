package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/agent"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/symptom"
	"github.com/statedoctor/statedoctor/internal/text"
)

type checkList struct {
	Schema int            `json:"schema"`
	Checks []checks.Check `json:"checks"`
}

func (p *program) explainCommand() *cli.Command {
	return &cli.Command{
		Name: "explain", Usage: "explain a Nomad error message, or a check", ArgsUsage: "[CHECK | TEXT | -]",
		Description: `With no argument, it lists the checks. With a check's ID, it describes it.
With an error line, or with - and a log on standard input, it names the
checks that apply and the next command. For a line that it does not know, it
reads state.db to see whether the line names an allocation of this node.

The log may be plain text, JSON or journalctl's output, and may be packed
with gzip or bzip2. Nothing of it is repeated except allocation IDs.

journalctl -u nomad -b | statedoctor explain -`,
		Flags:  append([]cli.Flag{formatFlag()}, agentFlags()...),
		Action: p.action(p.explain),
	}
}

func (p *program) explain(ctx context.Context, o *options) error {
	own := ownAllocs{read: sync.OnceValue(func() *node.Node { return p.readOwnState(ctx, o) })}
	say := func(log symptom.Log) error {
		return present(p, report.NewExplanation(log, own.showCommand), p.page(o).Explanation)
	}
	argument := strings.Join(o.args, " ")
	check, unknown := findCheck(argument)
	switch {
	case len(o.args) == 0:
		return present(p, checkList{report.Schema, checks.All()}, func(l checkList) { p.page(o).Checks(l.Checks) })
	case unknown == nil:
		return present(p, checkList{report.Schema, []checks.Check{check}}, func(checkList) { p.page(o).Check(check) })
	case argument == "-":
		log, err := symptom.ReadLog(p.stdin, own.find)
		if err != nil {
			return fmt.Errorf("cannot read the log on standard input: %w", err)
		}
		return say(log)
	}
	// An error only says that the text is no log. A line that a terminal has wrapped is tried again as one.
	log, _ := symptom.ReadLog(strings.NewReader(argument), own.find)
	words := strings.Fields(argument)
	if len(log.Sightings) == 0 {
		log, _ = symptom.ReadLog(strings.NewReader(strings.Join(words, " ")), own.find)
	}
	switch {
	case len(log.Sightings) > 0:
		return say(log)
	case isFile(argument):
		return fmt.Errorf("to explain the log in a file, use `statedoctor explain - < %s`", text.Command(argument))
	case len(log.Mentions) > 0:
		return say(log)
	case len(words) > 1:
		// The text is not repeated, since a log line can hold a secret.
		return errors.New("that is neither a check nor an error that statedoctor knows; `statedoctor scan` examines the node itself")
	}
	return unknown
}

// ownAllocs reads this node's state.db only once a line needs that.
type ownAllocs struct{ read func() *node.Node }

func (own ownAllocs) find(id string) string {
	n := own.read()
	if n == nil {
		return ""
	}
	all := n.State.Allocs
	i, _ := slices.BinarySearchFunc(all, id, func(a *boltstate.Alloc, id string) int { return strings.Compare(a.ID, id) })
	if i < len(all) && strings.HasPrefix(all[i].ID, id) {
		return all[i].ID
	}
	return ""
}

func (own ownAllocs) showCommand(allocID string) string { return own.read().Command("show", allocID) }

// longestForState bounds the search for this node and the read of its state.db.
const longestForState = 10 * time.Second

// readOwnState takes no lock and asks no server. It gives nil if there is no node that can be read, as a log can be explained on any machine.
func (p *program) readOwnState(ctx context.Context, o *options) *node.Node {
	ctx, cancel := context.WithTimeout(ctx, longestForState)
	defer cancel()
	var n *node.Node
	a, err := agent.Find(ctx, p.query(o))
	if err == nil {
		n, err = gather.New(a, nil, false).ReadState(ctx, gather.Request{Access: gather.Beside})
	}
	if err != nil && (o.has("config") || o.has("unit") || errors.Is(err, fs.ErrPermission)) {
		fmt.Fprintln(p.stderr, "statedoctor: warning: this node's allocations are unknown:", text.Plain(err.Error()))
	}
	return n
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

func findCheck(id string) (checks.Check, error) {
	all := checks.All()
	i := slices.IndexFunc(all, func(c checks.Check) bool { return c.ID == id })
	if i < 0 {
		return checks.Check{}, fmt.Errorf("there is no check %q; `statedoctor explain` lists them", id)
	}
	return all[i], nil
}
