package checks

import (
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

const podmanSocket = "unix:///run/podman/podman.sock"

// inPodman moves the task into a container of a Podman that answers.
func inPodman(s *scene) {
	driver("podman")(s)
	s.local.Tasks[0].Handle = &boltstate.Handle{ContainerID: "c"}
	s.Host.Sources.Podman, s.Host.Processes = node.Reading{Status: node.ReadOK}, nil
	s.Host.Containers = []node.Container{{ID: "c", Name: "t-" + webID, AllocID: webID, Task: "t", Running: true, AllocDir: allocDir, Podman: podmanSocket}}
}

func podmanDown(s *scene)       { s.Host.Sources.Podman, s.Host.Containers = unreadable, nil }
func containerStopped(s *scene) { s.Host.Containers[0].Running = false }

// onlyNamedAlike makes it an operator's container, without the allocation's directory.
func onlyNamedAlike(s *scene) { s.Host.Containers[0].AllocDir = "" }

func TestPodmanAfterAReboot(t *testing.T) {
	expect(t, staleReservation, both(inPodman, rebooted, containerStopped),
		verdict{name: "its container has stopped", want: "error safe", does: []string{"!container"}, bend: func(s *scene) { s.Cluster.Node.Version = "1.7.7" }},
		verdict{name: "its container runs", bend: func(s *scene) { s.Host.Containers[0].Running = true }},
		verdict{name: "Podman cannot be asked", bend: podmanDown},
	)
	noTmpfs := func(s *scene) {
		s.Host.TaskDirs = []node.TaskDir{{AllocID: webID, Task: "t", Path: allocDir + "/" + webID + "/t", SecretsUnmounted: true}}
	}
	onHostNetwork := func(s *scene) { s.local.NetworkMode = "host" }
	recovers := func(s *scene) { s.Settings.Podman.RecoverStopped = true }
	expect(t, allocSecretsOnDisk, both(inPodman, rebooted, containerStopped, noTmpfs),
		verdict{name: "a new container", want: "warning safe"},
		verdict{name: "the old one cannot join its network", bend: recovers, want: "warning safe"},
		verdict{name: "the old one starts first", bend: both(recovers, onHostNetwork), want: "warning safe"},
		verdict{name: "and would miss the secrets that are deleted", bend: both(recovers, onHostNetwork, tokenOnDisk), want: "warning advice"},
	)
}

func TestFinishedPodmanAllocation(t *testing.T) {
	expect(t, allocOrphaned, both(inPodman, finished, forgotten, containerStopped),
		verdict{name: "with its container", want: "warning safe", does: []string{"remove container t-"}},
		verdict{name: "which the driver keeps", bend: func(s *scene) { s.Settings.Podman.KeepContainers = true }, want: "warning safe", does: []string{"!container"}},
		verdict{name: "Docker's setting", bend: func(s *scene) { s.Settings.KeepContainers = true }, want: "warning safe", does: []string{"container"}},
		verdict{name: "an operator's container", bend: onlyNamedAlike, want: "warning safe", does: []string{"!container"}},
		verdict{name: "Podman cannot be asked", bend: podmanDown},
	)
}

func TestPodmanIsReportedOnlyWhereItMatters(t *testing.T) {
	driverless := both(unrecorded, forgotten, processesGone, podmanDown)
	for name, c := range map[string]struct {
		bend bend
		want node.Status
	}{
		"not used":                      {func(*scene) {}, ""},
		"down, and no task of its own":  {podmanDown, ""},
		"answers":                       {both(inPodman, finished, containerStopped), node.OK},
		"down":                          {both(inPodman, finished, podmanDown), node.Unavailable},
		"leftovers, and no container":   {driverless, ""},
		"leftovers, and some container": {both(driverless, func(s *scene) { s.Host.ContainerMonitor = true }), node.Unavailable},
	} {
		s := newScene()
		c.bend(s)
		s.Link()
		var got node.Status
		for _, source := range s.Sources() {
			if source.Name == "podman" {
				got = source.Status
			} else if source.Status == node.Unavailable {
				t.Errorf("%s: %+v", name, source)
			}
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestPodmanRescue(t *testing.T) {
	expect(t, allocMissing, both(inPodman, unrecorded, copyFetched),
		verdict{name: "a live container", want: "error safe", does: []string{"write-alloc", "pending", "write-handle", "!running"}},
		verdict{name: "a batch task may end meanwhile", bend: jobType("batch"), want: "error confirm", says: "would run again"},
		verdict{name: "any setting", bend: func(s *scene) { s.server.Features = []node.Feature{"podman.userns"} }, want: "error safe"},
		verdict{name: "renamed", bend: func(s *scene) { s.Host.Containers[0].Name = "other" }, want: "error stops"},
		verdict{name: "Podman cannot be asked", bend: podmanDown, want: "error advice"},
	)
	expect(t, allocMissing, inPodman,
		verdict{name: "healthy"},
		verdict{name: "handle lost", bend: handleLost, want: "error safe", does: []string{"pending"}},
		verdict{name: "an earlier container's handle", bend: func(s *scene) { s.local.Tasks[0].Handle.ContainerID = "old" }, want: "error safe"},
		verdict{name: "once repaired", bend: func(s *scene) { s.local.Tasks[0].Handle, s.local.Tasks[0].State = nil, boltstate.TaskPending }},
	)
}
