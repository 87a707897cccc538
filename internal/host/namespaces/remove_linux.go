package namespaces

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// unmountNamespace takes a vacant namespace off its network, and unmounts it.
//
// Nomad's executors and the processes that inherit from them keep a namespace's
// file open. That makes the mount busy, and keeps the namespace in being after
// the unmount: it would go on answering for an address that is about to be released.
func unmountNamespace(path string) error {
	if err := disconnect(path); err != nil {
		return fmt.Errorf("disconnect %s: %w", path, err)
	}
	if err := unix.Unmount(path, unix.UMOUNT_NOFOLLOW|unix.MNT_DETACH); err != nil {
		return &fs.PathError{Op: "unmount", Path: path, Err: err}
	}
	return nil
}

// disconnect deletes the veths in a namespace, as a CNI DEL does. Any other
// interface may be hardware that is on loan, so it only loses its addresses.
func disconnect(path string) error {
	fd, identity, err := openNamespace(path)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if own, err := os.Readlink("/proc/thread-self/ns/net"); err != nil || own == identity {
		return cmp.Or(err, errors.New("it is the host's own namespace"))
	}
	handle, err := netlink.NewHandleAt(netns.NsHandle(fd), unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer handle.Close()
	links, err := handle.LinkList()
	for _, link := range links {
		err = errors.Join(err, unplug(handle, link))
	}
	return err
}

func unplug(handle *netlink.Handle, link netlink.Link) error {
	if link.Type() == "veth" {
		return ignore(handle.LinkDel(link), unix.ENODEV)
	}
	addrs, err := handle.AddrList(link, netlink.FAMILY_ALL)
	for _, addr := range addrs {
		if addr.Scope == unix.RT_SCOPE_UNIVERSE {
			err = errors.Join(err, ignore(handle.AddrDel(link, &addr), unix.EADDRNOTAVAIL))
		}
	}
	return err
}

// ignore drops the error that says that a thing went with another: a veth with
// its peer, or an address with the first of its subnet.
func ignore(err error, gone unix.Errno) error {
	if errors.Is(err, gone) {
		return nil
	}
	return err
}
