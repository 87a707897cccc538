package host

import (
	"encoding/json"
	"io/fs"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"
)

var ip = netip.MustParseAddr

func TestObserveCNI(t *testing.T) {
	h := fakeHost(t)
	old, current, custom := h.Root+"/var/lib/cni/networks/nomad", h.Root+"/var/run/cni/nomad", h.Root+"/ipam/my-net"
	results := h.Root + "/var/lib/cni/results/"
	symlink(t, "../run", h.Root+"/var/run")
	write(t, h.Root+"/run/cni/nomad/172.26.64.4", "")
	write(t, h.Root+"/run/netns/"+idA, "")
	write(t, h.Root+"/run/netns/cni-"+idB, "")
	write(t, old+"/172.26.64.10", idA+"\r\neth0")
	write(t, old+"/172.26.64.9", idB+"\n")
	write(t, old+"/last_reserved_ip.0", "172.26.64.10")
	write(t, h.Root+"/var/lib/cni/networks/podman/10.88.0.2", podmanID)
	write(t, custom+"/fd00::2", idA+"\r\neth0")
	write(t, h.CNIConfigDir+"/a.conflist", `{"cniVersion":"0.4.0","name":"my-net","plugins":[{"type":"bridge","ipam":{"type":"host-local",
		"dataDir":"/ipam","ranges":[[{"subnet":"fd00::/64","rangeStart":"fd00::2"}]]}},{"type":"portmap"}]}`)
	write(t, h.CNIConfigDir+"/b.conf", `{"name":"flat","type":"macvlan","ipam":{"type":"host-local","subnet":"10.1.0.0/24"}}`)
	write(t, results+"nomad-"+idA+"-eth0", `{"containerId":"`+idA+`","netns":"/x","result":{"ips":[{"address":"172.26.64.10/20"}]}}`)
	write(t, results+"my-net-"+idB+"-eth0", `{"kind":`)
	write(t, results+"podman-"+podmanID+"-eth0", `{}`)

	before := listTree(t, h.Root)
	facts := h.Observe(t.Context(), []Hint{{AllocID: idA, NetNS: "/var/run/netns/" + idA}})
	equal(t, listTree(t, h.Root), before)

	equal(t, facts.Sources.CNI, Source{Status: OK})
	equal(t, facts.Networks, []Network{
		{Name: "nomad", Dirs: []string{old, current}},
		{Name: "my-net", Dirs: []string{custom}, Ranges: []Range{{Subnet: netip.MustParsePrefix("fd00::/64"), Start: ip("fd00::2")}}},
		{Name: "flat", Ranges: []Range{{Subnet: netip.MustParsePrefix("10.1.0.0/24")}}},
	})
	equal(t, facts.Reservations, []Reservation{
		{Network: "nomad", Dir: old, IP: ip("172.26.64.9"), Owner: idB},
		{Network: "nomad", Dir: old, IP: ip("172.26.64.10"), Owner: idA, Interface: "eth0"},
		{Network: "nomad", Dir: current, IP: ip("172.26.64.4")},
		{Network: "my-net", Dir: custom, IP: ip("fd00::2"), Owner: idA, Interface: "eth0"},
	}, cmpopts.IgnoreFields(Reservation{}, "ModTime"))
	equal(t, facts.Results, []CachedResult{
		{Path: results + "my-net-" + idB + "-eth0", Network: "my-net", Owner: idB, Interface: "eth0"},
		{Path: results + "nomad-" + idA + "-eth0", Network: "nomad", Owner: idA, Interface: "eth0", NetNS: "/x", Addresses: []netip.Addr{ip("172.26.64.10")}},
	})
	equal(t, facts.Namespaces, []Namespace{{AllocID: idA, Path: h.Root + "/var/run/netns/" + idA}})

	text, err := json.Marshal(facts)
	must(t, err)
	var decoded *Facts
	must(t, json.Unmarshal(text, &decoded))
	equal(t, decoded, facts)

	write(t, facts.Results[1].Path, `{"containerId":"other"}`)
	wantError(t, h.RemoveResult(facts.Results[1]), ErrChanged)
	for range 2 {
		must(t, h.RemoveResult(facts.Results[0]))
		must(t, h.RemoveNamespace(facts.Namespaces[0]))
	}
	facts = h.Observe(t.Context(), nil)
	equal(t, len(facts.Results)+len(facts.Namespaces), 0)
}

func TestBadNetworkConfigFailsTheSource(t *testing.T) {
	for _, content := range []string{"{", `{"name":"../podman","type":"bridge"}`} {
		h := fakeHost(t)
		write(t, h.CNIConfigDir+"/bad.conf", content)
		source := h.Observe(t.Context(), nil).Sources.CNI
		if source.Status != Failed || !strings.Contains(source.Detail, "bad.conf") || source.Help == "" {
			t.Errorf("%s: %+v", content, source)
		}
	}
}

func TestSymlinkOutOfRootIsNotFollowed(t *testing.T) {
	h, outside := fakeHost(t), t.TempDir()
	write(t, outside+"/cni/nomad/172.26.64.2", idA)
	symlink(t, outside, h.Root+"/var/run")
	equal(t, h.Observe(t.Context(), nil).Reservations, nil)
}

func TestReserveReleaseRestore(t *testing.T) {
	h, ctx := fakeHost(t), t.Context()
	r := Reservation{Dir: h.Root + "/nomad", IP: ip("172.26.64.2"), Owner: idA, Interface: "eth0"}
	wantError(t, h.Reserve(ctx, r), fs.ErrNotExist)
	must(t, h.Release(ctx, r))
	_, err := os.Stat(r.Dir)
	wantError(t, err, fs.ErrNotExist)

	mkdir(t, r.Dir)
	must(t, h.Reserve(ctx, r))
	must(t, h.Reserve(ctx, r))
	must(t, os.Chmod(r.Path(), 0o640))
	must(t, os.Chtimes(r.Path(), time.Time{}, time.Unix(1e9, 0)))
	saved, err := SaveFile(r.Path())
	must(t, err)
	equal(t, string(saved.Content), idA+"\r\neth0")

	other, empty := r, r
	other.Owner, empty.Owner = idB, ""
	wantError(t, h.Reserve(ctx, other), ErrChanged)
	wantError(t, h.Release(ctx, other), ErrChanged)
	wantError(t, h.Release(ctx, empty), ErrChanged)
	must(t, h.Release(ctx, r))
	must(t, h.Release(ctx, r))

	write(t, r.Path(), "")
	wantError(t, h.RestoreReservation(ctx, saved), ErrChanged)
	must(t, h.Release(ctx, empty))
	must(t, h.RestoreReservation(ctx, saved))
	must(t, h.RestoreReservation(ctx, saved))
	restored, err := SaveFile(r.Path())
	must(t, err)
	equal(t, restored, saved)
}
