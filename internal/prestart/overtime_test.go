package prestart

import (
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/doctor/doctortest"
	"github.com/statedoctor/statedoctor/internal/node"
)

// slowAtFirst holds up the first read of state.db, which leaves that look no time for the host.
func (s *stoppedNode) slowAtFirst(delay time.Duration) {
	s.Usual.Progress = func(what string, _, _ int) {
		if what == "reading state.db" {
			time.Sleep(delay)
			delay = 0
		}
	}
}

func TestASlowBootStillGetsItsFixes(t *testing.T) {
	const fixed = "cni.stale-reservation: allocation"
	for name, c := range map[string]struct {
		delay        time.Duration
		bend         func(*stoppedNode)
		fixes, beats bool
	}{
		"the node is kept up":         {5500 * time.Millisecond, func(*stoppedNode) {}, true, true},
		"the node is down already":    {5500 * time.Millisecond, func(s *stoppedNode) { s.Status = node.NodeDown }, true, false},
		"the servers are out":         {5500 * time.Millisecond, func(s *stoppedNode) { s.Stop(doctortest.FirstServer, doctortest.SecondServer) }, true, false},
		"no heartbeat, a little late": {4 * time.Second, func(s *stoppedNode) { s.options.NoHeartbeat = true }, true, false},
		"no heartbeat, and too late":  {5500 * time.Millisecond, func(s *stoppedNode) { s.options.NoHeartbeat = true }, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			onStoppedNode(t, func(s *stoppedNode) {
				s.options.Overtime = startHold
				s.slowAtFirst(c.delay)
				c.bend(s)
				took := s.prestart()
				if took > startHold || strings.Contains(s.Logged(), fixed) != c.fixes || len(s.Beats()) > 0 != c.beats {
					s.T.Errorf("it took %s, sent %d heartbeats, and logged:\n%s", took, len(s.Beats()), s.Logged())
				}
			})
		})
	}
}

func TestOvertimeIsNotForSlowServers(t *testing.T) {
	onStoppedNode(t, func(s *stoppedNode) {
		s.options.Overtime = startHold
		s.Config().RetryJoin = []string{"provider=aws"}
		s.silence(doctortest.FirstServer)
		s.Stop(doctortest.SecondServer)
		if took := s.prestart(); took > startBudget {
			s.T.Errorf("it took %s, and logged:\n%s", took, s.Logged())
		}
	})
}
