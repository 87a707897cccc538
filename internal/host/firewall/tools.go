package firewall

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// findTool looks in PATH, then where a service's or a user's PATH may not.
func findTool(name string) (string, error) {
	for _, candidate := range []string{name, "/usr/sbin/" + name, "/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", machine.WithHelp(fmt.Errorf("the kernel holds firewall tables, but %s is not installed", name), "install "+name)
}

// toolTimeout bounds one listing or transaction, whatever the caller allows.
const toolTimeout = 30 * time.Second

func runTool(ctx context.Context, input, path string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, toolTimeout)
	defer cancel()
	var stderr strings.Builder
	cmd := machine.Command(ctx, path, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		return "", fmt.Errorf("%s: %w: %.300s", filepath.Base(path), err, strings.Join(strings.Fields(stderr.String()), " "))
	}
	return string(output), nil
}

// iptablesTool finds the save or restore program of exactly t's back end. The plain name
// is whichever the distribution chose, so it is asked which it is.
func (t table) iptablesTool(ctx context.Context, verb string) (string, error) {
	base := t.family + "tables"
	flavour := strings.TrimPrefix(string(t.backend), "iptables")
	if path, err := findTool(base + flavour + "-" + verb); err == nil {
		return path, nil
	}
	plain, err := findTool(base)
	if err != nil {
		return "", err
	}
	version, err := runTool(ctx, "", plain, "--version")
	if err != nil {
		return "", err
	}
	if strings.Contains(version, "nf_tables") != (t.backend == node.IPTablesNFT) {
		return "", machine.WithHelp(fmt.Errorf("%s%s: %w", base, flavour, errOtherBackend), "install "+base+flavour)
	}
	return findTool(base + "-" + verb)
}

var errOtherBackend = errors.New("only the other back end is installed")
