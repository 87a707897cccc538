package boltstate

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
	"github.com/statedoctor/statedoctor/boltstate/internal/pages"
)

// maxComparedBytes is the size above which an alloc record is not kept for comparing.
const maxComparedBytes = 1 << 20

// AllocRecords holds alloc records, secrets included, so that they can be compared
// with the servers' copies once the file is closed. The zero value holds none.
type AllocRecords struct{ byID map[string][]byte }

// AllocRecords reads the alloc records of these allocations. It leaves out any over 1 MiB.
func (f *File) AllocRecords(ids []string) (AllocRecords, error) {
	records := AllocRecords{map[string][]byte{}}
	if len(ids) == 0 {
		return records, nil
	}
	ids = slices.Sorted(slices.Values(ids))
	_, err := f.scan(pages.Position{Top: []byte(bucketAllocs), Entry: []byte(ids[0])}, func(top, entry *pages.Item) error {
		if entry == nil || string(top.Key) != bucketAllocs || string(entry.Key) > ids[len(ids)-1] {
			return errFound
		}
		_, wanted := slices.BinarySearch(ids, string(entry.Key))
		if record := entry.Record(keyAlloc); wanted && record != nil && len(record.Value) <= maxComparedBytes {
			records.byID[string(entry.Key)] = slices.Clone(record.Value)
		}
		return nil
	})
	if errors.Is(err, errFound) {
		err = nil
	}
	return records, f.wrap(err)
}

// Differences names the fields in which a stored allocation is not what the servers
// sent, among those that the agent acts on. serverCopy is the allocation as the HTTP
// API or RPC gives it. The names come from this package, never from the record.
//
// It finds none if the record is not held, or is older than the copy: the agent
// then fetches the copy by itself.
func (r AllocRecords) Differences(allocID string, serverCopy []byte) []string {
	record := r.byID[allocID]
	if record == nil {
		return nil
	}
	if bytes.HasPrefix(serverCopy, []byte("{")) {
		parsed, err := objectFromJSON(serverCopy, "Allocation")
		if err != nil {
			return nil
		}
		serverCopy = msgpack.Encode(parsed)
	}
	var c comparison
	c.allocation(fieldsOf(msgpack.Lookup(record, "Alloc")), fieldsOf(serverCopy))
	slices.Sort(c.differences)
	return slices.Compact(c.differences)
}

// fields are the members of a struct or a map, still encoded.
type fields map[string][]byte

func fieldsOf(value []byte) fields {
	members := msgpack.MembersOf(value)
	f := make(fields, len(members))
	for _, m := range members {
		f[msgpack.StringOf(m.Key)] = m.Value
	}
	return f
}

func (f fields) number(name string) float64 {
	n, _ := msgpack.NumberOf(f[name])
	return n
}

// The fields that are compared. The others change on the servers with no new
// AllocModifyIndex, are written by the client, or mean nothing to it.
var (
	comparedOfAlloc = []string{"Namespace", "Name", "NodeID", "JobID", "TaskGroup", "DesiredStatus", "AllocatedResources"}
	comparedOfJob   = []string{"ID", "ParentID", "Name", "Namespace", "Region", "Type", "Meta"}
	// notCompared are left out anywhere in a group. All but the last are the
	// scheduler's, and the agent fits a template's Wait to its own config.
	notCompared = []string{"Count", "Constraints", "Affinities", "Spreads", "Scaling", "ScalingPolicies", "Wait"}
	// knownToEveryRelease are numbers that a task needs, and that no agent can have dropped.
	knownToEveryRelease = []string{"MemoryMB", "CpuShares", "MaxFiles", "MaxFileSizeMB", "Value", "To"}
)

// A comparison looks for what damage does: it changes a name or a value in place. A healthy record is often not quite
// the servers' copy, so these are no differences:
//   - a field that one side lacks or has empty, since each release drops the fields that it does not know, and fills in
//     defaults of its own. A name that is one byte off, or that runs on into its value, still counts;
//   - a stored zero, which an agent writes after an upgrade for each field that the release before it dropped;
//   - a text with a variable, since the agent stores some with their variables filled in;
//   - an earlier version of the job, since an agent that reconnects takes the servers' index without their job.
type comparison struct {
	differences []string
	// secretsTakeMemory says that the agent has lowered some task's MemoryMB by its SecretsMB.
	secretsTakeMemory bool
}

func (c *comparison) found(path string) {
	c.differences = append(c.differences, strings.TrimPrefix(path, "."))
}

func (c *comparison) allocation(stored, server fields) {
	switch ours, theirs := stored.number("AllocModifyIndex"), server.number("AllocModifyIndex"); {
	case ours < theirs, theirs == 0:
		return
	case ours > theirs:
		// The agent would ignore every update, a stop included.
		c.found("AllocModifyIndex")
	}
	storedJob, serverJob := fieldsOf(stored["Job"]), fieldsOf(server["Job"])
	// An agent that reconnects takes the servers' index without their job.
	if len(serverJob) == 0 || storedJob.number("JobModifyIndex") != serverJob.number("JobModifyIndex") &&
		storedJob.number("SubmitTime") != serverJob.number("SubmitTime") {
		return
	}
	name := msgpack.StringOf(server["TaskGroup"])
	storedGroup, serverGroup := fieldsOf(named(storedJob["TaskGroups"], name)), fieldsOf(named(serverJob["TaskGroups"], name))
	for _, task := range msgpack.ElementsOf(serverGroup["Tasks"]) {
		size, _ := msgpack.NumberOf(msgpack.Lookup(task, "Resources", "SecretsMB"))
		c.secretsTakeMemory = c.secretsTakeMemory || size != 0
	}
	c.some("", stored, server, shapes()["Allocation"], comparedOfAlloc)
	c.some("Job", storedJob, serverJob, shapes()["Job"], comparedOfJob)
	c.all("Group", storedGroup, serverGroup, shapes()["TaskGroup"])
	c.identities(stored, server)
}

