package systemd

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/node"
)

const tail = " ; start_time=[n/a] ; stop_time=[n/a] ; pid=0 ; code=(null) ; status=0/0 }\n"

func TestUnit(t *testing.T) {
	p := parseProperties("Id=nomad.service\nKillMode=process\nKillSignal=15\nNRestarts=4\nTimeoutStartUSec=1min 30s\nTimeoutStopUSec=infinity\n" +
		"EnvironmentFiles=/no/such (ignore_errors=no)\nWorkingDirectory=/srv\nDropInPaths=/etc/a.conf /etc/b.conf\n" +
		"ExecStartPre={ path=/bin/true ; argv[]=/bin/true prestart ; ignore_errors=no" + tail +
		"ExecStartPre={ path=/usr/bin/statedoctor ; argv[]=/usr/bin/statedoctor prestart --budget 2s ; ignore_errors=yes" + tail +
		"ExecStart={ path=/usr/bin/nomad ; argv[]=/usr/bin/nomad agent -config /etc/nomad.d --config=more.hcl -server -data-dir=/data $OPTIONS ; ignore_errors=no" + tail +
		"ExecStop={ path=/bin/kill ; argv[]=/bin/kill -s SIGINT $MAINPID ; ignore_errors=no" + tail +
		"ExecStop={ path=/usr/bin/nomad ; argv[]=/usr/bin/nomad node drain -self -enable ; ignore_errors=no" + tail +
		"ExecStopPost={ path=/opt/bye ; argv[]=/opt/bye --token secret ; ignore_errors=no" + tail)
	u := p.unit(nil)
	if diff := cmp.Diff(agentconf.Flags{Configs: []string{"/etc/nomad.d", "/srv/more.hcl"}, DataDir: "/data", Server: true}, u.Agent); diff != "" {
		t.Error(diff)
	}
	want := node.UnitStop{Unit: "nomad.service", KillMode: "process", Signals: []int{15, 2}, DrainCommand: true, Programs: []string{"/opt/bye"}, Server: true}
	if diff := cmp.Diff(want, u.Stop); diff != "" {
		t.Error(diff)
	}
	if u.Restarts != 4 || u.StartTimeout != 90*time.Second || u.StopTimeout != 0 || len(u.DropIns) != 2 {
		t.Errorf("%+v", u)
	}
	if hook := u.Hook("prestart"); hook == nil || !hook.IgnoresErrors || hook.Path != "/usr/bin/statedoctor" || u.Hook("poststart") != nil {
		t.Errorf("prestart is %+v, and poststart %+v", hook, u.Hook("poststart"))
	}

	running := p.unit(&Launch{Flags: agentconf.ParseFlags([]string{"nomad", "agent", "-config", "/etc/my nomad", "-dev-connect", "-server=false"}, "/")})
	if diff := cmp.Diff(agentconf.Flags{Configs: []string{"/etc/my nomad"}, Dev: true, Complete: true}, running.Agent); diff != "" {
		t.Error(diff)
	}
}
