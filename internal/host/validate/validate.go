// Package validate asks the agent's own program whether it would accept its config.
package validate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

const (
	// firstRelease is the first with `nomad config validate`.
	firstRelease = "1.3.0"
	maxOutput    = 64 << 10
	maxShown     = 600
)

// ErrTooOld means that the program runs, and cannot validate a config.
var ErrTooOld = errors.New("a Nomad before " + firstRelease + " cannot validate its config")

// Config runs `nomad config validate` on what the agent will be started with, and on the content of
// files that are yet to be written. It runs as the user of process asPID, unless that is 0.
// The error has no value from the config.
//
// The command does not look inside plugin blocks, nor at log_level.
func Config(ctx context.Context, l *systemd.Launch, asPID int, pending [][]byte) error {
	flags, err := json.Marshal(flagsAsConfig(l.Flags))
	if err != nil {
		return err
	}
	command := text.Command(slices.Concat([]string{l.Program, "config", "validate"}, l.Flags.Configs)...)
	said, err := run(ctx, l, asPID, append([]string{"config", "validate"}, l.Flags.Configs...), append(slices.Clone(pending), flags))
	_, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("`%s` did not finish: %w", command, context.Cause(ctx))
	case !exited:
		return fmt.Errorf("its program cannot be run: %w", err)
	case isTooOld(ctx, l, asPID):
		return ErrTooOld
	}
	said, unread := agentconf.HideValues(said, l.Flags.Configs)
	if unread != nil {
		return unread
	}
	return fmt.Errorf("`%s` fails (%w): %s", command, err, complaint(said))
}

var releaseLine = regexp.MustCompile(`^Nomad v(\S+)`)

func isTooOld(ctx context.Context, l *systemd.Launch, asPID int) bool {
	said, err := run(ctx, l, asPID, []string{"version"}, nil)
	release := releaseLine.FindStringSubmatch(said)
	return err == nil && release != nil && node.Before(release[1], firstRelease)
}

// complaint makes one short line of the output, without the warnings that a valid config gets too.
func complaint(said string) string {
	var kept []string
	for line := range strings.Lines(said) {
		if !strings.HasPrefix(line, "WARNING") {
			kept = append(kept, strings.Fields(line)...)
		}
	}
	line := strings.Join(kept, " ")
	if len(line) > maxShown {
		line = line[:maxShown] + "..."
	}
	return text.Plain(pipePath.ReplaceAllString(line, "the agent's flags or a file that this repair would write"))
}

// flagConfig has the settings that the agent may get as flags, and without which its files alone can be invalid.
// The command takes no such flags. None of them is a secret.
type flagConfig struct {
	DataDir    string `json:"data_dir,omitempty"`
	PluginDir  string `json:"plugin_dir,omitempty"`
	Datacenter string `json:"datacenter,omitempty"`
	Client     struct {
		Enabled             bool   `json:"enabled,omitempty"`
		StateDir            string `json:"state_dir,omitempty"`
		AllocDir            string `json:"alloc_dir,omitempty"`
		AllocMountsDir      string `json:"alloc_mounts_dir,omitempty"`
		HostVolumesDir      string `json:"host_volumes_dir,omitempty"`
		HostVolumePluginDir string `json:"host_volume_plugin_dir,omitempty"`
		NodePool            string `json:"node_pool,omitempty"`
	} `json:"client,omitzero"`
	Server struct {
		Enabled bool `json:"enabled,omitempty"`
	} `json:"server,omitzero"`
}

func flagsAsConfig(f agentconf.Flags) (c flagConfig) {
	c.DataDir, c.PluginDir, c.Datacenter = f.DataDir, f.PluginDir, f.Datacenter
	c.Client.Enabled, c.Client.NodePool, c.Server.Enabled = f.Client, f.NodePool, f.Server
	c.Client.StateDir, c.Client.AllocDir, c.Client.AllocMountsDir = f.StateDir, f.AllocDir, f.AllocMountsDir
	c.Client.HostVolumesDir, c.Client.HostVolumePluginDir = f.HostVolumesDir, f.HostVolumePluginDir
	return c
}

var pipePath = regexp.MustCompile(`/proc/self/fd/\d+`)

// run gives the program each of files as one more path. They are pipes, which need no room on a disk.
func run(ctx context.Context, l *systemd.Launch, asPID int, args []string, files [][]byte) (string, error) {
	cmd := exec.CommandContext(ctx, l.Program, args...)
	// The operator's variables are not the agent's, and may hold a token.
	cmd.Dir, cmd.Env, cmd.WaitDelay = l.Dir, []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}, time.Second
	if err := isolate(cmd, asPID); err != nil {
		return "", err
	}
	for _, content := range files {
		r, w, err := os.Pipe()
		if err != nil {
			return "", err
		}
		defer r.Close()
		// The program opens it afresh, perhaps as another user.
		_ = r.Chmod(0o644)
		go func() { _, _ = w.Write(content); _ = w.Close() }()
		cmd.ExtraFiles = append(cmd.ExtraFiles, r)
		cmd.Args = append(cmd.Args, fmt.Sprint("/proc/self/fd/", 2+len(cmd.ExtraFiles)))
	}
	var out firstBytes
	cmd.Stdout, cmd.Stderr = &out, &out
	err := cmd.Run()
	return string(out), err
}

// firstBytes keeps the first maxOutput bytes that it is given.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), maxOutput-len(*b))]...)
	return len(p), nil
}
