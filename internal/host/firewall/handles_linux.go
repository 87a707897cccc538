package firewall

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/statedoctor/statedoctor/internal/node"
)

// kernel deletes the rules of iptables-nft by their handles.
//
// That back end's own tool finds a rule by decoding every rule before it, so its time
// is the product of the dead rules and the live ones: seconds, on a busy node.
// A handle is found by a rule's position in a listing, which holds only while the firewall
// is unchanged. So each transaction names the generation that was listed, and the kernel
// refuses it if there has been another. The caller then turns to the tool.
type kernel struct {
	conn       *netlink.Conn
	generation uint32
	err        error
}

// watchKernel must be called before the tables are listed.
func watchKernel(tables []table) *kernel {
	if !slices.ContainsFunc(tables, func(t table) bool { return t.backend == node.IPTablesNFT }) {
		return &kernel{err: errors.ErrUnsupported}
	}
	k := &kernel{}
	if k.conn, k.err = netlink.Dial(unix.NETLINK_NETFILTER, nil); k.err == nil {
		k.generation, k.err = k.readGeneration()
	}
	return k
}

func (k *kernel) close() {
	if k.conn != nil {
		k.conn.Close()
	}
}

// remove makes the whole change or none of it. lengths are those of the listing's chains.
func (k *kernel) remove(t table, c change, lengths map[string]int) error {
	if k.err == nil {
		// After a failure the socket may hold stale replies, so it is not used again.
		k.err = k.tryRemove(t, c, lengths)
	}
	return k.err
}

func (k *kernel) tryRemove(t table, c change, lengths map[string]int) error {
	if err := k.conn.SetDeadline(time.Now().Add(toolTimeout)); err != nil {
		return err
	}
	batch := []netlink.Message{k.batchMessage(unix.NFNL_MSG_BATCH_BEGIN)}
	handles := map[string][][]byte{}
	for _, r := range c.remove {
		chain := r.Chain.Name
		if handles[chain] == nil {
			var err error
			if handles[chain], err = k.readHandles(t, chain); err != nil {
				return err
			}
			if len(handles[chain]) != lengths[chain] {
				return fmt.Errorf("chain %s has %d rules, and %d were listed", chain, len(handles[chain]), lengths[chain])
			}
		}
		batch = append(batch, t.ruleMessage(unix.NFT_MSG_DELRULE, chain, netlink.Attribute{Type: unix.NFTA_RULE_HANDLE, Data: handles[chain][r.position]}))
	}
	for _, chain := range c.removeChains {
		batch = append(batch, t.ruleMessage(unix.NFT_MSG_DELRULE, chain.Name)) // with no handle, every rule
	}
	for _, chain := range c.removeChains {
		batch = append(batch, t.message(unix.NFT_MSG_DELCHAIN, name(unix.NFTA_CHAIN_TABLE, t.name), name(unix.NFTA_CHAIN_NAME, chain.Name)))
	}
	// Kernels before 4.11 do not check a transaction's generation.
	if now, err := k.readGeneration(); err != nil || now != k.generation {
		return errors.Join(errors.New("the firewall has changed since it was listed"), err)
	}
	return k.send(batch)
}

func (k *kernel) send(batch []netlink.Message) error {
	// Any error is delivered before this one acknowledgement.
	batch[len(batch)-1].Header.Flags |= netlink.Acknowledge
	batch = append(batch, k.batchMessage(unix.NFNL_MSG_BATCH_END))
	// A transaction is one datagram. A message holds two names of at most 32 bytes, and a handle.
	const maxMessage = 128
	if err := k.conn.SetWriteBuffer(len(batch) * maxMessage); err != nil {
		return err
	}
	if _, err := k.conn.SendMessages(batch); err != nil {
		return err
	}
	if _, err := k.conn.Receive(); err != nil {
		return err
	}
	k.generation++
	return nil
}

func (k *kernel) readGeneration() (uint32, error) {
	values, err := k.ask(table{}.message(unix.NFT_MSG_GETGEN), unix.NFTA_GEN_ID)
	if err != nil || len(values) != 1 || len(values[0]) != 4 {
		return 0, errors.Join(errors.New("the kernel did not give the firewall's generation"), err)
	}
	return binary.BigEndian.Uint32(values[0]), nil
}

// readHandles returns the handles of a chain's rules, in order.
func (k *kernel) readHandles(t table, chain string) ([][]byte, error) {
	request := t.ruleMessage(unix.NFT_MSG_GETRULE, chain)
	request.Header.Flags |= netlink.Dump
	return k.ask(request, unix.NFTA_RULE_HANDLE)
}

// ask returns one attribute of each reply.
func (k *kernel) ask(request netlink.Message, attribute uint16) (values [][]byte, err error) {
	replies, err := k.conn.Execute(request)
	if err != nil {
		return nil, err
	}
	for _, reply := range replies {
		attributes, err := netlink.UnmarshalAttributes(reply.Data[min(netfilterHeader, len(reply.Data)):])
		if err != nil {
			return nil, err
		}
		for _, a := range attributes {
			if a.Type == attribute {
				values = append(values, a.Data)
			}
		}
	}
	return values, nil
}

// netfilterHeader is the size of what starts a message: family, version and subsystem.
const netfilterHeader = 4

func (k *kernel) batchMessage(kind netlink.HeaderType) netlink.Message {
	m := table{}.message(0, netlink.Attribute{Type: unix.NFNL_BATCH_GENID, Data: binary.BigEndian.AppendUint32(nil, k.generation)})
	m.Header.Type = kind
	binary.BigEndian.PutUint16(m.Data[2:], unix.NFNL_SUBSYS_NFTABLES)
	return m
}

func (t table) ruleMessage(kind netlink.HeaderType, chain string, more ...netlink.Attribute) netlink.Message {
	return t.message(kind, append(more, name(unix.NFTA_RULE_TABLE, t.name), name(unix.NFTA_RULE_CHAIN, chain))...)
}

func (t table) message(kind netlink.HeaderType, attributes ...netlink.Attribute) netlink.Message {
	header := make([]byte, netfilterHeader)
	for number, family := range nftFamilies {
		if family == t.family {
			header[0] = byte(number)
		}
	}
	body, _ := netlink.MarshalAttributes(attributes) // fails only for 64 KiB, and the names are the kernel's own
	return netlink.Message{
		Header: netlink.Header{Type: unix.NFNL_SUBSYS_NFTABLES<<8 | kind, Flags: netlink.Request},
		Data:   append(header, body...),
	}
}

func name(attribute uint16, value string) netlink.Attribute {
	return netlink.Attribute{Type: attribute, Data: append([]byte(value), 0)}
}
