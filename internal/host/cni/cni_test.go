package cni

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

var ip = netip.MustParseAddr

func TestObserveCNI(t *testing.T) {
	h := FakeHost(t)
	old, current, custom := h.Root+"/var/lib/cni/networks/nomad", h.Root+"/var/run/cni/nomad", h.Root+"/ipam/my-net"
	results := h.Root + "/var/lib/cni/results/"
	Symlink(t, "../run", h.Root+"/var/run")
	Write(t, h.Root+"/run/cni/nomad/172.26.64.4", "")
	Write(t, old+"/172.26.64.10", IDA+"\r\neth0")
	Write(t, old+"/172.26.64.9", IDB+"\n")
	Write(t, old+"/last_reserved_ip.0", "172.26.64.10")
	Write(t, h.Root+"/var/lib/cni/networks/podman/10.88.0.2", PodmanID)
	Write(t, custom+"/fd00::2", IDA+"\r\neth0")
	Write(t, h.CNIConfigDir+"/a.conflist", `{"cniVersion":"0.4.0","name":"my-net","plugins":[{"type":"bridge","ipam":{"type":"host-local",
		"dataDir":"/ipam","ranges":[[{"subnet":"fd00::/64","rangeStart":"fd00::2"}]]}},{"type":"portmap"}]}`)
	Write(t, h.CNIConfigDir+"/b.conf", `{"name":"flat","type":"macvlan","ipam":{"type":"host-local","subnet":"10.1.0.0/24"}}`)
	Write(t, results+"nomad-"+IDA+"-eth0", `{"kind":"cniCacheV1","containerId":"`+IDA+`","netns":"/x","result":{"cniVersion":"1.0.0","ips":[{"address":"172.26.64.10/20"}]}}`)
	Write(t, results+"my-net-"+IDB+"-eth0", `{"kind":`)
	Write(t, results+"podman-"+PodmanID+"-eth0", `{}`)

	before := ListTree(t, h.Root)
	facts := observe(t, h)
	Equal(t, ListTree(t, h.Root), before)

	Equal(t, facts.Sources.CNI, node.Reading{Status: node.ReadOK})
	Equal(t, facts.Networks, []node.CNINetwork{
		{Name: "nomad", Dirs: []string{old, current}},
		{Name: "my-net", Dirs: []string{custom}, Ranges: []node.Range{{Subnet: netip.MustParsePrefix("fd00::/64"), Start: ip("fd00::2")}},
			Definition: &node.CNIDefinition{File: h.CNIConfigDir + "/a.conflist", Plugins: []string{"bridge", "portmap"}, ReservationDir: custom}},
		{Name: "flat", Ranges: []node.Range{{Subnet: netip.MustParsePrefix("10.1.0.0/24")}},
			Definition: &node.CNIDefinition{File: h.CNIConfigDir + "/b.conf", Plugins: []string{"macvlan"}, ReservationDir: h.Root + "/var/lib/cni/networks/flat", NoCheck: true}},
	})
	Equal(t, facts.Reservations, []node.Reservation{
		{Network: "nomad", Dir: old, IP: ip("172.26.64.9"), Owner: IDB},
		{Network: "nomad", Dir: old, IP: ip("172.26.64.10"), Owner: IDA, Interface: "eth0"},
		{Network: "nomad", Dir: current, IP: ip("172.26.64.4")},
		{Network: "my-net", Dir: custom, IP: ip("fd00::2"), Owner: IDA, Interface: "eth0"},
	}, cmpopts.IgnoreFields(node.Reservation{}, "ModTime"))
	Equal(t, facts.Results, []node.CachedResult{
		{Path: results + "my-net-" + IDB + "-eth0", Network: "my-net", Owner: IDB, Interface: "eth0", Garbled: true},
		{Path: results + "nomad-" + IDA + "-eth0", Network: "nomad", Owner: IDA, Interface: "eth0", NetNS: "/x", Addresses: []netip.Addr{ip("172.26.64.10")}},
	})

	text, err := json.Marshal(facts)
	Must(t, err)
	var decoded *node.Host
	Must(t, json.Unmarshal(text, &decoded))
	Equal(t, decoded, facts)

	Write(t, facts.Results[1].Path, `{"containerId":"other"}`)
	WantError(t, files.RemoveResults(facts.Results[1:2])[0], fsutil.ErrChanged)
	for range 2 {
		Must(t, files.RemoveResults(facts.Results[0:1])[0])
	}
	facts = observe(t, h)
	Equal(t, len(facts.Results), 0)
}

func TestOneOddFileLeavesTheOthersReadable(t *testing.T) {
	h := FakeHost(t)
	reserved, results := h.Root+"/run/cni/nomad/", h.Root+"/var/lib/cni/results/nomad-"
	Write(t, h.Root+"/file", "")
	for name, content := range map[string]string{
		"a.conf": "{", "b.conf": `{"name":"../podman","type":"bridge"}`, "good.conf": `{"name":"good","type":"bridge"}`,
		"c.conf": `{"name":"c","type":"bridge","ipam":{"type":"host-local","subnet":"usePodCidr"}}`,
		"d.conf": `{"name":"d","type":"bridge","ipam":{"type":"host-local","dataDir":"/file"}}`,
	} {
		Write(t, h.CNIConfigDir+"/"+name, content)
	}
	Write(t, reserved+"172.26.64.2", IDA)
	Write(t, reserved+"172.26.64.3/inside", "")
	Write(t, results+IDA+"-eth0", "{}")
	Write(t, results+IDB+"-eth0/inside", "")

	s, err := Read(h)
	Must(t, err)
	Equal(t, []int{len(s.Networks), len(s.UnreadNetworks), len(s.Reservations), len(s.Results)}, []int{2, 4, 2, 2})
	Equal(t, []string{s.Reservations[0].Owner, s.Reservations[1].Owner, s.Results[1].Owner}, []string{IDA, node.UnknownOwner, IDB})
	Equal(t, []bool{s.Results[0].Unreadable != "", s.Results[1].Unreadable != "", s.Reservations[1].Unreadable != ""}, []bool{false, true, true})

	unlock, err := LockAddresses(t.Context(), h)
	Must(t, err)
	unlock()
	missing, err := MissingPlugins(h.CNIConfigDir, []string{h.Root})
	Must(t, err)
	Equal(t, missing["good"], []string{"bridge"})
}

