package boltstate

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
	"github.com/statedoctor/statedoctor/boltstate/internal/pages"
)

// An allocReader turns one allocation's bucket into an Alloc and its faults.
type allocReader struct {
	alloc *Alloc
	bad   []BadRecord
	// oldLayout and schema3 note records that only such a file can have.
	oldLayout, schema3 bool
	// These note what no agent writes in an alloc record.
	taskLacksLogConfig, trailingBytes bool
}

func readAlloc(bucket *pages.Item) allocReader {
	r := allocReader{alloc: &Alloc{ID: string(bucket.Key), Origin: OriginIntact, Reachable: true}}
	serverStates := r.readAllocRecord(bucket.Record(keyAlloc))
	r.checkAllocRecord()
	a := r.alloc
	for i := range bucket.Children {
		child := &bucket.Children[i]
		name, isTask := bytes.CutPrefix(child.Key, []byte(taskPrefix))
		switch {
		case !child.IsBucket:
			r.readSideRecord(child)
		case child.Record("simple-all") != nil:
			r.oldLayout = true
		case isTask:
			if !a.Usable {
				a.Tasks = append(a.Tasks, Task{Name: string(name)})
			}
			// Nomad never looks at a bucket that is not a task of the group.
			if t := a.Task(string(name)); t != nil {
				r.readTask(t, child)
			}
		}
	}

	anyRecord := false
	for i := range a.Tasks {
		t := &a.Tasks[i]
		anyRecord = anyRecord || t.HasTaskState || t.HasLocalState
		if t.HasTaskState {
			continue
		}
		t.State = TaskPending
		if j := slices.IndexFunc(serverStates, func(s Task) bool { return s.Name == t.Name }); j >= 0 {
			t.takeState(&serverStates[j])
		}
	}
	if a.Usable && !anyRecord {
		r.report(ProblemNoTaskState, EffectSkip, "")
	}
	return r
}

func (r *allocReader) report(problem Problem, effect Effect, detail string, below ...string) {
	path := append(AllocPath(r.alloc.ID), below...)
	r.bad = append(r.bad, BadRecord{Path: path, Problem: problem, Effect: effect, Detail: detail})
}

// decoded reports whether the record at the path below the bucket was sound.
func (r *allocReader) decoded(d *decoder, effect Effect, below ...string) bool {
	if d.Err != nil {
		r.report(ProblemUndecodable, effect, d.Err.Error(), below...)
	} else if d.SawWildTime && reportsTimes(below[len(below)-1]) {
		r.alloc.WildTimes = append(r.alloc.WildTimes, append(AllocPath(r.alloc.ID), below...))
	}
	return d.Err == nil
}

// readAllocRecord returns the server's task states as the record has them.
func (r *allocReader) readAllocRecord(record *pages.Item) []Task {
	if record == nil {
		r.report(ProblemMissing, EffectSkip, "", keyAlloc)
		return nil
	}
	a, blank := r.alloc, *r.alloc
	d := newDecoder(record.Value, allocRecords[keyAlloc].shape)
	stored := d.allocRecord(a)
	own := slices.IndexFunc(stored.groups, func(g group) bool { return g.name == a.Group })
	switch {
	case !r.decoded(d, EffectSkip, keyAlloc):
		*a = blank
		return nil
	case !stored.present:
		r.report(ProblemNilAlloc, EffectPanic, "", keyAlloc)
	case !stored.hasJob:
		r.report(ProblemNoJob, EffectPanic, "", keyAlloc)
		// Such a record has only what the client reports to the servers.
		a.ReconnectStub = a.NodeID == "" && a.JobID == "" && a.AllocModifyIndex == 0 && len(stored.taskStates) > 0
	case stored.id != a.ID:
		r.report(ProblemWrongID, EffectSkip, "", keyAlloc)
	case own < 0:
		r.report(ProblemNoGroup, EffectSkip, "", keyAlloc)
	default:
		a.Usable = true
		stored.groups[own].applyTo(a)
		r.taskLacksLogConfig, r.trailingBytes = stored.groups[own].logConfigs < len(a.Tasks), !d.AtEnd()
		if stored.groups[own].hasIdentities {
			// This stands unless signed ones are stored.
			a.NeedsSigningAt = time.Unix(0, 0).UTC()
		}
		if mark, found := parseDeferral(string(stored.description)); found {
			a.DeferredServices, a.MinHealthyTime = mark.Services, mark.MinHealthyTime
		}
		if slices.ContainsFunc(a.Tasks, func(t Task) bool { return !slices.Contains(stored.resourced, t.Name) }) {
			r.report(ProblemNoResources, EffectSkip, "", keyAlloc)
		}
	}
	if stored.id != a.ID {
		// What it says, it says of some other allocation.
		*a = blank
		return nil
	}
	return stored.taskStates
}

