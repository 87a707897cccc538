package forecast

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

const (
	nodeID = "0f0f0f0f-0000-4000-8000-000000000000"
	webID  = "aaaaaaaa-0000-4000-8000-000000000000"
	webDir = "/data/alloc/" + webID
)

// machine is a node for a test to bend. It starts as a running agent of Nomad 1.11.3,
// with one healthy raw_exec allocation on the host's network.
type machine struct {
	*node.Node
	Event
	local  *boltstate.Alloc
	task   *boltstate.Task
	server *node.ServerAlloc
}

func newMachine() *machine {
	local := &boltstate.Alloc{
		ID: webID, Usable: true, Reachable: true, NodeID: nodeID, Namespace: "default", JobID: "web", JobType: "service", Group: "g",
		DesiredStatus: "run", CreateIndex: 10, ModifyIndex: 10, AllocModifyIndex: 10,
		Services: []boltstate.Service{{Name: "web", Provider: "nomad"}},
		Tasks: []boltstate.Task{{
			Name: "t", Driver: "raw_exec", State: boltstate.TaskRunning, HasTaskState: true, HasLocalState: true, DirBuilt: true,
			Handle: &boltstate.Handle{Executor: boltstate.Plugin{PID: 100}, TaskPID: 101},
		}},
	}
	server := &node.ServerAlloc{
		ID: webID, NodeID: nodeID, Namespace: "default", JobID: "web", JobType: "service", Group: "g",
		DesiredStatus: "run", ClientStatus: "running", CreateIndex: 10, AllocModifyIndex: 10,
		Tasks: []node.ServerTask{{Name: "t", Driver: "raw_exec", State: "running"}},
	}
	ok := node.Reading{Status: node.ReadOK}
	return &machine{local: local, task: &local.Tasks[0], server: server, Node: &node.Node{
		Now: time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC), Live: true,
		Layout:   node.Layout{DataDir: "/data", StateDB: "/data/client/state.db", AllocDir: "/data/alloc"},
		Identity: node.Identity{ID: nodeID, IDFile: node.IDSound, SecretFile: node.IDSound},
		State:    &boltstate.State{Schema: 3, Allocs: []*boltstate.Alloc{local}},
		Reach:    node.Reach{Address: "rpc://server:4647", Leader: true, Confirmed: true},
		Cluster: &node.Cluster{
			Node: &node.ServerNode{Status: "ready", Eligible: true, Version: "1.11.3"}, OtherAgent: node.OtherAgentNotAsked,
			AllocIndex: 20, ServerVersion: "1.11.3", Peers: []string{"192.0.2.1:4647"}, Allocs: map[string]*node.ServerAlloc{webID: server},
		},
		Outlook: &node.Outlook{
			Heartbeats: new(node.DefaultHeartbeats), BridgePlugin: new("v1.5.0"),
			Unit: &node.UnitStop{Unit: "nomad.service", KillMode: "process", Signals: []int{2}},
		},
		Hooks: &node.Hooks{Mode: node.HooksRepair, Unit: "nomad.service"},
		Host: node.Host{
			Sources: node.HostReadings{Processes: ok, Mounts: ok, Namespaces: ok, CNI: ok, Docker: ok, Firewall: ok, Directories: ok},
			Agents:  []node.Agent{{PID: 50, StateDB: "/data/client/state.db"}},
			Processes: []node.Process{
				{PID: 100, AllocID: webID, Task: "t", Role: node.RoleExecutor, Strong: true},
				{PID: 101, AllocID: webID, Task: "t", Role: node.RoleTask, Strong: true},
			},
			StoredPIDs:  []node.StoredPID{{AllocID: webID, Task: "t", Role: node.RoleExecutor, PID: 100, State: node.PIDExpected}},
			AllocDir:    node.AllocDirState{Exists: true, Entries: 1},
			Directories: []node.Directory{{Kind: node.DirAlloc, Path: webDir, AllocID: webID, Mounts: []node.Mount{{Path: webDir + "/t/secrets"}}}},
		},
	}}
}

type bend func(*machine)

// predict also demands that the facts stay as they were.
func predict(t *testing.T, bends ...bend) Result {
	t.Helper()
	m := newMachine()
	for _, b := range bends {
		b(m)
	}
	m.Link()
	before, _ := json.Marshal(m.Node)
	r := Predict(m.Node, m.Event)
	if after, err := json.Marshal(m.Node); err != nil || string(before) != string(after) {
		t.Errorf("the facts have changed (%v):\n%s\n%s", err, before, after)
	}
	return r
}

