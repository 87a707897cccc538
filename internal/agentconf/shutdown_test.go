package agentconf

import (
	"reflect"
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
)

func TestShutdown(t *testing.T) {
	for _, c := range []struct {
		files []string
		want  node.Shutdown
	}{
		{[]string{`client { enabled = true }`}, node.Shutdown{}},
		{[]string{`client { drain_on_shutdown {} }`}, node.Shutdown{Drain: true}},
		{[]string{`{"leave_on_terminate": true, "client": {"drain_on_shutdown": {"deadline": "1h"}}}`}, node.Shutdown{Drain: true, LeaveOnTerminate: true}},
		{[]string{`{"client": [{"enabled": true, "drain_on_shutdown": [{"force": true}]}]}`}, node.Shutdown{Drain: true}},
		{[]string{"leave_on_interrupt = true\nclient { drain_on_shutdown { force = true } }", "leave_on_interrupt = false\nclient {}"}, node.Shutdown{Drain: true, LeaveOnInterrupt: true}},
		{[]string{`client { drain_on_shutdown { ignore_system_jobs = true } }`, `client { drain_on_shutdown {} }`}, node.Shutdown{Drain: true, IgnoreSystemJobs: new(true)}},
		{[]string{`client { drain_on_shutdown { ignore_system_jobs = true } }`, `client { drain_on_shutdown { ignore_system_jobs = false } }`}, node.Shutdown{Drain: true, IgnoreSystemJobs: new(false)}},
	} {
		var merged Config
		for _, text := range c.files {
			file, err := parse([]byte(text))
			if err != nil {
				t.Fatal(err)
			}
			merged.merge(file)
		}
		if !reflect.DeepEqual(merged.Shutdown, c.want) {
			t.Errorf("%q: got %+v, want %+v", c.files, merged.Shutdown, c.want)
		}
	}
}
