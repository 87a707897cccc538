package systemd

import (
	"strings"
	"testing"
)

func TestAConsulThatIsOrderedAfterTheAgent(t *testing.T) {
	const starting, waiting = "Job=7\nActiveState=activating\n", "Job=8\nActiveState=inactive\n"
	runs := func(line string) string {
		return "ExecStart={ path=" + strings.Fields(line)[0] + " ; argv[]=" + line + " ; ignore_errors=no" + tail
	}
	type units = map[string]string
	for name, c := range map[string]struct {
		units units
		want  string
	}{
		"directly":          {units{"nomad.service": starting + "Before=a.target consul.service\n", "consul.service": waiting}, "consul.service"},
		"through a target":  {units{"nomad.service": starting + "Before=a.target\n", "a.target": waiting + "Before=consul.service\n", "consul.service": waiting}, "consul.service"},
		"in a container":    {units{"nomad.service": starting + "Before=b.service\n", "b.service": waiting + runs("/bin/docker run hashicorp/consul:1.20 agent")}, "b.service"},
		"after its crash":   {units{"nomad.service": starting + "Before=consul.service\n", "consul.service": "ActiveState=activating\nSubState=auto-restart\n"}, "consul.service"},
		"not ordered":       {units{"nomad.service": starting + "Before=a.target\n", "consul.service": waiting}, ""},
		"a reached target":  {units{"nomad.service": starting + "Before=a.target\n", "a.target": "Job=\nBefore=consul.service\n", "consul.service": waiting}, ""},
		"already under way": {units{"nomad.service": starting + "Before=consul.service\n", "consul.service": starting}, ""},
		"run by hand":       {units{"nomad.service": "Job=\nBefore=consul.service\n", "consul.service": waiting}, ""},
		"other programs": {units{
			"nomad.service":           starting + "Before=consul-template.service vault.service\n",
			"consul-template.service": waiting + runs("/bin/consul-template -config /a"), "vault.service": waiting + runs("/opt/consul/vault agent"),
		}, ""},
	} {
		got, err := heldConsul("nomad.service", func(names []string) (string, error) {
			var blocks []string
			for _, name := range names {
				blocks = append(blocks, "Id="+name+"\n"+c.units[name])
			}
			return strings.Join(blocks, "\n"), nil
		})
		if got != c.want || err != nil {
			t.Errorf("%s: got %q, %v, want %q", name, got, err, c.want)
		}
	}
}