// reboot is over before the servers miss the node, unless a time was given.
func reboot(m *machine) { m.Reboot, m.Downtime = true, cmp.Or(m.Downtime, 5*time.Second) }

func untimedReboot(m *machine) { m.Reboot = true }

func stopped(m *machine) { m.Host.Agents = nil }
func died(m *machine)    { m.Host.Processes = nil }
func noRetry(m *machine) { m.task.NeverRestarts = true }
func offline(m *machine) { m.Offline, m.Cluster, m.Reach = true, nil, node.Reach{} }
func outage(m *machine) {
	m.Cluster, m.Reach = nil, node.Reach{Outage: "no server accepts connections"}
}

func away(d time.Duration) bend { return func(m *machine) { m.Downtime = d } }
func to(release string) bend    { return func(m *machine) { m.To = release } }
func on(release string) bend    { return func(m *machine) { m.Cluster.Node.Version = release } }
func driver(name string) bend {
	return func(m *machine) { m.task.Driver, m.server.Tasks[0].Driver = name, name }
}

func jobType(kind string) bend {
	return func(m *machine) { m.local.JobType, m.server.JobType = kind, node.JobType(kind) }
}

func limited(h node.Hooks) bend {
	return func(m *machine) { h.Mode, m.Hooks = node.HooksRepair, &h }
}

func hooks(mode node.HookMode, gaps ...node.Gap) bend {
	return func(m *machine) { m.Hooks.Mode, m.Hooks.Unprotected = mode, gaps }
}

func servers(release string) bend { return func(m *machine) { m.Cluster.ServerVersion = release } }
func onlyServer(m *machine)       { m.Settings.IsServer = true }

func disconnect(d boltstate.Disconnect) bend { return func(m *machine) { m.local.Disconnect = d } }

func inDocker(m *machine) {
	driver("docker")(m)
	m.task.Handle, m.Host.Processes, m.Host.StoredPIDs = &boltstate.Handle{ContainerID: "c1"}, nil, nil
	m.Host.Containers = []node.Container{{ID: "c1", Name: "t-" + webID, AllocID: webID, Task: "t", Running: true}}
}

const (
	onDisk = "/var/lib/cni/networks/nomad"
	inTmp  = "/run/cni/nomad"
)

// bridged gives it a network, with its reservation in dir. The agent has yet to record it.
func bridged(dir string) bend {
	return func(m *machine) {
		ip := netip.MustParseAddr("172.26.64.2")
		sandbox := node.Namespace{
			AllocID: webID, Path: "/run/netns/" + webID, Mounted: true,
			Interfaces: []node.Interface{{Name: "eth0", Addresses: []netip.Prefix{netip.PrefixFrom(ip, 20)}}},
		}
		if m.task.Driver == "docker" {
			sandbox.ContainerID = "p1"
			m.Host.Containers = append(m.Host.Containers, node.Container{ID: "p1", Name: "nomad_init_" + webID, AllocID: webID, Pause: true, Running: true})
		}
		m.local.NetworkMode, m.Host.Namespaces = "bridge", []node.Namespace{sandbox}
		m.Host.Networks = []node.CNINetwork{{Name: node.BridgeNetwork, Dirs: []string{dir}}}
		m.Host.Reservations = []node.Reservation{{Network: node.BridgeNetwork, Dir: dir, IP: ip, Owner: webID, Interface: "eth0"}}
	}
}

func drainsOnStop(m *machine) {
	m.Settings.Shutdown = node.Shutdown{Drain: true, LeaveOnInterrupt: true}
}
func killsAll(m *machine) { m.Outlook.Unit.KillMode = "control-group" }

func withVault(state node.HealthState) bend {
	return func(m *machine) {
		m.task.HasVault, m.task.VaultCluster = true, "default"
		m.Vault = []node.Health{{Cluster: "default", State: state}}
	}
}

func prestartTask(state string) bend {
	return func(m *machine) {
		if state == boltstate.TaskRunning {
			m.task.Hook = "prestart"
			return
		}
		m.local.Tasks = append(m.local.Tasks, boltstate.Task{Name: "init", Driver: "exec", Hook: "prestart", State: state, DirBuilt: true, HasTaskState: true})
		m.Host.Directories[0].Mounts = append(m.Host.Directories[0].Mounts, node.Mount{Path: webDir + "/init/secrets"})
	}
}

