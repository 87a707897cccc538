package ports

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Listening returns the places at which something listens for TCP in this namespace. The kernel leaves the
// connections out, which /proc/net/tcp would list.
func Listening() (found []netip.AddrPort, err error) {
	conn, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, nil)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	// These are the size of an inet_diag_req_v2, the place of its states, and those of the port and the address in an inet_diag_msg.
	const requestSize, statesAt, portAt, addressAt = 56, 4, 4, 8
	for family, size := range map[byte]int{unix.AF_INET: 4, unix.AF_INET6: 16} {
		request := make([]byte, requestSize)
		request[0], request[1] = family, unix.IPPROTO_TCP
		binary.NativeEndian.PutUint32(request[statesAt:], 1<<unix.BPF_TCP_LISTEN)
		replies, err := conn.Execute(netlink.Message{Header: netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: netlink.Request | netlink.Dump}, Data: request})
		if err != nil {
			return nil, err
		}
		for _, reply := range replies {
			if len(reply.Data) >= addressAt+size {
				ip, _ := netip.AddrFromSlice(reply.Data[addressAt:][:size])
				found = append(found, netip.AddrPortFrom(ip.Unmap(), binary.BigEndian.Uint16(reply.Data[portAt:])))
			}
		}
	}
	slices.SortFunc(found, netip.AddrPort.Compare)
	return slices.Compact(found), nil
}
