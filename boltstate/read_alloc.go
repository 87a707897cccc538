package boltstate

import (
	"bytes"
	"slices"
	"strings"
)

// An allocReader turns one allocation's bucket into an Alloc and its faults.
type allocReader struct {
	alloc *Alloc
	bad   []BadRecord
	// oldLayout and schema3 note records that only such a file can have.
	oldLayout, schema3 bool
}

func readAlloc(bucket *item) allocReader {
	r := allocReader{alloc: &Alloc{ID: string(bucket.key), Origin: OriginIntact, Reachable: true}}
	serverStates := r.readAllocRecord(bucket.record(keyAlloc))
	a := r.alloc
	for i := range bucket.children {
		child := &bucket.children[i]
		name, isTask := bytes.CutPrefix(child.key, []byte(taskPrefix))
		switch {
		case !child.isBucket:
			r.readSideRecord(child)
		case child.record("simple-all") != nil:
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
	if d.err != nil {
		r.report(ProblemUndecodable, effect, d.err.Error(), below...)
	}
	return d.err == nil
}

// readAllocRecord returns the server's task states as the record has them.
func (r *allocReader) readAllocRecord(record *item) []Task {
	if record == nil {
		r.report(ProblemMissing, EffectSkip, "", keyAlloc)
		return nil
	}
	a, blank := r.alloc, *r.alloc
	d := newDecoder(record.value, allocRecords[keyAlloc].shape)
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
	case stored.id != a.ID:
		r.report(ProblemWrongID, EffectSkip, "", keyAlloc)
	case own < 0:
		r.report(ProblemNoGroup, EffectSkip, "", keyAlloc)
	default:
		a.Usable = true
		stored.groups[own].applyTo(a)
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
func (r *allocReader) readSideRecord(record *item) {
	key := string(record.key)
	typ, known := allocRecords[key]
	if !known || key == keyAlloc {
		r.oldLayout = r.oldLayout || key == "immutable" || key == "mutable"
		return
	}
	r.schema3 = r.schema3 || key != keyDeploy && key != keyNetwork

	a, before := r.alloc, *r.alloc
	d := newDecoder(record.value, typ.shape)
	// Each of these records wraps its value in a struct of one field.
	for range d.members() {
		if d.want == unknownShape || d.atNil() {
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
			a.HasSignedIdentities = d.count() > 0
		}
	}
	if !r.decoded(d, typ.effect, key) {
		*a = before
	}
}

func (r *allocReader) readTask(t *Task, bucket *item) {
	name := string(bucket.key)
	if record := bucket.record(keyTaskState); record != nil {
		var state Task
		d := newDecoder(record.value, taskRecords[keyTaskState].shape)
		d.taskState(&state)
		if t.HasTaskState = r.decoded(d, EffectSkip, name, keyTaskState); t.HasTaskState {
			t.takeState(&state)
		}
	}
	record := bucket.record(keyLocalState)
	if record == nil {
		return
	}
	d := newDecoder(record.value, taskRecords[keyLocalState].shape)
	local := d.localState()
	if t.HasLocalState = r.decoded(d, EffectSkip, name, keyLocalState); !t.HasLocalState {
		return
	}
	t.RunComplete, t.DirBuilt, t.Logmon, t.Handle = local.runComplete, local.dirBuilt, local.logmon, local.handle
	if t.Handle == nil || r.alloc.Usable && !builtinDriver(t.Driver) {
		return
	}
	err := t.Handle.readDriverState(local.driverState)
	if err != nil && r.alloc.Usable {
		r.report(ProblemDriverState, EffectIgnored, err.Error(), name, keyLocalState)
	}
	if t.Driver == "" && t.Handle.ContainerID != "" {
		t.Driver = "docker"
	}
}

func (d *decoder) deployStatus() *DeployStatus {
	var s DeployStatus
	for name := range d.members() {
		switch string(name) {
		case "Healthy":
			s.Healthy = d.optionalBool()
		case "Timestamp":
			s.Timestamp = d.time()
		case "Canary":
			s.Canary = d.bool()
		}
	}
	return &s
}

func (d *decoder) networkStatus() *NetworkStatus {
	var s NetworkStatus
	for name := range d.members() {
		switch string(name) {
		case "InterfaceName":
			s.Interface = d.string()
		case "Address":
			s.Address = d.string()
		case "AddressIPv6":
			s.AddressIPv6 = d.string()
		}
	}
	return &s
}

func (d *decoder) csiVolumes() (volumes []CSIVolume) {
	for name := range d.members() {
		if string(name) != "CSIVolumes" {
			continue
		}
		for request := range d.entries() {
			v := CSIVolume{Request: string(request)}
			for name := range d.members() {
				switch string(name) {
				case "VolumeID":
					v.VolumeID = d.string()
				case "PluginID":
					v.PluginID = d.string()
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
