package agentconf

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
)

// templateBlock is client.template. Only the retries are kept, but in an older
// release any of these settings makes the block replace those before it.
type templateBlock struct {
	Nomad  retryBlock `hcl:"nomad_retry"`
	Vault  retryBlock `hcl:"vault_retry"`
	Consul retryBlock `hcl:"consul_retry"`

	FunctionDenylist  []string `hcl:"function_denylist"`
	FunctionBlacklist []string `hcl:"function_blacklist"`
	DisableSandbox    bool     `hcl:"disable_file_sandbox"`
	MaxStale          string   `hcl:"max_stale"`
	BlockQueryWait    string   `hcl:"block_query_wait"`
	Wait              struct {
		Min string `hcl:"min"`
		Max string `hcl:"max"`
	} `hcl:"wait"`
}

type retryBlock struct {
	Attempts   *int   `hcl:"attempts"`
	Backoff    string `hcl:"backoff"`
	MaxBackoff string `hcl:"max_backoff"`
}

// addTemplate keeps a block unless it sets nothing.
func (c *Config) addTemplate(t templateBlock) error {
	if reflect.ValueOf(t).IsZero() {
		return nil
	}
	var errs []error
	duration := func(setting, value string) *time.Duration {
		if value == "" {
			return nil
		}
		d, err := time.ParseDuration(value)
		if err != nil {
			errs = append(errs, fmt.Errorf("client.template.%s is not a duration such as 30s", setting))
		}
		return &d
	}
	retry := func(name string, b retryBlock) node.Retry {
		return node.Retry{Attempts: b.Attempts, Backoff: duration(name+".backoff", b.Backoff), MaxBackoff: duration(name+".max_backoff", b.MaxBackoff)}
	}
	c.Templates = append(c.Templates, node.TemplateBlock{
		Nomad: retry("nomad_retry", t.Nomad), Vault: retry("vault_retry", t.Vault), Consul: retry("consul_retry", t.Consul),
	})
	return errors.Join(errs...)
}
