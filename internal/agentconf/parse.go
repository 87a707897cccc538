package agentconf

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-viper/mapstructure/v2"
	"github.com/hashicorp/hcl"
	"github.com/hashicorp/hcl/hcl/ast"
	"github.com/hashicorp/hcl/hcl/parser"
	"github.com/hashicorp/hcl/hcl/scanner"
	"github.com/hashicorp/hcl/hcl/token"

	"github.com/statedoctor/statedoctor/internal/text"
)

// file has the shape of a config file. Blocks are pointers, as in the agent, so
// that the library treats a repeated block the same way.
type file struct {
	DataDir  string `hcl:"data_dir"`
	Region   string `hcl:"region"`
	BindAddr string `hcl:"bind_addr"`
	Ports    *struct {
		HTTP int `hcl:"http"`
		RPC  int `hcl:"rpc"`
	} `hcl:"ports"`
	Addresses *addressBlock `hcl:"addresses"`
	Advertise *addressBlock `hcl:"advertise"`
	Server    *struct {
		Enabled         bool   `hcl:"enabled"`
		BootstrapExpect int    `hcl:"bootstrap_expect"`
		DataDir         string `hcl:"data_dir"`
	} `hcl:"server"`
	Client  *clientBlock   `hcl:"client"`
	TLS     *TLS           `hcl:"tls"`
	Plugins []*pluginBlock `hcl:"plugin"`

	NodeName   string `hcl:"name"`
	Datacenter string `hcl:"datacenter"`

	LeaveOnInterrupt bool `hcl:"leave_on_interrupt"`
	LeaveOnTerminate bool `hcl:"leave_on_terminate"`
}

type addressBlock struct {
	HTTP string `hcl:"http"`
	RPC  string `hcl:"rpc"`
}

type clientBlock struct {
	StateDir         string   `hcl:"state_dir"`
	AllocDir         string   `hcl:"alloc_dir"`
	AllocMountsDir   string   `hcl:"alloc_mounts_dir"`
	CNIPath          string   `hcl:"cni_path"`
	NetworkInterface string   `hcl:"network_interface"`
	CNIConfigDir     string   `hcl:"cni_config_dir"`
	BridgeSubnet     string   `hcl:"bridge_network_subnet"`
	BridgeSubnetV6   string   `hcl:"bridge_network_subnet_ipv6"`
	Servers          []string `hcl:"servers"`
	ServerJoin       *struct {
		RetryJoin []string `hcl:"retry_join"`
	} `hcl:"server_join"`

	NodeClass string `hcl:"node_class"`
	NodePool  string `hcl:"node_pool"`

	Options     map[string]string `hcl:"options"`
	Template    *templateBlock    `hcl:"template"`
	Meta        map[string]string `hcl:"meta"`
	HostVolumes []*struct {
		Name string `hcl:",key"`
		Path string `hcl:"path"`
	} `hcl:"host_volume"`
	Drain *struct {
		IgnoreSystemJobs *bool `hcl:"ignore_system_jobs"`
	} `hcl:"drain_on_shutdown"`
}

// parse reads one file, HCL 1 or JSON.
func parse(raw []byte) (c Config, err error) {
	// The library panics on some malformed strings.
	defer func() {
		if recover() != nil {
			err = errors.New("does not parse as HCL or JSON")
		}
	}()
	src := text.FromFile(raw)
	if err := checkSyntax(src); err != nil {
		return c, err
	}
	root, err := hcl.ParseBytes(src)
	if err != nil {
		return c, withoutValues(err)
	}
	top, ok := root.Node.(*ast.ObjectList)
	if !ok {
		return c, errors.New("is not a list of settings")
	}
	for _, decode := range []func(*Config, *ast.ObjectList) error{decodeAgent, decodeConsul, decodeVaults} {
		if err := decode(&c, top); err != nil {
			return c, withoutValues(err)
		}
	}
	return c, nil
}