// readSideRecord reads the records beside the alloc record.
func (r *allocReader) readSideRecord(record *pages.Item) {
	key := string(record.Key)
	typ, known := allocRecords[key]
	if !known || key == keyAlloc {
		r.oldLayout = r.oldLayout || key == "immutable" || key == "mutable"
		return
	}
	r.schema3 = r.schema3 || key != keyDeploy && key != keyNetwork

	a, before := r.alloc, *r.alloc
	d := newDecoder(record.Value, typ.shape)
	// Each of these records wraps its value in a struct of one field.
	for range d.Members() {
		if d.Want == msgpack.UnknownShape || d.AtNil() {
			continue
		}
		switch key {
		case keyDeploy:
			a.Deploy = d.deployStatus()
		case keyNetwork:
			a.Network = d.networkStatus()
		case keyAcknowledged:
			a.Acknowledged = &Acknowledged{ClientStatus: d.stringMember("ClientStatus")}
		case keyVolumes:
			a.CSIMounted = d.csiVolumes()
		case keyIdentities:
			d.signedIdentities(a)
		case keyConsulTokens:
			// The logins are marked in a copy, so that a record that turns out to be bad leaves no mark.
			a.ConsulLogins = slices.Clone(a.ConsulLogins)
			a.ConsulTokens = d.consulTokens(a.ConsulLogins)
		}
	}
	if !r.decoded(d, typ.effect, key) {
		*a = before
	}
}

func (r *allocReader) readTask(t *Task, bucket *pages.Item) {
	name := string(bucket.Key)
	if record := bucket.Record(keyTaskState); record != nil {
		var state Task
		d := newDecoder(record.Value, taskRecords[keyTaskState].shape)
		d.taskState(&state)
		switch {
		case !r.decoded(d, EffectSkip, name, keyTaskState):
		case !isTaskState(state.State):
			r.report(ProblemAltered, EffectMisleads, "State is not pending, running or dead", name, keyTaskState)
		default:
			t.HasTaskState = true
			t.takeState(&state)
		}
	}
	record := bucket.Record(keyLocalState)
	if record == nil {
		return
	}
	d := newDecoder(record.Value, taskRecords[keyLocalState].shape)
	local := d.localState()
	if t.HasLocalState = r.decoded(d, EffectSkip, name, keyLocalState); !t.HasLocalState {
		return
	}
	t.RunComplete, t.DirBuilt, t.Logmon, t.Handle = local.runComplete, local.dirBuilt, parseLogmon(local.logmonConfig), local.handle
	t.OwnAddress, t.Advertised = local.network.IP, local.network.AutoAdvertise
	t.WillFetch = t.FetchesSecrets && !local.fetched
	t.ConnectTokenWritten = local.connectToken
	t.SecretsRead, t.Envoy.Bootstrapped = t.HasSecrets && local.secretsRead, t.Envoy.Bootstraps && local.bootstrapped
	if t.Handle != nil && (!r.alloc.Usable || builtinDriver(t.Driver)) {
		r.readHandle(t, name, local.driverState)
	}
	if r.alloc.Usable && t.State != TaskDead {
		r.checkLiveTask(t, name, record.Value, local.logmonConfig)
	}
}

func (r *allocReader) readHandle(t *Task, bucket string, driverState []byte) {
	if err := t.Handle.readDriverState(driverState); err != nil && r.alloc.Usable {
		r.report(ProblemDriverState, EffectIgnored, err.Error(), bucket, keyLocalState)
	}
	if t.Driver == "" && t.Handle.ContainerID != "" {
		t.Driver = "docker"
		// Of the two, only Podman's driver keeps a copy of the task's config.
		if msgpack.Lookup(driverState, "TaskConfig") != nil {
			t.Driver = "podman"
		}
	}
}

// signedIdentities reads the stored identities. If there are any, and the job has
// identities, the agent asks a server only once one of the stored ones has expired.
func (d *decoder) signedIdentities(a *Alloc) {
	var first time.Time
	for range d.Elements() {
		a.HasSignedIdentities = true
		for name := range d.Members() {
			if string(name) == "Expiration" {
				if expires := d.Time(); !expires.IsZero() && (first.IsZero() || expires.Before(first)) {
					first = expires
				}
			}
		}
	}
	if a.HasSignedIdentities && !a.NeedsSigningAt.IsZero() {
		a.NeedsSigningAt = first
	}
}

func (d *decoder) deployStatus() *DeployStatus {
	var s DeployStatus
	for name := range d.Members() {
		switch string(name) {
		case "Healthy":
			s.Healthy = d.OptionalBool()
		case "Timestamp":
			s.Timestamp = d.Time()
		case "Canary":
			s.Canary = d.Bool()
		}
	}
	return &s
}

func (d *decoder) networkStatus() *NetworkStatus {
	var s NetworkStatus
	for name := range d.Members() {
		switch string(name) {
		case "InterfaceName":
			s.Interface = d.Text()
		case "Address":
			s.Address = d.Text()
		case "AddressIPv6":
			s.AddressIPv6 = d.Text()
		}
	}
	return &s
}

func (d *decoder) csiVolumes() (volumes []CSIVolume) {
	for name := range d.Members() {
		if string(name) != "CSIVolumes" {
			continue
		}
		for request := range d.Entries() {
			v := CSIVolume{Request: string(request)}
			for name := range d.Members() {
				switch string(name) {
				case "VolumeID":
					v.VolumeID = d.Text()
				case "PluginID":
					v.PluginID = d.Text()
				case "MountInfo":
					v.Source = d.stringMember("Source")
				}
			}
			volumes = append(volumes, v)
		}
	}
	slices.SortFunc(volumes, func(a, b CSIVolume) int { return strings.Compare(a.Request, b.Request) })
	return volumes
}
