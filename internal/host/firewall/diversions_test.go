package firewall

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/node"
)

func TestOnlyARuleThatEveryCallerMeetsFirstDivertsAPort(t *testing.T) {
	const (
		own = `-A PREROUTING -m addrtype --dst-type LOCAL -j CNI-HOSTPORT-DNAT
-A CNI-HOSTPORT-DNAT -p tcp -m multiport --dports 80,81 -j CNI-DN-1
-A CNI-DN-1 -d 192.0.2.11/32 -p tcp -m tcp --dport 80 -j DNAT --to-destination 172.26.64.2:80
`
		to     = " -p tcp -m tcp --dport 80 -j DNAT --to-destination 10.0.0.9:80\n"
		docker = "-A PREROUTING -m addrtype --dst-type LOCAL -j DOCKER\n-A DOCKER -i docker0 -j RETURN\n"
	)
	for name, c := range map[string]struct{ rules, want string }{
		"before":                {"-A PREROUTING" + to + own, "PREROUTING 80 10.0.0.9"},
		"Docker's":              {docker + "-A DOCKER ! -i docker0" + to + own, "DOCKER 80 10.0.0.9"},
		"a redirection":         {"-A PREROUTING -p tcp -m tcp --dport 80 -j REDIRECT --to-ports 3128\n" + own, "PREROUTING 80 invalid IP"},
		"after":                 {own + "-A PREROUTING" + to, ""},
		"for some callers":      {"-A PREROUTING -s 10.1.0.0/16" + to + own, ""},
		"for other addresses":   {"-A PREROUTING ! -d 192.0.2.11/32" + to + own, ""},
		"in an unused chain":    {"-A DOCKER" + to + own, ""},
		"after a return":        {docker + "-A DOCKER -j RETURN\n-A DOCKER" + to + own, ""},
		"behind another's jump": {"-A PREROUTING -p tcp -m tcp --dport 90 -j OTHER\n-A OTHER" + to + own, ""},
		"in a loop":             {"-A PREROUTING -j PREROUTING\n", ""},
	} {
		s := Ruleset{diversions: natTable.firstTakers(parseTable(t, natTable, c.rules).routing)}
		var got []string
		for _, d := range s.Diversions([]node.RuleGroup{{Chains: []node.Chain{natTable.chain("CNI-DN-1")}}}) {
			got = append(got, fmt.Sprint(d.Chain.Name, " ", d.HostPort, " ", d.Target))
		}
		Equal(t, name+": "+strings.Join(got, ", "), name+": "+c.want)
	}
}
