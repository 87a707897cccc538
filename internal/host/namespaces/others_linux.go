package namespaces

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"slices"

	rawlink "github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// survey reads the namespaces that paths lead to, by their IDs, and then those that only the host's interfaces
// lead to. The interfaces of the known ones are not read again.
func survey(paths map[string][]string, known []node.Namespace) ([]node.Namespace, error) {
	// This comes first, because the kernel may give a veth's far end its number only as it lists the veth.
	links, err := retryInterrupted(netlink.LinkList)
	if err != nil {
		return nil, fmt.Errorf("list the host's interfaces: %w", err)
	}
	ids, skip := slices.Sorted(maps.Keys(paths)), idsOf(known)
	found, numbers := make([]node.Namespace, len(ids)), make([]int, len(ids))
	var trouble machine.Problems
	machine.Each(len(ids), func(i int) {
		var err error
		found[i], numbers[i], err = visit(ids[i], paths[ids[i]], !skip[ids[i]])
		trouble.Add(err)
	})
	for _, link := range links {
		if number := int(int32(link.Attrs().NetNsID)); number != noNumber && !slices.Contains(numbers, number) {
			ns, err := readByNumber(number)
			found, numbers = append(found, ns), append(numbers, number)
			// A machine that is itself a container may not read the far end of its uplink, which is on none of its bridges.
			barred := errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.ENOPROTOOPT)
			if !barred || link.Attrs().MasterIndex != 0 {
				trouble.Add(err)
			}
		}
	}
	return found, trouble.Err()
}

// noNumber stands for a namespace that none of the host's interfaces leads to.
const noNumber = -1

// visit opens a namespace by the first path that still leads to it, and gives its number at the host.
// One that has gone has no interfaces.
func visit(id string, paths []string, withInterfaces bool) (ns node.Namespace, number int, err error) {
	for _, path := range paths {
		fd, identity, failed := openNamespace(path)
		if failed != nil {
			// The link of a process that has just exited may answer "permission denied", and is gone at a second try.
			if _, again := namespaceIdentity(path); !errors.Is(again, fs.ErrNotExist) && !errors.Is(again, unix.ESRCH) {
				err = failed
			}
			continue
		}
		if identity == id {
			ns, number, err = readOpen(fd, node.Namespace{ID: id, Path: path, Mounted: true}, withInterfaces)
		}
		if unix.Close(fd); identity == id {
			return ns, number, err
		}
	}
	return ns, noNumber, err
}

func readOpen(fd int, ns node.Namespace, withInterfaces bool) (node.Namespace, int, error) {
	number, err := netlink.GetNetNsIdByFd(fd)
	if err == nil && withInterfaces {
		err = readInside(fd, &ns)
	}
	if err != nil {
		return ns, noNumber, fmt.Errorf("enter %s: %w", ns.Path, err)
	}
	ns.Number = number - noNumber
	return ns, number, nil
}

// readByNumber reads the addresses of a namespace that no path leads to, as when only a thread, an open file or
// another mount namespace holds it. The names of its interfaces stay unknown.
func readByNumber(number int) (node.Namespace, error) {
	ns := node.Namespace{ID: fmt.Sprint("netnsid ", number), Mounted: true}
	replies, err := dumpAddresses(number)
	// The kernel has this answer for a namespace that it is taking down.
	if errors.Is(err, unix.EINVAL) {
		return ns, nil
	}
	var nic node.Interface
	for _, reply := range replies {
		prefix, malformed := parseAddress(reply.Data)
		if err = errors.Join(err, malformed); prefix.IsValid() {
			nic.Addresses = append(nic.Addresses, prefix)
		}
	}
	if err != nil {
		return ns, fmt.Errorf("read the namespace with %s: %w", ns.ID, err)
	}
	if len(nic.Addresses) > 0 {
		ns.Interfaces = []node.Interface{nic}
	}
	return ns, nil
}

func dumpAddresses(number int) ([]rawlink.Message, error) {
	conn, err := rawlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	// Without this option, which is from Linux 4.20, the kernel would answer for the host's own namespace.
	if err := conn.SetOption(rawlink.GetStrictCheck, true); err != nil {
		return nil, err
	}
	request := rawlink.NewAttributeEncoder()
	request.Int32(unix.IFA_TARGET_NETNSID, int32(number))
	attributes, err := request.Encode()
	if err != nil {
		return nil, err
	}
	return conn.Execute(rawlink.Message{
		Header: rawlink.Header{Type: unix.RTM_GETADDR, Flags: rawlink.Request | rawlink.Dump},
		Data:   append(make([]byte, unix.SizeofIfAddrmsg), attributes...),
	})
}

// parseAddress reads an ifaddrmsg with its attributes. The prefix is zero for a loopback or link-local address.
func parseAddress(message []byte) (prefix netip.Prefix, err error) {
	const bits = 1
	if len(message) < unix.SizeofIfAddrmsg {
		return prefix, errors.New("the kernel's reply is cut short")
	}
	attributes, err := rawlink.NewAttributeDecoder(message[unix.SizeofIfAddrmsg:])
	if err != nil {
		return prefix, err
	}
	for attributes.Next() {
		// IFA_LOCAL comes second, and only where IFA_ADDRESS may be the peer's.
		if kind := attributes.Type(); kind == unix.IFA_ADDRESS || kind == unix.IFA_LOCAL {
			if ip, _ := netip.AddrFromSlice(attributes.Bytes()); ip.IsGlobalUnicast() {
				prefix = netip.PrefixFrom(ip, int(message[bits]))
			}
		}
	}
	return prefix, attributes.Err()
}

// retryInterrupted asks again while the kernel says that a list changed as it was being read.
func retryInterrupted[T any](list func() (T, error)) (T, error) {
	found, err := list()
	for tries := 1; errors.Is(err, netlink.ErrDumpInterrupted) && tries < 5; tries++ {
		found, err = list()
	}
	return found, err
}
