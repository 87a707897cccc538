package ports

import (
	"encoding/binary"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// listening returns the TCP ports on which something listens in this namespace. The kernel leaves the
// connections out, which /proc/net/tcp would list.
func listening() (map[uint16]bool, error) {
	conn, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, nil)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	// These are the size of an inet_diag_req_v2, the place of its states, and that of the port in an inet_diag_msg.
	const requestSize, statesAt, portAt = 56, 4, 4
	found := map[uint16]bool{}
	for _, family := range []byte{unix.AF_INET, unix.AF_INET6} {
		request := make([]byte, requestSize)
		request[0], request[1] = family, unix.IPPROTO_TCP
		binary.NativeEndian.PutUint32(request[statesAt:], 1<<unix.BPF_TCP_LISTEN)
		replies, err := conn.Execute(netlink.Message{Header: netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: netlink.Request | netlink.Dump}, Data: request})
		if err != nil {
			return nil, err
		}
		for _, reply := range replies {
			if len(reply.Data) >= portAt+2 {
				found[binary.BigEndian.Uint16(reply.Data[portAt:])] = true
			}
		}
	}
	return found, nil
}
