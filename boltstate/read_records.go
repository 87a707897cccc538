package boltstate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
	"github.com/statedoctor/statedoctor/boltstate/internal/pages"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

// A tally gathers the records of a file into a State. Each worker has its own.
type tally struct {
	state State
	// buckets has the names of the top-level buckets.
	buckets []string
	version []byte
	// These note records that only a file of that kind can have.
	oldLayout, schema2, schema3 bool
}

// add is a visitor.
func (t *tally) add(top, entry *pages.Item) error {
	bucket := string(top.Key)
	switch {
	case entry == nil:
		t.buckets = append(t.buckets, bucket)
	case bucket == bucketAllocs && entry.IsBucket && !uuid.Is(entry.Key):
		t.addMisplacedAlloc(entry)
	case bucket == bucketAllocs && entry.IsBucket:
		r := readAlloc(entry)
		r.alloc.dropUnusedWildTimes()
		if a := r.alloc; a.WillRestore() && slices.ContainsFunc(a.Services, func(s Service) bool { return s.Provider == "nomad" && s.Checks > 0 }) {
			a.nomadChecks = readNomadChecks(a, entry.Record(keyAlloc).Value)
		}
		t.addMisplacedIn(AllocPath(r.alloc.ID), entry)
		t.state.Allocs = append(t.state.Allocs, r.alloc)
		t.state.BadRecords = append(t.state.BadRecords, r.bad...)
		t.oldLayout, t.schema3 = t.oldLayout || r.oldLayout, t.schema3 || r.schema3
	case bucket == bucketAllocs:
		t.report(Path{bucket, string(entry.Key)}, ProblemNotBucket, EffectIgnored, "")
	case bucket == bucketMeta && string(entry.Key) == keyVersion && !entry.IsBucket:
		t.version = slices.Clone(entry.Value)
	case Misplaced(Path{bucket, string(entry.Key)}):
		t.report(Path{bucket, string(entry.Key)}, ProblemMisplaced, misplacedEffect(bucket, entry), usedElsewhere)
	case !entry.IsBucket || bucket == bucketChecks || bucket == bucketVolumes:
		t.addRecord(Path{bucket, string(entry.Key)}, entry.Value)
	}
	return nil
}

func (t *tally) report(path Path, problem Problem, effect Effect, detail string) {
	t.state.BadRecords = append(t.state.BadRecords, BadRecord{path, problem, effect, detail})
}

// addRecord reads a record that belongs to the node.
func (t *tally) addRecord(path Path, value []byte) {
	typ, known := typeAt(path)
	// Nomad writes meta/upgraded and never reads it.
	if !known || path[0] == bucketMeta {
		return
	}
	if err := checkValue(value, typ.shape); err != nil {
		t.report(path, ProblemUndecodable, typ.effect, err.Error())
		return
	}
	s, d := &t.state, newDecoder(value, typ.shape)
	switch path[0] {
	case bucketChecks:
		result, id := d.checkResult()
		var ok bool
		if result.AllocID, result.CheckID, ok = strings.Cut(path[1], "_"); !ok {
			t.report(path, ProblemCheckKey, EffectPanic, "")
			return
		}
		result.otherID = id != "" && id != result.CheckID
		s.CheckResults = append(s.CheckResults, result)
	case bucketVolumes:
		volume, hasRequest := d.hostVolume()
		volume.ID = path[1]
		s.HostVolumes = append(s.HostVolumes, volume)
		if name := volumeName(volume.ID, value); name.Name != "" {
			s.VolumeNames = append(s.VolumeNames, name)
		}
		if !hasRequest {
			t.report(path, ProblemNilCreateReq, EffectPanic, "")
		}
	case bucketNodeMeta:
		s.HasNodeMeta = true
		for key := range d.Entries() {
			if s.NodeMetaKeys = append(s.NodeMetaKeys, string(key)); d.AtNil() {
				continue
			} else if s.nodeMeta == nil {
				s.nodeMeta = map[string]string{}
			}
			s.nodeMeta[string(key)] = d.Text()
		}
	case bucketIdentity:
		s.Identity = parseIdentity(d.stringMember("SignedIdentity"))
	case bucketNode:
		for name := range d.Members() {
			if string(name) == "HasRegistered" {
				s.HasRegistered = d.Bool()
			}
		}
	case bucketDrivers:
		s.Plugins = append(s.Plugins, d.agentPlugins(PIDDriverPlugin)...)
	case bucketDevices:
		s.Plugins = append(s.Plugins, d.agentPlugins(PIDDevicePlugin)...)
	case bucketPlugins:
		t.addRegistry(d)
	}
}

