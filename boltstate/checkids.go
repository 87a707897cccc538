package boltstate

import (
	"crypto/md5"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// nomadChecks is what the IDs of an allocation's Nomad checks are made from. It is the job's own text, and may be secret.
type nomadChecks struct {
	// list has one entry for checks that are alike, as they share an ID.
	list []nomadCheck
	// jobName and meta are for the variables of those. meta is the job's, and then the group's.
	jobName string
	meta    map[string]string
}

// A nomadCheck has the fields of a check that go into its ID, before interpolation, and its check_restart block.
type nomadCheck struct {
	task, name, kind, port, onUpdate, addressMode string
	protocol, path, method                        string
	interval, timeout                             time.Duration
	skipVerify                                    bool

	restartLimit int
	restartGrace time.Duration
}

// An IDForm is one of the ways in which Nomad's releases before 2.0.5 make a check's ID.
type IDForm int

// The forms, oldest first.
const (
	// AnyForm stands for a release that is not known.
	AnyForm IDForm = iota
	// FormLiteral hashes the check as the job has it.
	FormLiteral
	// FormInterpolated fills in its variables first.
	FormInterpolated
	// FormWithTLS also hashes tls_skip_verify.
	FormWithTLS
)

var idForms = []IDForm{FormLiteral, FormInterpolated, FormWithTLS}

func (c nomadCheck) id(a *Alloc, form IDForm, fill func(string) string) string {
	if form == FormLiteral {
		fill = func(text string) string { return text }
	}
	hashed := []byte(a.ID + a.Group + c.task + fill(c.name) + fill(c.kind) + fill(c.port) + c.onUpdate + c.addressMode)
	hashed = binary.LittleEndian.AppendUint64(hashed, uint64(c.interval))
	hashed = binary.LittleEndian.AppendUint64(hashed, uint64(c.timeout))
	hashed = append(hashed, fill(c.protocol)+fill(c.path)+fill(c.method)...)
	if form == FormWithTLS {
		hashed = strconv.AppendBool(hashed, c.skipVerify)
	}
	sum := md5.Sum(hashed)
	return hex.EncodeToString(sum[:])
}

var variable = regexp.MustCompile(`\$\{[\w.-]+\}`)

// A Variable is the value that the agent will give to one of a job's variables.
type Variable struct {
	Value string
	// Guess says that the agent may well use another value.
	Guess bool
}

// An interpolation fills in a check's variables as the agent does for a whole group, which has no task's environment.
type interpolation struct {
	alloc *Alloc
	node  map[string]Variable
	// used says that a text had a variable, and guessed that the value of one is not certain.
	used, guessed bool
}

func (in *interpolation) fill(text string) string {
	if !strings.Contains(text, "${") {
		return text
	}
	return variable.ReplaceAllStringFunc(text, func(whole string) string {
		in.used = true
		if value, found := in.ofAlloc(whole[2 : len(whole)-1]); found {
			return variable.ReplaceAllStringFunc(value, in.ofNode)
		}
		return in.ofNode(whole)
	})
}

// ofNode leaves a variable that it does not know as it is, like the agent.
func (in *interpolation) ofNode(whole string) string {
	v, found := in.node[whole[2:len(whole)-1]]
	if in.guessed = in.guessed || !found || v.Guess; !found {
		return whole
	}
	return v.Value
}

func (in *interpolation) ofAlloc(name string) (value string, found bool) {
	a := in.alloc
	if key, isMeta := strings.CutPrefix(name, "NOMAD_META_"); isMeta {
		value, found = a.nomadChecks.meta[key]
		return value, found
	}
	values := map[string]string{
		"NOMAD_ALLOC_ID": a.ID, "NOMAD_SHORT_ALLOC_ID": a.ID[:min(8, len(a.ID))], "NOMAD_ALLOC_NAME": a.Name,
		"NOMAD_ALLOC_INDEX": strings.TrimSuffix(a.Name[strings.LastIndex(a.Name, "[")+1:], "]"),
		"NOMAD_JOB_ID":      a.JobID, "NOMAD_JOB_NAME": a.nomadChecks.jobName, "NOMAD_GROUP_NAME": a.Group, "NOMAD_NAMESPACE": a.Namespace,
	}
	for _, p := range a.Ports {
		label, outer := variableName(p.Label), strconv.Itoa(p.Value)
		inner := outer
		if p.To > 0 {
			inner = strconv.Itoa(p.To)
		}
		values["NOMAD_PORT_"+label], values["NOMAD_ALLOC_PORT_"+p.Label], values["NOMAD_HOST_PORT_"+label] = inner, inner, outer
		values["NOMAD_IP_"+label], values["NOMAD_HOST_IP_"+p.Label] = p.HostIP, p.HostIP
		address := net.JoinHostPort(p.HostIP, outer)
		values["NOMAD_ADDR_"+label], values["NOMAD_HOST_ADDR_"+p.Label] = address, address
	}
	value, found = values[name]
	return value, found
}

var notInVariableName = regexp.MustCompile(`[^\w.]`)

func variableName(key string) string { return notInVariableName.ReplaceAllString(key, "_") }

// readNomadChecks makes a second pass over a usable alloc record, which few allocations need.
func readNomadChecks(a *Alloc, record []byte) *nomadChecks {
	checks := &nomadChecks{meta: map[string]string{}}
	var groupMeta map[string]string
	d := newDecoder(record, allocRecords[keyAlloc].shape)
	d.within("Alloc", func() {
		d.within("Job", func() {
			for name := range d.Members() {
				switch string(name) {
				case "Name":
					checks.jobName = d.Text()
				case "Meta":
					checks.meta = d.metaVariables()
				case "TaskGroups":
					for range d.Elements() {
						if group, list, meta := d.checksOfGroup(); group == a.Group {
							checks.list, groupMeta = list, meta
						}
					}
				}
			}
		})
	})
	maps.Copy(checks.meta, groupMeta)
	return checks
}

// metaVariables reads a meta block. Each key gives a variable as it is, and one in upper case.
func (d *decoder) metaVariables() map[string]string {
	meta := map[string]string{}
	for key := range d.Entries() {
		name, value := variableName(string(key)), d.Text()
		meta[name], meta[strings.ToUpper(name)] = value, value
	}
	return meta
}

func (d *decoder) checksOfGroup() (group string, checks []nomadCheck, meta map[string]string) {
	services := func() {
		for range d.Elements() {
			for _, c := range d.checksOfService() {
				if !slices.Contains(checks, c) {
					checks = append(checks, c)
				}
			}
		}
	}
	for name := range d.Members() {
		switch string(name) {
		case "Name":
			group = d.Text()
		case "Meta":
			meta = d.metaVariables()
		case "Services":
			services()
		case "Tasks":
			for range d.Elements() {
				d.within("Services", services)
			}
		}
	}
	return group, checks, meta
}

func (d *decoder) checksOfService() (checks []nomadCheck) {
	provider := ""
	for name := range d.Members() {
		switch string(name) {
		case "Provider":
			provider = d.Text()
		case "Checks":
			for range d.Elements() {
				checks = append(checks, d.nomadCheck())
			}
		}
	}
	if provider != "nomad" {
		return nil
	}
	return checks
}

func (d *decoder) nomadCheck() (c nomadCheck) {
	texts := map[string]*string{
		"TaskName": &c.task, "Name": &c.name, "Type": &c.kind, "PortLabel": &c.port, "OnUpdate": &c.onUpdate,
		"AddressMode": &c.addressMode, "Protocol": &c.protocol, "Path": &c.path, "Method": &c.method,
	}
	for name := range d.Members() {
		switch string(name) {
		case "Interval":
			c.interval = d.Duration()
		case "Timeout":
			c.timeout = d.Duration()
		case "TLSSkipVerify":
			c.skipVerify = d.Bool()
		case "CheckRestart":
			for name := range d.Members() {
				switch string(name) {
				case "Limit":
					c.restartLimit = d.Int()
				case "Grace":
					c.restartGrace = d.Duration()
				}
			}
		default:
			if field := texts[string(name)]; field != nil {
				*field = d.Text()
			}
		}
	}
	return c
}