func storedPIDs(first int) bend {
	return func(m *machine) {
		for i := range 20 {
			m.Host.StoredPIDs = append(m.Host.StoredPIDs, node.StoredPID{AllocID: webID, Task: "t", Role: node.RoleLogShipper, PID: first + i})
		}
	}
}

func TestFates(t *testing.T) {
	hour := boltstate.Disconnect{LostAfter: time.Hour}
	older := boltstate.Disconnect{LostAfter: time.Hour, Replace: new(false), OlderForm: true}
	reconcile := func(how string) bend { return disconnect(boltstate.Disconnect{LostAfter: time.Hour, Reconcile: how}) }
	secretBlock := func(m *machine) { m.task.HasSecrets = true }
	connectToken := func(m *machine) { m.task.ConnectTokenWritten = true }
	csiPlugin := func(timeout time.Duration) bend {
		return func(m *machine) {
			m.task.IsCSIPlugin, m.task.CSIPlugin = true, boltstate.CSIPlugin{HealthTimeout: timeout, RestartDelay: 15 * time.Second}
		}
	}
	oldPlugins := func(m *machine) { m.Outlook.BridgePlugin = new("v1.2.0") }
	damaged := func(lossy bool) bend {
		return func(m *machine) { m.State.Damage = []boltstate.Damage{{Text: "bad page", Lossy: lossy}} }
	}
	for name, c := range map[string]struct {
		bends []bend
		// want has the fate with the hooks and without, and says is a part of the reason.
		want, says string
	}{
		"restart":                      {nil, "keeps-running keeps-running", "takes them over"},
		"restart of batch work":        {[]bend{jobType("batch")}, "keeps-running keeps-running", ""},
		"restart, network not stored":  {[]bend{bridged(inTmp)}, "keeps-running keeps-running", ""},
		"crash, network not stored":    {[]bend{bridged(inTmp), stopped}, "keeps-running fails", "cni.broken-sandbox"},
		"the same on an old release":   {[]bend{on("1.7.7"), bridged(onDisk), stopped}, "keeps-running keeps-running", ""},
		"the same, upgraded":           {[]bend{on("1.7.7"), bridged(onDisk), stopped, to("1.11.3")}, "keeps-running fails", ""},
		"task died meanwhile":          {[]bend{stopped, died}, "restarts restarts", "no longer running"},
		"batch result to collect":      {[]bend{stopped, jobType("batch"), func(m *machine) { m.Host.Processes = m.Host.Processes[:1] }}, "unknown unknown", "whether it succeeded"},
		"yet to start":                 {[]bend{jobType("batch"), died, func(m *machine) { m.task.State, m.task.Handle, m.server.ClientStatus = "pending", nil, node.Pending }}, "restarts restarts", "afresh"},
		"unknown driver":               {[]bend{driver("other"), died}, "keeps-running keeps-running", ""},
		"unknown driver, agent off":    {[]bend{driver("other"), died, stopped}, "unknown unknown", "cannot be inspected"},
		"a copied directory":           {[]bend{stopped, reboot, func(m *machine) { m.Copied = "elsewhere" }}, "unknown unknown", "not this host's"},
		"mounts unread":                {[]bend{reboot, func(m *machine) { m.Host.Sources.Mounts.Status = node.ReadFailed }}, "unknown unknown", "mounts"},
		"offline":                      {[]bend{offline}, "keeps-running keeps-running", ""},
		"discovery":                    {[]bend{func(m *machine) { m.Settings.Discovery, m.Reach.Confirmed = "Consul", false }}, "keeps-running unknown", "Consul"},
		"sound damage":                 {[]bend{stopped, damaged(false)}, "keeps-running unknown", "db.damaged"},
		"damage that needs confirming": {[]bend{stopped, damaged(true)}, "unknown unknown", "db.damaged"},
		"lost secret":                  {[]bend{func(m *machine) { m.Identity.SecretFile = node.IDMissing }}, "lost lost", "node.identity"},
		"lost directory":               {[]bend{stopped, died, func(m *machine) { m.Host.Directories = nil }}, "fails fails", "alloc.dir-missing"},

		"reboot":                               {[]bend{reboot}, "restarts restarts", "Without the hooks, its secrets are on the disk"},
		"reboot of batch work":                 {[]bend{reboot, jobType("batch")}, "reruns reruns", "starts over"},
		"reboot of a system batch":             {[]bend{reboot, jobType("sysbatch")}, "reruns reruns", ""},
		"prestart task at work":                {[]bend{reboot, prestartTask("running")}, "reruns reruns", ""},
		"prestart task finished":               {[]bend{reboot, prestartTask("dead")}, "restarts restarts", "init has finished"},
		"sidecar":                              {[]bend{reboot, prestartTask("running"), func(m *machine) { m.task.Sidecar = true }}, "restarts restarts", ""},
		"chroot":                               {[]bend{reboot, driver("exec")}, "restarts fails", "empty /alloc (alloc.lost-mounts)"},
		"chroot in a unit with its own mounts": {[]bend{reboot, driver("exec"), func(m *machine) { m.Outlook.OwnMounts = true }}, "fails fails", "cannot mend"},
		"chroot that has no mounts":            {[]bend{reboot, driver("exec"), func(m *machine) { m.Host.Directories[0].Mounts = nil }}, "restarts restarts", ""},
		"artifact in secrets":                  {[]bend{reboot, func(m *machine) { m.task.FetchesSecrets = true }}, "fails fails", "artifact"},
		"secret block":                         {[]bend{reboot, secretBlock}, "restarts fails", "secret blocks"},
		"Connect with ACLs":                    {[]bend{reboot, connectToken}, "restarts fails", "Consul token"},
		"the same, restarted":                  {[]bend{connectToken}, "keeps-running keeps-running", ""},
		"Connect without ACLs":                 {[]bend{reboot, func(m *machine) { m.task.Envoy.Bootstraps = true }}, "restarts restarts", ""},
		"a patient CSI plugin":                 {[]bend{reboot, inDocker, csiPlugin(2 * time.Minute)}, "restarts restarts", ""},
		"a usual CSI plugin":                   {[]bend{reboot, inDocker, csiPlugin(30 * time.Second)}, "unknown unknown", "2m or more"},
		"CSI volume":                           {[]bend{reboot, func(m *machine) { m.local.CSIRequested = []string{"data"} }}, "unknown unknown", "CSI"},
		"CSI plugin":                           {[]bend{reboot, inDocker, func(m *machine) { m.task.IsCSIPlugin = true }}, "unknown unknown", "health_timeout"},
		"one early PID":                        {[]bend{reboot, on("1.7.7")}, "restarts restarts", "may kill a new process"},
		"many early PIDs":                      {[]bend{reboot, on("1.7.7"), storedPIDs(300)}, "restarts unknown", "alloc.stale-pid"},
		"many late PIDs":                       {[]bend{reboot, on("1.7.7"), storedPIDs(200_000)}, "restarts restarts", ""},
		"early PIDs that are spared":           {[]bend{reboot, storedPIDs(300)}, "restarts restarts", ""},
		"process with no retry":                {[]bend{reboot, noRetry}, "restarts restarts", ""},
		"container":                            {[]bend{reboot, inDocker}, "restarts restarts", ""},
		"container with no retry":              {[]bend{reboot, inDocker, noRetry}, "fails fails", "restart policy"},
		"container that is removed":            {[]bend{reboot, inDocker, bridged(inTmp), noRetry}, "restarts fails", "restart policy"},
		"batch container":                      {[]bend{reboot, inDocker, bridged(inTmp), jobType("batch")}, "reruns reruns", ""},

		"address in /run":             {[]bend{reboot, bridged(inTmp)}, "restarts restarts", ""},
		"address on the disk":         {[]bend{reboot, on("1.7.7"), bridged(onDisk)}, "restarts fails", "cni.stale-reservation"},
		"address that is migrated":    {[]bend{reboot, on("1.7.7"), bridged(onDisk), to("1.11.3")}, "restarts fails", ""},
		"address that is left behind": {[]bend{reboot, on("1.7.7"), bridged(onDisk), to("1.9.5")}, "restarts restarts", ""},
		"pause container":             {[]bend{reboot, inDocker, bridged(inTmp)}, "restarts restarts", ""},
		"the same, old plugins":       {[]bend{reboot, inDocker, bridged(inTmp), oldPlugins}, "restarts fails", "cni.broken-sandbox"},
		"the same, old release":       {[]bend{reboot, on("1.7.7"), inDocker, bridged(onDisk)}, "restarts fails", ""},
		"the same, plugins unread":    {[]bend{reboot, inDocker, bridged(inTmp), func(m *machine) { m.Outlook = nil }}, "restarts unknown", ""},

		"outage":                      {[]bend{outage}, "keeps-running fails", "Nomad services need one"},
		"outage and a task's service": {[]bend{outage, func(m *machine) { m.local.Services[0].Task = "t" }}, "keeps-running keeps-running", ""},
		"outage and a secret":         {[]bend{outage, secretBlock}, "fails fails", "its secrets need one"},
		"outage and a reboot":         {[]bend{outage, reboot, away(time.Hour)}, "restarts fails", "once a server answers"},
		"outage and stop_on_after":    {[]bend{outage, disconnect(boltstate.Disconnect{StopOnClientAfter: time.Minute})}, "fails fails", "after 1m without"},
		"Vault sealed":                {[]bend{withVault(node.HealthSealed)}, "keeps-running keeps-running", ""},
		"Vault sealed at boot":        {[]bend{withVault(node.HealthSealed), reboot}, "fails fails", "start.vault"},
		"Vault on Nomad 2.0.4":        {[]bend{withVault(node.HealthReady), to("2.0.4")}, "keeps-running keeps-running", "outlive"},
		"Vault on Nomad 2.0.6":        {[]bend{withVault(node.HealthReady), on("2.0.6")}, "keeps-running keeps-running", "outlive"},
		"Vault's change_mode is noop": {
			[]bend{withVault(node.HealthReady), to("2.0.5"), func(m *machine) { m.task.VaultNeverRestarts = true }}, "keeps-running keeps-running", "outlive",
		},
		"Vault on Nomad 2.0.5":   {[]bend{withVault(node.HealthReady), to("2.0.5")}, "restarts restarts", "vault block"},
		"Vault's old login":      {[]bend{withVault(node.HealthReady), on("1.9.7"), to("1.10.0")}, "unknown unknown", "workload identity"},
		"downgrade":              {[]bend{to("1.9.7")}, "unknown unknown", "downgrade"},
		"a newer line":           {[]bend{to("2.1.0")}, "unknown unknown", "does not know"},
		"a newer patch":          {[]bend{to("2.0.6")}, "unknown unknown", "does not know"},
		"a line that never was":  {[]bend{to("1.12.0")}, "unknown unknown", "does not know"},
		"a patch that never was": {[]bend{to("1.11.40")}, "unknown unknown", "does not know"},
		"a beta":                 {[]bend{to("2.0.0-beta.1")}, "unknown unknown", "does not know"},
		"an Enterprise patch":    {[]bend{to("1.11.9+ent")}, "keeps-running keeps-running", ""},
		"patch downgrade":        {[]bend{to("1.11.1")}, "keeps-running keeps-running", ""},

		"a reboot with no time given": {[]bend{untimedReboot}, "lost lost", "mark the node down"},
		"the same, a long grace":      {[]bend{untimedReboot, func(m *machine) { m.Outlook.Heartbeats.Grace = time.Hour }}, "lost lost", ""},
		"the same, waited for":        {[]bend{untimedReboot, reconcile("keep_original")}, "restarts restarts", "wait for the node"},
		"the same, a short window":    {[]bend{untimedReboot, disconnect(boltstate.Disconnect{LostAfter: 30 * time.Second})}, "lost lost", "30s"},
		"the same, a fair window":     {[]bend{untimedReboot, disconnect(boltstate.Disconnect{LostAfter: 3 * time.Minute, Reconcile: "keep_original"})}, "unknown unknown", "unknown length"},
		"the same, the only server":   {[]bend{untimedReboot, func(m *machine) { m.Settings.IsServer = true }}, "restarts restarts", ""},

		"a skipped fix":    {[]bend{outage, limited(node.Hooks{Skip: []string{"start.no-servers"}})}, "fails fails", ""},
		"only another fix": {[]bend{outage, limited(node.Hooks{Only: []string{"db.damaged"}})}, "fails fails", ""},
		"only this fix":    {[]bend{outage, limited(node.Hooks{Only: []string{"start.no-servers"}})}, "keeps-running fails", ""},
		"an allowed fix":   {[]bend{stopped, damaged(true), limited(node.Hooks{Allow: []string{"db.damaged"}})}, "keeps-running unknown", ""},

		"within the grace":          {[]bend{away(10 * time.Second)}, "keeps-running keeps-running", ""},
		"within the window":         {[]bend{away(20 * time.Second)}, "unknown unknown", "10s to 30s"},
		"beyond the window":         {[]bend{away(31 * time.Second)}, "lost lost", "mark the node down"},
		"a longer grace":            {[]bend{away(5 * time.Minute), func(m *machine) { m.Outlook.Heartbeats.Grace = time.Hour }}, "keeps-running keeps-running", ""},
		"the only server":           {[]bend{away(time.Hour), func(m *machine) { m.Settings.IsServer = true }}, "keeps-running keeps-running", ""},
		"one server of many":        {[]bend{away(time.Hour), func(m *machine) { m.Settings.IsServer, m.Cluster.Peers = true, []string{"a", "b", "c"} }}, "lost lost", ""},
		"already lost":              {[]bend{stopped, func(m *machine) { m.server.DesiredStatus, m.server.ClientStatus = "stop", node.Lost }}, "lost lost", "already"},
		"best_score":                {[]bend{away(time.Minute), disconnect(hour)}, "unknown unknown", "best_score"},
		"no other node":             {[]bend{away(time.Minute), disconnect(hour), func(m *machine) { m.Outlook.OtherNodes = new(0) }}, "keeps-running keeps-running", "no other node"},
		"keep_original":             {[]bend{away(time.Minute), reconcile("keep_original"), reboot}, "restarts restarts", "stop its replacement"},
		"the same, before 1.10.2":   {[]bend{away(time.Minute), reconcile("keep_original"), servers("1.9.7")}, "unknown unknown", "ignore its reconcile"},
		"the older form, ignored":   {[]bend{away(time.Minute), disconnect(older), jobType("system")}, "lost lost", "ignore its max_client_disconnect"},
		"the older form":            {[]bend{away(time.Minute), disconnect(older), servers("1.7.7")}, "unknown unknown", "best_score"},
		"the same, not rescheduled": {[]bend{away(time.Minute), disconnect(older), servers("1.7.7"), func(m *machine) { m.local.Disconnect.NeverRescheduled = true }}, "keeps-running keeps-running", ""},
		"waited for, but pending":   {[]bend{away(time.Minute), reconcile("keep_original"), func(m *machine) { m.server.ClientStatus = node.Pending }}, "unknown unknown", "still pending"},
		"the same, on 1.4":          {[]bend{away(time.Minute), disconnect(older), servers("1.4.9"), func(m *machine) { m.local.Disconnect.NeverRescheduled = true }}, "unknown unknown", "best_score"},
		"keep_replacement":          {[]bend{away(time.Minute), reconcile("keep_replacement")}, "lost lost", ""},
		"longest_running":           {[]bend{away(time.Minute), reconcile("longest_running")}, "keeps-running keeps-running", ""},
		"the same, rebooted":        {[]bend{away(time.Minute), reconcile("longest_running"), reboot}, "unknown unknown", ""},
		"no replacement":            {[]bend{away(time.Minute), disconnect(boltstate.Disconnect{LostAfter: time.Hour, Replace: new(false)})}, "keeps-running keeps-running", ""},
		"a system job waits":        {[]bend{away(time.Minute), disconnect(hour), jobType("system")}, "keeps-running keeps-running", ""},
		"a system job alone":        {[]bend{away(time.Minute), jobType("system")}, "lost lost", ""},
		"lost_after is near":        {[]bend{away(time.Hour + 20*time.Second), reconcile("keep_original")}, "unknown unknown", "about as long"},
		"lost_after is over":        {[]bend{away(2 * time.Hour), reconcile("keep_original")}, "lost lost", "the 1h that"},
		"disconnected, and then too late": {[]bend{away(20 * time.Minute), reconcile("keep_original"), stopped, func(m *machine) {
			m.server.ClientStatus, m.server.DisconnectedAt = node.StatusUnknown, m.Now.Add(-50*time.Minute)
		}}, "lost lost", ""},

		"drain_on_shutdown":    {[]bend{drainsOnStop}, "lost lost", "drain_on_shutdown"},
		"the same, too late":   {[]bend{drainsOnStop, stopped}, "keeps-running keeps-running", ""},
		"a drained system job": {[]bend{drainsOnStop, jobType("system")}, "lost lost", ""},
		"a spared system job":  {[]bend{drainsOnStop, jobType("system"), func(m *machine) { m.Settings.Shutdown.IgnoreSystemJobs = new(true) }}, "keeps-running keeps-running", ""},
		"KillMode":             {[]bend{killsAll}, "restarts restarts", "KillMode=control-group"},
		"KillMode, batch":      {[]bend{killsAll, jobType("batch")}, "reruns reruns", ""},
		"KillMode, container":  {[]bend{killsAll, inDocker}, "keeps-running keeps-running", ""},
		"KillMode, secret":     {[]bend{killsAll, secretBlock}, "fails fails", ""},
		"a stop script":        {[]bend{func(m *machine) { m.Outlook.Unit.Programs = []string{"/opt/bye"} }}, "unknown unknown", "/opt/bye"},
		"-dev":                 {[]bend{func(m *machine) { m.Outlook.Unit.Dev = true }}, "lost lost", ""},
	} {
		t.Run(name, func(t *testing.T) {
			rows := predict(t, c.bends...).Forecast
			if len(rows) != 1 || string(rows[0].Fate+" "+rows[0].FateWithoutHooks) != c.want || !strings.Contains(rows[0].Reason, c.says) {
				t.Errorf("got %+v, want %s, saying %q", rows, c.want, c.says)
			}
		})
	}
}

