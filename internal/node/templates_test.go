package node

import (
	"strings"
	"testing"
	"time"
)

func TestTemplateRetries(t *testing.T) {
	const usual = 304 * time.Second
	forever := TemplateBlock{Nomad: Retry{Attempts: new(0)}}
	three := TemplateBlock{Vault: Retry{Attempts: new(3)}}
	slower := TemplateBlock{Vault: Retry{Backoff: new(10 * time.Second), MaxBackoff: new(30 * time.Second)}}
	for name, c := range map[string]struct {
		release string
		blocks  []TemplateBlock
		want    TemplateRetries
		// lifts are the blocks of the file, if it is ok.
		lifts string
	}{
		"1.4.9":               {"1.4.9", nil, TemplateRetries{usual, usual, usual}, ""},
		"1.7.6":               {"1.7.6", nil, TemplateRetries{usual, usual, usual}, ""},
		"1.7.7":               {"1.7.7", nil, TemplateRetries{}, ""},
		"1.9.6":               {"1.9.6", nil, TemplateRetries{}, ""},
		"1.8.11+ent":          {"1.8.11+ent", nil, TemplateRetries{usual, usual, usual}, "nomad vault consul"},
		"unknown":             {"", []TemplateBlock{three}, TemplateRetries{Vault: 2 * time.Second}, ""},
		"merged":              {"1.11.3", []TemplateBlock{forever, three, slower}, TemplateRetries{0, time.Minute, usual}, "nomad consul"},
		"the last block wins": {"1.4.9", []TemplateBlock{forever, three, slower}, TemplateRetries{usual, 330 * time.Second, usual}, ""},
		"only a chosen limit": {"1.7.7", []TemplateBlock{three}, TemplateRetries{Vault: 2 * time.Second}, ""},
		"after the file":      {"1.11.3", []TemplateBlock{{Nomad: forever.Nomad, Vault: forever.Nomad, Consul: forever.Nomad}}, TemplateRetries{}, ""},
		"extremes": {"1.7.7", []TemplateBlock{{
			Nomad: Retry{Attempts: new(1 << 30), MaxBackoff: new(time.Duration(0))}, Vault: Retry{Attempts: new(1 << 30), Backoff: new(time.Duration(0))}, Consul: Retry{Attempts: new(-1)},
		}}, TemplateRetries{Vault: time.Second}, ""},
	} {
		s := Settings{ConfigDir: "/etc/nomad.d", Templates: &TemplateConfig{Blocks: c.blocks}}.ForRelease(c.release)
		_, content, ok := s.TemplateRetriesFile()
		var lifts []string
		for _, word := range strings.Fields(content) {
			if source, ok := strings.CutSuffix(word, "_retry"); ok {
				lifts = append(lifts, source)
			}
		}
		if s.TemplateRetries != c.want || ok != (c.lifts != "") || strings.Join(lifts, " ") != c.lifts {
			t.Errorf("%s: got %+v and a file for %q; want %+v and %q", name, s.TemplateRetries, lifts, c.want, c.lifts)
		}
	}
	if got := (Settings{}).ForRelease("1.11.3").TemplateRetries; got != (TemplateRetries{}) {
		t.Errorf("with no config: got %+v", got)
	}
	if _, _, ok := (Settings{Templates: &TemplateConfig{}}).ForRelease("1.11.3").TemplateRetriesFile(); ok {
		t.Error("a file is offered though the agent loads no directory")
	}
}
