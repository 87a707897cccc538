package namespaces

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/statedoctor/statedoctor/internal/node"
)

// openNamespace opens path and returns its identity, which is empty for a plain file.
func openNamespace(path string) (fd int, identity string, err error) {
	flags := unix.O_RDONLY | unix.O_CLOEXEC | unix.O_NONBLOCK
	// The kernel shows a process's namespace as a link. Any other link may lead anywhere.
	if !strings.HasPrefix(path, "/proc/") {
		flags |= unix.O_NOFOLLOW
	}
	fd, err = unix.Open(path, flags, 0)
	if err != nil {
		return 0, "", &fs.PathError{Op: "open", Path: path, Err: err}
	}
	var filesystem unix.Statfs_t
	var stat unix.Stat_t
	if err = unix.Fstatfs(fd, &filesystem); err == nil {
		err = unix.Fstat(fd, &stat)
	}
	if err != nil {
		unix.Close(fd)
		return 0, "", &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	// Namespaces lived in procfs before Linux 3.19.
	if filesystem.Type == unix.NSFS_MAGIC || filesystem.Type == unix.PROC_SUPER_MAGIC {
		identity = fmt.Sprintf("net:[%d]", stat.Ino)
	}
	return fd, identity, nil
}

func namespaceIdentity(path string) (string, error) {
	fd, identity, err := openNamespace(path)
	if err == nil {
		unix.Close(fd)
	}
	return identity, err
}

// fallbackTunnels appear in every namespace once their modules are loaded.
var fallbackTunnels = []string{"tunl0", "sit0", "ip6tnl0", "gre0", "gretap0", "erspan0", "ip6gre0", "ip_vti0", "ip6_vti0"}

// enter fills in what the namespace at ns.Path holds.
func enter(ns *node.Namespace) error {
	fd, identity, err := openNamespace(ns.Path)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if ns.ID, ns.Mounted = identity, identity != ""; !ns.Mounted {
		return nil
	}
	if err = readInside(fd, ns); err != nil {
		if unix.Geteuid() != 0 {
			err = fs.ErrPermission // the library keeps only the text of the cause
		}
		return fmt.Errorf("enter %s: %w", ns.Path, err)
	}
	return nil
}

// readInside fills in the interfaces and the routing of an open namespace.
func readInside(fd int, ns *node.Namespace) error {
	handle, err := netlink.NewHandleAt(netns.NsHandle(fd), unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer handle.Close()
	links, addresses, err := listLinks(handle, func(a netlink.Addr) bool { return a.Scope != unix.RT_SCOPE_LINK })
	if err != nil {
		return err
	}
	var routing node.Routing
	for _, link := range links {
		if nic := describe(link, addresses); link.Attrs().Flags&net.FlagLoopback != 0 {
			routing.LoopbackDown = nic.Down
		} else if !slices.Contains(fallbackTunnels, nic.Name) {
			ns.Interfaces = append(ns.Interfaces, nic)
		}
	}
	// The host may be a router, with a million routes.
	if own, err := ownIdentity(); err == nil && ns.ID != own {
		if routing.Destinations, err = listDestinations(handle); err == nil {
			ns.Routing = &routing
		}
	}
	return nil
}

var ownIdentity = sync.OnceValues(func() (string, error) { return namespaceIdentity("/proc/thread-self/ns/net") })

// listLinks gives a namespace's interfaces, and the wanted addresses of each by its index.
func listLinks(handle *netlink.Handle, wanted func(netlink.Addr) bool) ([]netlink.Link, map[int][]netip.Prefix, error) {
	links, err := retryInterrupted(handle.LinkList)
	if err != nil {
		return nil, nil, err
	}
	addrs, err := retryInterrupted(func() ([]netlink.Addr, error) { return handle.AddrList(nil, netlink.FAMILY_ALL) })
	addresses := map[int][]netip.Prefix{}
	for _, addr := range addrs {
		if prefix := prefixOf(addr.IPNet); prefix.IsValid() && wanted(addr) {
			addresses[addr.LinkIndex] = append(addresses[addr.LinkIndex], prefix)
		}
	}
	return links, addresses, err
}

func prefixOf(network *net.IPNet) netip.Prefix {
	if network == nil {
		return netip.Prefix{}
	}
	ip, _ := netip.AddrFromSlice(network.IP)
	bits, _ := network.Mask.Size()
	return netip.PrefixFrom(ip.Unmap(), bits)
}

func describe(link netlink.Link, addresses map[int][]netip.Prefix) node.Interface {
	attrs := link.Attrs()
	nic := node.Interface{Name: attrs.Name, Addresses: addresses[attrs.Index], Down: attrs.Flags&net.FlagUp == 0, Index: attrs.Index}
	if link.Type() == "veth" {
		nic.Peer = attrs.ParentIndex
	}
	return nic
}

// maxRoutes is far more than a namespace has, unless its task is a router.
const maxRoutes = 256

var errRouter = errors.New("too many routes")

func listDestinations(handle *netlink.Handle) (found []netip.Prefix, err error) {
	everyTable := &netlink.Route{Table: unix.RT_TABLE_UNSPEC}
	err = handle.RouteListFilteredIter(netlink.FAMILY_ALL, everyTable, netlink.RT_FILTER_TABLE, func(r netlink.Route) bool {
		if to := prefixOf(r.Dst); r.Type == unix.RTN_UNICAST && to.IsValid() {
			found = append(found, to)
		}
		return len(found) <= maxRoutes
	})
	if len(found) > maxRoutes {
		return nil, errRouter
	}
	return found, err
}
