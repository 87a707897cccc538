package agentconf

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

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
	} `hcl:"ports"`
	Addresses *struct {
		HTTP string `hcl:"http"`
	} `hcl:"addresses"`
	Server *struct {
		Enabled bool `hcl:"enabled"`
	} `hcl:"server"`
	Client *clientBlock `hcl:"client"`
	TLS    *TLS         `hcl:"tls"`
}

type clientBlock struct {
	StateDir       string   `hcl:"state_dir"`
	AllocDir       string   `hcl:"alloc_dir"`
	AllocMountsDir string   `hcl:"alloc_mounts_dir"`
	CNIConfigDir   string   `hcl:"cni_config_dir"`
	BridgeSubnet   string   `hcl:"bridge_network_subnet"`
	BridgeSubnetV6 string   `hcl:"bridge_network_subnet_ipv6"`
	Servers        []string `hcl:"servers"`
	ServerJoin     *struct {
		RetryJoin []string `hcl:"retry_join"`
	} `hcl:"server_join"`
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
	for _, decode := range []func(*Config, *ast.ObjectList) error{decodeAgent, decodeConsul, decodeDocker} {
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
	c.DataDir, c.Region, c.BindAddr = f.DataDir, f.Region, f.BindAddr
	c.HTTPPort, c.HTTPAddr = orZero(f.Ports).HTTP, orZero(f.Addresses).HTTP
	c.IsServer, c.TLS = orZero(f.Server).Enabled, orZero(f.TLS)
	c.StateDir, c.AllocDir, c.AllocMountsDir = client.StateDir, client.AllocDir, client.AllocMountsDir
	c.CNIConfigDir, c.BridgeSubnet, c.BridgeSubnetV6 = client.CNIConfigDir, client.BridgeSubnet, client.BridgeSubnetV6
	c.Servers, c.RetryJoin = client.Servers, orZero(client.ServerJoin).RetryJoin
	return nil
}

// decodeConsul skips the named blocks, which are for other Consul clusters.
func decodeConsul(c *Config, top *ast.ObjectList) error {
	for _, item := range top.Filter("consul").Elem().Items {
		var block Consul
		if err := hcl.DecodeObject(&block, item.Val); err != nil {
			return err
		}
		if cmp.Or(block.Name, "default") == "default" {
			c.Consul.merge(block)
		}
	}
	return nil
}

func decodeDocker(c *Config, top *ast.ObjectList) error {
	var errs []error
	set := func(out any, path ...string) {
		for _, value := range lookUp(top, append([]string{"plugin", "docker", "config"}, path...)) {
			errs = append(errs, hcl.DecodeObject(out, value))
		}
	}
	set(&c.Docker.Endpoint, "endpoint")
	set(&c.Docker.CAFile, "tls", "ca")
	set(&c.Docker.CertFile, "tls", "cert")
	set(&c.Docker.KeyFile, "tls", "key")
	set(&c.Docker.RemoveContainers, "gc", "container")
	return errors.Join(errs...)
}

// lookUp returns the values at a path. Each step may be a block's label, a key,
// or, in JSON, a key of an object in a list.
func lookUp(node ast.Node, path []string) []ast.Node {
	if len(path) == 0 {
		return []ast.Node{node}
	}
	var found []ast.Node
	switch node := node.(type) {
	case *ast.ObjectType:
		found = lookUp(node.List, path)
	case *ast.ListType:
		for _, element := range node.List {
			found = append(found, lookUp(element, path)...)
		}
	case *ast.ObjectList:
		matches := node.Filter(path[0])
		for _, item := range matches.Elem().Items {
			found = append(found, lookUp(item.Val, path[1:])...)
		}
		if len(path) > 1 {
			found = append(found, lookUp(matches.Children(), path[1:])...)
		}
	}
	return found
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// checkSyntax refuses what the library would mishandle: it recurses without a
// limit, and takes a JSON file that was cut short for a whole one.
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
	where := ""
	if at, ok := errors.AsType[*parser.PosError](err); ok {
		where, err = fmt.Sprintf("line %d, column %d: ", at.Pos.Line, at.Pos.Column), at.Err
	}
	first, _, _ := strings.Cut(err.Error(), "\n")
	return errors.New(where + quotedValue.ReplaceAllString(first, "..."))
}