// identities allows for tokens that were signed again while the node was disconnected.
func (c *comparison) identities(stored, server fields) {
	const name = "SignedIdentities"
	differs, ours, theirs := misspelt(name, stored, server), fieldsOf(stored[name]), fieldsOf(server[name])
	for task, token := range theirs {
		differs = differs || misspelt(task, ours, theirs) || oneByteApart(string(ours[task]), string(token))
	}
	if differs {
		c.found(name)
	}
}

func (c *comparison) some(path string, stored, server fields, of *msgpack.Shape, names []string) {
	for _, name := range names {
		c.field(path, stored, server, of.FieldNamed([]byte(name)))
	}
}

func (c *comparison) all(path string, stored, server fields, of *msgpack.Shape) {
	for i := range of.Fields {
		c.field(path, stored, server, &of.Fields[i])
	}
}

func (c *comparison) field(path string, stored, server fields, f *msgpack.Field) {
	name := string(f.Name)
	ours, theirs := stored[name], server[name]
	switch {
	case bytes.Equal(ours, theirs), slices.Contains(notCompared, name), name == "MemoryMB" && c.secretsTakeMemory:
	case name == "ChangeSignal" && bytes.EqualFold(ours, theirs):
	case misspelt(name, stored, server):
		c.found(path + "." + name)
	case isZero(ours) && !slices.Contains(knownToEveryRelease, name):
		// An older agent dropped the field, and the one after it wrote the field's zero.
	case (name == "Ports" || name == "Identities") && len(msgpack.ElementsOf(ours)) != len(msgpack.ElementsOf(theirs)):
		// The HTTP API adds the tasks' own ports, and newer releases move the default identity out.
	default:
		c.value(path+"."+name, ours, theirs, f.Shape)
	}
}

// misspelt reports whether the record lacks a member that the servers have a value
// for, and has one of nearly that name which they do not.
func misspelt(name string, stored, server fields) bool {
	if stored[name] != nil || msgpack.IsEmpty(server[name]) || isZero(server[name]) {
		return false
	}
	for other := range stored {
		if server[other] == nil && (oneByteApart(other, name) || runsIntoValue(other, name)) {
			return true
		}
	}
	return false
}

// runsIntoValue reports whether a key is the name followed by encoded bytes, as when its length has grown.
func runsIntoValue(key, name string) bool {
	rest, found := strings.CutPrefix(key, name)
	return found && rest != "" && (rest[0] < ' ' || rest[0] > '~')
}

// isZero reports whether a value is 0 or false.
func isZero(value []byte) bool {
	n, isNumber := msgpack.NumberOf(value)
	return isNumber && n == 0
}

func oneByteApart(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	apart := 0
	for i := range len(a) {
		if a[i] != b[i] {
			apart++
		}
	}
	return apart == 1
}

func (c *comparison) value(path string, ours, theirs []byte, of *msgpack.Shape) {
	if bytes.Equal(ours, theirs) || msgpack.IsEmpty(ours) || msgpack.IsEmpty(theirs) {
		return
	}
	elem := msgpack.AnyShape
	if of.Elem != nil {
		elem = of.Elem
	}
	a, oursIsNumber := msgpack.NumberOf(ours)
	b, theirsIsNumber := msgpack.NumberOf(theirs)
	switch kind := msgpack.KindOf(theirs); {
	case oursIsNumber && theirsIsNumber:
		if numbersDiffer(a, b) {
			c.found(path)
		}
	case kind != msgpack.KindOf(ours):
		c.found(path)
	case kind == msgpack.TokenString:
		if textsDiffer(msgpack.StringOf(ours), msgpack.StringOf(theirs)) {
			c.found(path)
		}
	case kind == msgpack.TokenList:
		c.list(path, msgpack.ElementsOf(ours), msgpack.ElementsOf(theirs), elem)
	case kind == msgpack.TokenMap && of.Kind == msgpack.ShapeStruct:
		c.all(path, fieldsOf(ours), fieldsOf(theirs), of)
	case kind == msgpack.TokenMap:
		c.entries(path, fieldsOf(ours), fieldsOf(theirs), elem)
	}
}

// numbersDiffer treats a zero as a default that has yet to be filled in. But a zero against a power of two may be one flipped bit.
func numbersDiffer(a, b float64) bool {
	if a != 0 && b != 0 {
		return a != b
	}
	fraction, _ := math.Frexp(a + b)
	return fraction == 0.5
}

// textsDiffer allows for the agent, which stores some texts with their variables filled in.
func textsDiffer(ours, theirs string) bool {
	if strings.Contains(theirs, "${") {
		return oneByteApart(ours, theirs)
	}
	return ours != theirs
}

func (c *comparison) list(path string, ours, theirs [][]byte, elem *msgpack.Shape) {
	if len(ours) != len(theirs) {
		c.found(path)
		return
	}
	for i := range ours {
		c.value(fmt.Sprintf("%s[%d]", path, i), ours[i], theirs[i], elem)
	}
}

// entries compares maps. Their keys are the job's own text, so they stay out of the path.
func (c *comparison) entries(path string, ours, theirs fields, elem *msgpack.Shape) {
	for key, value := range theirs {
		if ours[key] == nil && !msgpack.IsEmpty(value) {
			c.found(path)
		}
		c.value(path, ours[key], value, elem)
	}
}
