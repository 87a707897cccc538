package node

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// TemplateConfig is what the agent's files say about templates.
type TemplateConfig struct {
	// Blocks are the client.template blocks that set anything, in the order loaded.
	Blocks []TemplateBlock `json:"blocks,omitempty"`
}

// TemplateBlock is one file's nomad_retry, vault_retry and consul_retry.
type TemplateBlock struct {
	Nomad  Retry `json:"nomad,omitzero"`
	Vault  Retry `json:"vault,omitzero"`
	Consul Retry `json:"consul,omitzero"`
	// Added is when statedoctor wrote the file. It is zero for any other file.
	Added time.Time `json:"added,omitzero"`
}

// Retry is one retry block. What it does not set is nil.
type Retry struct {
	// Attempts is unlimited if zero.
	Attempts *int           `json:"attempts,omitempty"`
	Backoff  *time.Duration `json:"backoff,omitempty"`
	// MaxBackoff is unlimited if zero.
	MaxBackoff *time.Duration `json:"max_backoff,omitempty"`
}

// TemplateRetries is about how long a template retries each source before its
// task is killed. Zero means for ever, or not known.
type TemplateRetries struct {
	Nomad  time.Duration `json:"nomad,omitempty"`
	Vault  time.Duration `json:"vault,omitempty"`
	Consul time.Duration `json:"consul,omitempty"`
}

// The defaults of the template engine, which add up to 304 seconds.
const (
	defaultAttempts   = 12
	defaultBackoff    = 250 * time.Millisecond
	defaultMaxBackoff = time.Minute
)

// ForRelease returns the settings as an agent of that release has them. The
// release may be empty if it is not known.
func (s Settings) ForRelease(release string) Settings {
	s.Release = release
	if s.Templates == nil {
		return s
	}
	attempts := 0
	if TemplateBlocksMerge.In(release) == No || TemplateRetriesLimited.In(release) == Yes {
		attempts = defaultAttempts
	}
	block := s.Templates.merged(release)
	s.TemplateRetries = TemplateRetries{block.Nomad.lasts(attempts), block.Vault.lasts(attempts), block.Consul.lasts(attempts)}
	return s
}

// RunningSettings are the settings as the running agent has them, which is without a file that statedoctor has
// added since it started. behind says that there is such a file.
func (n *Node) RunningSettings() (s Settings, behind bool) {
	s = n.Settings
	agent, runs := n.Agent()
	if !runs || agent.Started.IsZero() || s.Templates == nil {
		return s, false
	}
	// A process's start time is known only to the second.
	loaded := slices.DeleteFunc(slices.Clone(s.Templates.Blocks), func(b TemplateBlock) bool { return b.Added.After(agent.Started.Add(time.Second)) })
	s.Templates = &TemplateConfig{Blocks: loaded}
	return s, len(loaded) < len(n.Settings.Templates.Blocks)
}

func (c *TemplateConfig) merged(release string) (all TemplateBlock) {
	for _, b := range c.Blocks {
		if TemplateBlocksMerge.In(release) == No {
			all = TemplateBlock{}
		}
		all = TemplateBlock{Nomad: b.Nomad.over(all.Nomad), Vault: b.Vault.over(all.Vault), Consul: b.Consul.over(all.Consul)}
	}
	return all
}

func (r Retry) over(old Retry) Retry {
	return Retry{cmp.Or(r.Attempts, old.Attempts), cmp.Or(r.Backoff, old.Backoff), cmp.Or(r.MaxBackoff, old.MaxBackoff)}
}

// lasts adds up the pauses, each twice the one before until the longest is reached.
func (r Retry) lasts(usualAttempts int) time.Duration {
	attempts := float64(*cmp.Or(r.Attempts, &usualAttempts))
	if attempts <= 0 {
		return 0
	}
	pause := cmp.Or(r.Backoff, new(defaultBackoff)).Seconds()
	longest := cmp.Or(r.MaxBackoff, new(defaultMaxBackoff)).Seconds()
	// A limit beyond a year is as good as none.
	const year = 365 * 24 * 60 * 60
	if longest <= 0 {
		longest = year
	}
	total := 0.0
	for ; attempts > 0 && pause > 0 && pause < longest; attempts, pause = attempts-1, 2*pause {
		total += pause
	}
	if total += attempts * min(pause, longest); total >= year {
		return 0
	}
	return time.Duration(max(1, math.Round(total))) * time.Second
}

// TemplateRetriesFile returns a file for ConfigDir that lets templates retry for
// ever. It leaves alone a limit that the operator set, and its name sorts first so
// that one set later wins too.
//
// It is not ok if the file would lift no limit, or unless ForRelease was given a
// release that merges template blocks. In an older one the file would replace
// every other template setting, and allow the plugin and writeToFile functions.
func (s Settings) TemplateRetriesFile() (name, content string, ok bool) {
	if s.Templates == nil || s.ConfigDir == "" || TemplateBlocksMerge.In(s.Release) != Yes {
		return "", "", false
	}
	set, blocks := s.Templates.merged(s.Release), ""
	for _, source := range []struct {
		block    string
		attempts *int
		lasts    time.Duration
	}{
		{"nomad_retry", set.Nomad.Attempts, s.TemplateRetries.Nomad},
		{"vault_retry", set.Vault.Attempts, s.TemplateRetries.Vault},
		{"consul_retry", set.Consul.Attempts, s.TemplateRetries.Consul},
	} {
		if source.attempts == nil || *source.attempts == 0 {
			blocks += fmt.Sprintf("    %s {\n      attempts = 0\n    }\n", source.block)
			ok = ok || source.lasts > 0
		}
	}
	if !ok {
		return "", "", false
	}
	return templateRetriesName, fmt.Sprintf(templateRetriesFile, TemplateBlocksMerge, blocks), true
}

// IsTemplateRetriesFile reports whether a file is one that TemplateRetriesFile made, and has not been edited.
func IsTemplateRetriesFile(name string, content []byte) bool {
	bare := fmt.Sprintf(templateRetriesFile, TemplateBlocksMerge, "")
	return filepath.Base(name) == templateRetriesName && unlimitedRetry.ReplaceAllString(string(content), "") == bare
}

var unlimitedRetry = regexp.MustCompile(`    (nomad|vault|consul)_retry \{\n      attempts = 0\n    \}\n`)

const templateRetriesName = "00-statedoctor-template-retries.hcl"

const templateRetriesFile = `# Written by statedoctor, so that a long outage does not kill tasks with templates.
# Remove this file before a downgrade to Nomad before %v,
# where it would reset the other template settings, function_denylist included.
client {
  template {
%s  }
}
`