func (t *tally) addRegistry(d *decoder) {
	for name := range d.Members() {
		if string(name) != "Plugins" {
			continue
		}
		for range d.Entries() {
			for plugin := range d.Entries() {
				t.state.CSIPlugins = append(t.state.CSIPlugins, string(plugin))
				// Schema 3 stores each plugin as an empty map.
				if d.stringMember("Name") == "" {
					t.schema3 = true
				} else {
					t.schema2 = true
				}
			}
		}
	}
	slices.Sort(t.state.CSIPlugins)
	t.state.CSIPlugins = slices.Compact(t.state.CSIPlugins)
}

func (d *decoder) checkResult() (c CheckResult, id string) {
	for name := range d.Members() {
		switch string(name) {
		case "ID":
			id = d.Text()
		case "Mode":
			c.Mode = d.Text()
		case "Status":
			c.Status = d.Text()
		case "Service":
			c.Service = d.Text()
		case "Check":
			c.Check = d.Text()
		case "Task":
			c.Task = d.Text()
		case "Timestamp":
			c.Timestamp = unixSeconds(int64(d.Uint()))
		}
	}
	return c, id
}

func unixSeconds(n int64) time.Time {
	if n == 0 {
		return time.Time{}
	}
	return msgpack.Printable(time.Unix(n, 0))
}

func (d *decoder) hostVolume() (v HostVolume, hasRequest bool) {
	for name := range d.Members() {
		switch string(name) {
		case "HostPath":
			v.Path = d.Text()
		case "CreateReq":
			hasRequest = !d.AtNil()
		}
	}
	return v, hasRequest
}

// absorb takes over the tally of a worker, which sees only allocations.
func (t *tally) absorb(worker *tally) {
	t.state.Allocs = append(t.state.Allocs, worker.state.Allocs...)
	t.state.BadRecords = append(t.state.BadRecords, worker.state.BadRecords...)
	t.oldLayout, t.schema3 = t.oldLayout || worker.oldLayout, t.schema3 || worker.schema3
}

// isNomadBucket reports whether a top-level bucket shows the file to be a client's.
// Many programs have one named meta.
func isNomadBucket(name string) bool {
	_, known := nodeRecords[name]
	return known && name != bucketMeta
}

func (t *tally) hasNomadBucket() bool { return slices.ContainsFunc(t.buckets, isNomadBucket) }

// finish judges the file as a whole. Damage and Lost must be set by now.
func (t *tally) finish() (*State, error) {
	s, nomads := &t.state, t.hasNomadBucket()
	for _, name := range t.buckets {
		switch name {
		case bucketMeta, bucketAllocs, bucketDrivers, bucketDevices, bucketPlugins:
		default:
			if isNomadBucket(name) {
				t.schema3 = true
			} else {
				s.UnknownBuckets = append(s.UnknownBuckets, name)
			}
		}
	}

	number, err := strconv.ParseUint(string(t.version), 10, 16)
	switch {
	case string(t.version) == "2", string(t.version) == "3":
		s.Schema = int(number)
	case !nomads && slices.Contains(t.buckets, "logs") && slices.Contains(t.buckets, "conf"):
		return nil, ErrRaftDB
	case !nomads && len(s.UnknownBuckets) > 0:
		return nil, ErrForeign
	case err == nil && number > 3:
		return nil, fmt.Errorf("%w (schema %d)", ErrNewerSchema, number)
	case t.oldLayout && len(t.version) == 0:
		return nil, ErrOldLayout
	default:
		t.judgeVersion()
	}

	// The upgrade to schema 3 stops the agent if it cannot read the registry.
	for i, bad := range s.BadRecords {
		if s.Schema != 3 && bad.Path[0] == bucketPlugins {
			s.BadRecords[i].Effect = EffectExit
		}
	}
	slices.SortFunc(s.Allocs, func(a, b *Alloc) int { return strings.Compare(a.ID, b.ID) })
	slices.SortFunc(s.BadRecords, func(a, b BadRecord) int {
		return cmp.Or(slices.Compare(a.Path, b.Path), cmp.Compare(a.Problem, b.Problem))
	})
	return s, nil
}

// judgeVersion reports a file that has no usable schema version.
func (t *tally) judgeVersion() {
	s, path := &t.state, Path{bucketMeta, keyVersion}
	switch {
	case t.schema2 && !t.schema3:
		s.InferredSchema = 2
	case t.schema3 && !t.schema2:
		s.InferredSchema = 3
	}
	switch {
	case len(t.version) > 0:
		t.report(path, ProblemBadVersion, EffectExit, "")
	case covered(s.Lost, path):
		// This is part of the damage, and Rebuild writes a version.
	case len(s.Allocs) == 0:
		t.report(path, ProblemNoVersion, EffectIgnored, "")
	default:
		t.report(path, ProblemNoVersion, EffectWipe, "")
	}
}