func TestSymlinkOutOfRootIsNotFollowed(t *testing.T) {
	h, outside := FakeHost(t), t.TempDir()
	Write(t, outside+"/cni/nomad/172.26.64.2", IDA)
	Symlink(t, outside, h.Root+"/var/run")
	Equal(t, observe(t, h).Reservations, nil)
}

func TestReserveReleaseRestore(t *testing.T) {
	h, ctx := FakeHost(t), t.Context()
	r := node.Reservation{Dir: h.Root + "/nomad", IP: ip("172.26.64.2"), Owner: IDA, Interface: "eth0"}
	WantError(t, files.Reserve(ctx, r), fs.ErrNotExist)
	Must(t, files.ReleaseAll(ctx, []node.Reservation{r})[0])
	_, err := os.Stat(r.Dir)
	WantError(t, err, fs.ErrNotExist)

	Mkdir(t, r.Dir)
	Must(t, files.Reserve(ctx, r))
	Must(t, files.Reserve(ctx, r))
	Must(t, os.Chmod(r.Path(), 0o640))
	Must(t, os.Chtimes(r.Path(), time.Time{}, time.Unix(1e9, 0)))
	saved, err := fsutil.ReadSmall(r.Path())
	Must(t, err)
	Equal(t, string(saved.Content), IDA+"\r\neth0")

	other, empty := r, r
	other.Owner, empty.Owner = IDB, ""
	WantError(t, files.Reserve(ctx, other), fsutil.ErrChanged)
	WantError(t, files.ReleaseAll(ctx, []node.Reservation{other})[0], fsutil.ErrChanged)
	WantError(t, files.ReleaseAll(ctx, []node.Reservation{empty})[0], fsutil.ErrChanged)
	Must(t, files.ReleaseAll(ctx, []node.Reservation{r})[0])
	Must(t, files.ReleaseAll(ctx, []node.Reservation{r})[0])

	Write(t, r.Path(), "")
	WantError(t, files.RestoreReservation(ctx, saved), fsutil.ErrChanged)
	Must(t, files.ReleaseAll(ctx, []node.Reservation{empty})[0])
	Must(t, files.RestoreReservation(ctx, saved))
	Must(t, files.RestoreReservation(ctx, saved))
	restored, err := fsutil.ReadSmall(r.Path())
	Must(t, err)
	Equal(t, restored, saved)
}

var files Files

func observe(_ *testing.T, h *machine.Host) *node.Host {
	s, err := Read(h)
	return &node.Host{Networks: s.Networks, Reservations: s.Reservations, Results: s.Results, Sources: node.HostReadings{CNI: machine.ReadingOf(err)}}
}

func TestOneThatChangedHoldsUpNoOther(t *testing.T) {
	h := FakeHost(t)
	for _, dir := range []string{"/var/lib/cni/networks/nomad", "/run/cni/nomad"} {
		Write(t, h.Root+dir+"/172.26.64.2", IDA)
		Write(t, h.Root+dir+"/172.26.64.3", IDB)
	}
	for _, id := range []string{IDA, IDB} {
		Write(t, h.Root+"/var/lib/cni/results/nomad-"+id+"-eth0", "{}")
	}
	facts := observe(t, h)
	Write(t, facts.Reservations[2].Path(), PodmanID)
	Write(t, facts.Results[0].Path, `{"containerId":"other"}`)
	Equal(t, files.ReleaseAll(t.Context(), facts.Reservations), []error{nil, nil, fsutil.ErrChanged, nil}, cmpopts.EquateErrors())
	Equal(t, files.RemoveResults(facts.Results), []error{fsutil.ErrChanged, nil}, cmpopts.EquateErrors())

	left := observe(t, h).Reservations
	Equal(t, len(left), 1)
	Equal(t, left[0].Owner, PodmanID)
	names, err := machine.ReadNames(h.Root + "/var/lib/cni/results")
	Must(t, err)
	Equal(t, names, []string{"nomad-" + IDA + "-eth0"})
}

func BenchmarkRemove1000ReservationsAndResults(b *testing.B) {
	h := FakeHost(b)
	for b.Loop() {
		b.StopTimer()
		for i := range 1000 {
			id := fmt.Sprintf("%08x%s", i, IDA[8:])
			Write(b, fmt.Sprintf("%s/run/cni/nomad/172.26.%d.%d", h.Root, 64+i/250, 2+i%250), id)
			Write(b, h.Root+"/var/lib/cni/results/nomad-"+id+"-eth0", "{}")
		}
		s, err := Read(h)
		Must(b, err)
		Equal(b, len(s.Reservations)+len(s.Results), 2000)
		b.StartTimer()
		Must(b, errors.Join(append(files.ReleaseAll(b.Context(), s.Reservations), files.RemoveResults(s.Results)...)...))
	}
}