func TestJobWithNoWindowBesideOneThatWaits(t *testing.T) {
	for _, c := range []struct {
		kind    node.JobType
		servers string
		window  time.Duration
		want    Fate
	}{
		{node.SystemJob, "1.9.7", time.Hour, KeepsRunning},
		{node.SystemJob, "1.9.7", 40 * time.Second, Unknown},
		{node.SystemJob, "1.9.7", time.Second, Lost},
		{node.SystemJob, "1.9.7", 0, Lost},
		{node.SystemJob, "1.10.2", time.Hour, Unknown},
		{node.SystemJob, "", time.Hour, Unknown},
		{node.SystemJob, "1.11.3", time.Hour, Lost},
		{node.SysbatchJob, "1.11.3", time.Hour, KeepsRunning},
		{node.ServiceJob, "1.9.7", time.Hour, Lost},
	} {
		rows := predict(t, away(time.Minute), jobType(string(c.kind)), func(m *machine) {
			other := *m.local
			other.ID, other.JobID, other.Disconnect.LostAfter = "bbbbbbbb-0000-4000-8000-000000000000", "waits", c.window
			m.State.Allocs, m.Cluster.ServerVersion = append(m.State.Allocs, &other), c.servers
		}).Forecast
		if got := rows[slices.IndexFunc(rows, func(a Alloc) bool { return a.AllocID == webID })]; got.Fate != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestWhatHasEndedHasNoFate(t *testing.T) {
	for name, b := range map[string]bend{
		"stopped by its owner": func(m *machine) { m.server.DesiredStatus = "stop" },
		"complete":             func(m *machine) { m.server.ClientStatus, m.task.State, m.Host.Processes = node.Complete, "dead", nil },
		"not yet reported":     func(m *machine) { m.task.State, m.Host.Processes = "dead", nil },
		"lost long ago":        func(m *machine) { m.server.ClientStatus, m.local.DesiredStatus = node.Lost, "stop" },
	} {
		if r := predict(t, b, reboot, away(time.Hour)); len(r.Forecast) > 0 || r.Harmful() || r.Plan.DrainFirst {
			t.Errorf("%s: %+v", name, r)
		}
	}
}

func TestAssumptions(t *testing.T) {
	if basis := predict(t, away(time.Second)).Basis; len(basis.Assumptions) > 0 || basis.HeartbeatsAssumed {
		t.Errorf("with everything read: %+v", basis)
	}
	basis := predict(t, away(time.Second), func(m *machine) { m.Outlook.Heartbeats, m.Outlook.HeartbeatProblem = nil, "denied" }).Basis
	if want := []string{"The servers have the default heartbeat_grace (10s) and min_heartbeat_ttl (10s). Their settings were not read: denied."}; !slices.Equal(basis.Assumptions, want) || !basis.HeartbeatsAssumed {
		t.Errorf("with the heartbeats unread: %+v", basis)
	}
}

func TestUnreadProcessesAreNotTakenForEndedTasks(t *testing.T) {
	r := predict(t, reboot, died, func(m *machine) { m.Host.Sources.Processes = node.Reading{Status: node.ReadFailed} })
	if said, _ := json.Marshal(r); !strings.Contains(strings.ToLower(string(said)), "the reboot ends its tasks") || strings.Contains(string(said), "no longer running") {
		t.Errorf("got %s", said)
	}
}
