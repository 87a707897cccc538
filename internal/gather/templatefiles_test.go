//go:build unix

package gather

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/agent"
	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/host"
)

func TestOnlyAPlainFileInTheAllocationNarrowsItsTemplate(t *testing.T) {
	top := t.TempDir()
	local, outside := filepath.Join(top, "a", "t", "local"), filepath.Join(top, "outside")
	write := func(path, text string) error {
		return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600))
	}
	if err := errors.Join(
		write(local+"/plain", "plain"), write(local+"/key", `{{ key "k" }}`), write(outside, "plain"), write(top+"/a/alloc/shared", "plain"),
		write(local+"/large", strings.Repeat(" ", maxTemplateBytes+1)), os.Symlink("plain", local+"/near"),
		os.Symlink("../../../outside", local+"/far"), syscall.Mkfifo(local+"/pipe", 0o600),
	); err != nil {
		t.Fatal(err)
	}
	machine := &host.Host{}
	machine.AllocDir = top
	l := New(&agent.Agent{Config: &agentconf.Config{}, Host: machine}, nil, false).begin(Request{})
	for source, asksConsul := range map[string]bool{
		"local/plain": false, "${NOMAD_TASK_DIR}/near": false, "${NOMAD_ALLOC_DIR}/shared": false, outside: false,
		"local/key": true, "local/absent": true, "local/large": true, "local/far": true, "local/pipe": true, "../../outside": true, "local/${NAME}": true,
	} {
		a := &boltstate.Alloc{ID: "a", Tasks: []boltstate.Task{{
			Name: "t", State: boltstate.TaskRunning, TemplatesAskConsul: true,
			TemplateFiles: &boltstate.TemplateFiles{Files: []boltstate.TemplateFile{{Path: source, Left: "{{", Right: "}}"}}},
		}}}
		if l.readTemplateFiles(t.Context(), &boltstate.State{Allocs: []*boltstate.Alloc{a}}); a.Tasks[0].TemplatesAskConsul != asksConsul {
			t.Errorf("%s: want %t", source, asksConsul)
		}
	}
}