func decodeAgent(c *Config, top *ast.ObjectList) error {
	var f file
	if err := hcl.DecodeObject(&f, top); err != nil {
		return err
	}
	client := orZero(f.Client)
	c.Plugins = Plugins{}
	for _, p := range f.Plugins {
		c.Plugins.Add(p.Name, p.Config)
	}
	c.DataDir, c.Region, c.BindAddr = f.DataDir, f.Region, f.BindAddr
	c.HTTPPort, c.HTTPAddr = orZero(f.Ports).HTTP, orZero(f.Addresses).HTTP
	c.RPCPort, c.RPCAddr = orZero(f.Ports).RPC, orZero(f.Addresses).RPC
	c.AdvertiseHTTP, c.AdvertiseRPC = orZero(f.Advertise).HTTP, orZero(f.Advertise).RPC
	c.IsServer, c.TLS = orZero(f.Server).Enabled, orZero(f.TLS)
	c.BootstrapExpect, c.ServerDataDir = orZero(f.Server).BootstrapExpect, orZero(f.Server).DataDir
	c.StateDir, c.AllocDir, c.AllocMountsDir = client.StateDir, client.AllocDir, client.AllocMountsDir
	c.CNIConfigDir, c.BridgeSubnet, c.BridgeSubnetV6 = client.CNIConfigDir, client.BridgeSubnet, client.BridgeSubnetV6
	c.CNIPath = client.CNIPath
	c.NodeName, c.Datacenter, c.NodeClass, c.NodePool = f.NodeName, f.Datacenter, client.NodeClass, client.NodePool
	c.Servers, c.RetryJoin = client.Servers, orZero(client.ServerJoin).RetryJoin
	c.Meta, c.NetworkInterface = client.Meta, client.NetworkInterface
	c.Shutdown.Drain, c.Shutdown.LeaveOnInterrupt, c.Shutdown.LeaveOnTerminate = client.Drain != nil, f.LeaveOnInterrupt, f.LeaveOnTerminate
	c.Shutdown.IgnoreSystemJobs = orZero(client.Drain).IgnoreSystemJobs
	for _, volume := range client.HostVolumes {
		c.addHostVolume(orZero(volume).Name, orZero(volume).Path)
	}
	return errors.Join(c.addTemplate(orZero(client.Template)), c.docker.read(f.Plugins, client.Options), c.Podman.read(f.Plugins))
}

// decodeBlocks decodes each top-level block of one kind by itself, as the agent
// does with consul and vault, which may be repeated and have no label.
func decodeBlocks[T any](top *ast.ObjectList, kind string) ([]T, error) {
	var blocks []T
	for _, item := range top.Filter(kind).Elem().Items {
		var settings map[string]any
		if err := hcl.DecodeObject(&settings, item.Val); err != nil {
			return nil, err
		}
		var block T
		if err := decodeLoosely(settings, &block); err != nil {
			return nil, fmt.Errorf("line %d: %s.%w", item.Val.Pos().Line, kind, err)
		}
		blocks = append(blocks, block)
	}
	return blocks, nil
}

// decodeLoosely takes every spelling that some release takes. From 1.7 a boolean
// may be "t", "" or any number; before, it could be "true" in any mix of cases.
func decodeLoosely(settings map[string]any, out any) error {
	decoder, err := mapstructure.NewDecoder(&mapstructure.DecoderConfig{
		Result: out, TagName: "hcl", WeaklyTypedInput: true,
		DecodeHook: func(_, to reflect.Kind, value any) (any, error) {
			if s, ok := value.(string); ok && to == reflect.Bool {
				return strings.ToLower(s), nil
			}
			return value, nil
		},
	})
	if err != nil {
		return err
	}
	err = decoder.Decode(settings)
	// The library's message may repeat the value.
	if bad, ok := errors.AsType[*mapstructure.DecodeError](err); ok {
		return fmt.Errorf("%s has a value of the wrong type", bad.Name())
	}
	return err
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// checkSyntax refuses what the library would mishandle: it recurses without a
// limit, and accepts a JSON file that was cut short.
func checkSyntax(src []byte) error {
	s := scanner.New(src)
	s.Error = func(token.Pos, string) {}
	depth := 0
	for t := s.Scan(); t.Type != token.EOF; t = s.Scan() {
		switch t.Type {
		case token.LBRACE, token.LBRACK:
			if depth++; depth > maxDepth {
				return fmt.Errorf("line %d: nested more than %d deep", t.Pos.Line, maxDepth)
			}
		case token.RBRACE, token.RBRACK:
			depth--
		}
	}
	if depth > 0 && bytes.HasPrefix(bytes.TrimSpace(src), []byte("{")) && !json.Valid(src) {
		return errors.New("the JSON ends before all its brackets are closed")
	}
	return nil
}

// quotedValue matches the places where the library's messages repeat the
// file's text, which may be a token.
var quotedValue = regexp.MustCompile(`(IDENT|STRING|NUMBER|FLOAT|HEREDOC|ILLEGAL) .*|'.{2,}'|".*"`)

func withoutValues(err error) error {
	// The library does not say which setting it was reading.
	if _, ok := errors.AsType[*strconv.NumError](err); ok {
		return errors.New("ports.http, ports.rpc or a template retry's attempts is not a whole number")
	}
	where := ""
	if at, ok := errors.AsType[*parser.PosError](err); ok {
		// Values in JSON have no position.
		if err = at.Err; at.Pos.IsValid() {
			where = fmt.Sprintf("line %d, column %d: ", at.Pos.Line, at.Pos.Column)
		}
	}
	first, _, _ := strings.Cut(err.Error(), "\n")
	return errors.New(where + quotedValue.ReplaceAllString(first, "..."))
}
