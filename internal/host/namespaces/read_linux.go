package namespaces

import (
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"slices"
	"strings"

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
	if ns.Interfaces, err = readInterfaces(fd); err != nil {
		if unix.Geteuid() != 0 {
			err = fs.ErrPermission // the library keeps only the text of the cause
		}
		return fmt.Errorf("enter %s: %w", ns.Path, err)
	}
	return nil
}

func readInterfaces(fd int) ([]node.Interface, error) {
	handle, err := netlink.NewHandleAt(netns.NsHandle(fd), unix.NETLINK_ROUTE)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	links, err := settled(handle.LinkList)
	if err != nil {
		return nil, err
	}
	addrs, err := settled(func() ([]netlink.Addr, error) { return handle.AddrList(nil, netlink.FAMILY_ALL) })
	if err != nil {
		return nil, err
	}
	var found []node.Interface
	for _, link := range links {
		attrs := link.Attrs()
		if attrs.Flags&net.FlagLoopback != 0 || slices.Contains(fallbackTunnels, attrs.Name) {
			continue
		}
		iface := node.Interface{Name: attrs.Name}
		for _, addr := range addrs {
			if ip, ok := netip.AddrFromSlice(addr.IP); ok && addr.LinkIndex == attrs.Index && addr.Scope != unix.RT_SCOPE_LINK {
				bits, _ := addr.Mask.Size()
				iface.Addresses = append(iface.Addresses, netip.PrefixFrom(ip.Unmap(), bits))
			}
		}
		found = append(found, iface)
	}
	return found, nil
}
