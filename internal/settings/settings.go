// Package settings reads statedoctor's own settings file.
package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/hcl/ast"
	"github.com/hashicorp/hcl/hcl/parser"
	"github.com/hashicorp/hcl/hcl/scanner"
	"github.com/hashicorp/hcl/hcl/token"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/text"
)

// The files that every command reads, if they exist.
const (
	Path      = "/etc/statedoctor/settings.hcl"
	TokenPath = "/etc/statedoctor/token"
)

// Limits on the file.
const (
	maxBytes = 64 << 10
	maxDepth = 8
)

// Settings is the content of the file. Its JSON names are the file's.
type Settings struct {
	// DryRun is true unless the file is absent, or says false and has no mistake.
	DryRun bool `json:"dry_run"`
	// These lists of check IDs, and the rest of this group, are for the hooks alone.
	Only             []string `json:"only,omitempty"`
	Skip             []string `json:"skip,omitempty"`
	Allow            []string `json:"allow,omitempty"`
	Budget           string   `json:"budget,omitempty"`
	Hold             string   `json:"hold,omitempty"`
	PrestartTimeout  string   `json:"prestart_timeout,omitempty"`
	PoststartTimeout string   `json:"poststart_timeout,omitempty"`
	NoHeartbeat      bool     `json:"no_heartbeat,omitempty"`
	WriteServers     string   `json:"write_servers,omitempty"`

	Config []string `json:"config,omitempty"`
	// These three stand for the agent's flags of the same names.
	DataDir  string `json:"data_dir,omitempty"`
	StateDir string `json:"state_dir,omitempty"`
	AllocDir string `json:"alloc_dir,omitempty"`
	Address  string `json:"address,omitempty"`
	Unit     string `json:"unit,omitempty"`
}

// ErrNoMode is the one mistake that matters only to the hooks. A file that was emptied
// or overwritten must not make hooks that were observing begin to repair.
var ErrNoMode = errors.New("it does not set dry_run: add dry_run = true to observe, or dry_run = false to repair")

// Read returns the settings in a file, and the zero value if there is no file.
// If there is a mistake, it returns the other settings with the error.
func Read(name string) (Settings, error) {
	src, err := load(name)
	if err != nil {
		return Settings{DryRun: true}, err
	} else if src == nil {
		return Settings{}, nil
	}
	s, _, err := parse(src)
	if err != nil {
		s.DryRun, err = true, fmt.Errorf("%s: %w", name, err)
	}
	return s, err
}

// load returns the file as UTF-8 with Unix line ends, or nil if there is none. A broken symlink is an error.
func load(name string) ([]byte, error) {
	if _, err := os.Lstat(name); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	// Opening a pipe would block.
	if info, err := os.Stat(name); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	raw, err := fsutil.ReadFile(name, maxBytes)
	return append([]byte{}, strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text.FromFile(raw)))...), err
}

// readers has a function for each key, which stores its value in s.
func (s *Settings) readers() map[string]func(ast.Node) error {
	return map[string]func(ast.Node) error{
		"dry_run": boolean(&s.DryRun), "no_heartbeat": boolean(&s.NoHeartbeat),
		"only": someCheckIDs(&s.Only), "skip": checkIDs(&s.Skip), "allow": checkIDs(&s.Allow),
		"budget": one(&s.Budget, duration), "hold": one(&s.Hold, duration),
		"prestart_timeout": one(&s.PrestartTimeout, duration), "poststart_timeout": one(&s.PoststartTimeout, duration),
		"write_servers": one(&s.WriteServers, absolute), "config": list(&s.Config, absolute),
		"data_dir": one(&s.DataDir, absolute), "state_dir": one(&s.StateDir, absolute), "alloc_dir": one(&s.AllocDir, absolute),
		"address": one(&s.Address, notEmpty), "unit": one(&s.Unit, notEmpty),
	}
}

// parse also returns the value of dry_run, for its position. No error repeats a
// value other than a check's ID, since a secret may have been put in the file.
func parse(src []byte) (s Settings, dryRun ast.Node, err error) {
	// The library panics on some malformed strings.
	defer func() {
		if recover() != nil {
			err = errors.New("it is not valid HCL")
		}
	}()
	items, err := itemsOf(src)
	if err != nil {
		return s, nil, err
	}
	readers, seen := s.readers(), map[string]ast.Node{}
	var mistakes []string
	for _, item := range items {
		key := strings.ReplaceAll(strings.Trim(item.Keys[0].Token.Text, `"`), "-", "_")
		var err error
		switch read := readers[key]; {
		case key == "token":
			err = errors.New("belongs in " + TokenPath)
		case read == nil:
			err = errors.New("is not a setting; those are " + strings.Join(slices.Sorted(maps.Keys(readers)), ", "))
		case seen[key] != nil:
			err = fmt.Errorf("is already set on line %d", seen[key].Pos().Line)
		default:
			seen[key], err = item.Val, read(item.Val)
		}
		if err != nil {
			mistakes = append(mistakes, fmt.Sprintf("line %d: %.24s %s", item.Pos().Line, key, err))
		}
	}
	switch {
	case len(mistakes) > 0:
		return s, nil, errors.New(strings.Join(mistakes[:min(len(mistakes), 3)], "; "))
	case seen["dry_run"] == nil:
		return s, nil, ErrNoMode
	}
	return s, seen["dry_run"], nil
}

const syntaxHelp = `write each setting as name = "text", name = ["a", "b"] or name = true, with plain quotes and spaces`

func itemsOf(src []byte) ([]*ast.ObjectItem, error) {
	if err := checkTokens(src); err != nil {
		return nil, err
	}
	file, err := parser.Parse(src)
	if at, ok := errors.AsType[*parser.PosError](err); ok && at.Pos.IsValid() {
		return nil, fmt.Errorf("line %d, column %d is not valid HCL: %s", at.Pos.Line, at.Pos.Column, syntaxHelp)
	} else if err != nil {
		return nil, errors.New("it is not valid HCL: " + syntaxHelp)
	}
	return file.Node.(*ast.ObjectList).Items, nil
}

// checkTokens refuses what the library mishandles: it takes minutes over deep
// nesting, and drops a last setting that has no value.
func checkTokens(src []byte) error {
	tokens := scanner.New(src)
	tokens.Error = func(token.Pos, string) {}
	var last token.Token
	depth := 0
	for t := tokens.Scan(); t.Type != token.EOF; t = tokens.Scan() {
		switch t.Type {
		case token.COMMENT:
			continue
		case token.LBRACE, token.LBRACK:
			if depth++; depth > maxDepth {
				return fmt.Errorf("line %d is nested more than %d deep", t.Pos.Line, maxDepth)
			}
		case token.RBRACE, token.RBRACK:
			depth = max(0, depth-1)
		}
		last = t
	}
	if last.Type == token.ASSIGN {
		return fmt.Errorf("line %d has no value after the =", last.Pos.Line)
	}
	return nil
}

func boolean(to *bool) func(ast.Node) error {
	return func(n ast.Node) error {
		if literal, ok := n.(*ast.LiteralType); ok {
			if word := strings.ToLower(strings.Trim(literal.Token.Text, `"`)); word == "true" || word == "false" {
				*to = word == "true"
				return nil
			}
		}
		return errors.New("must be true or false")
	}
}

func one(to *string, check func(string) error) func(ast.Node) error {
	return func(n ast.Node) error {
		literal, ok := n.(*ast.LiteralType)
		if !ok || literal.Token.Type != token.STRING {
			return errors.New("must be text in double quotes")
		}
		value := strings.TrimSpace(literal.Token.Value().(string))
		if err := check(value); err != nil {
			return err
		}
		*to = value
		return nil
	}
}

// list takes a single value too.
func list(to *[]string, check func(string) error) func(ast.Node) error {
	return func(n ast.Node) error {
		nodes := []ast.Node{n}
		if l, ok := n.(*ast.ListType); ok {
			nodes = l.List
		}
		values := make([]string, len(nodes))
		for i := range nodes {
			if err := one(&values[i], check)(nodes[i]); err != nil {
				return err
			}
		}
		*to = values
		return nil
	}
}

func checkIDs(to *[]string) func(ast.Node) error {
	return func(n ast.Node) (err error) {
		var lists []string
		if err := list(&lists, notEmpty)(n); err != nil {
			return err
		}
		*to, err = CheckIDs(lists)
		return err
	}
}

// someCheckIDs refuses an empty list. Whoever writes only = [] means no check, and no list at all means every check.
func someCheckIDs(to *[]string) func(ast.Node) error {
	return func(n ast.Node) error {
		if err := checkIDs(to)(n); err != nil || len(*to) > 0 {
			return err
		}
		return errors.New("is an empty list: remove the line to act on every check, and set dry_run = true to act on none")
	}
}

// CheckIDs splits lists of check IDs at their commas. Its error reads on from the name of a setting or flag.
func CheckIDs(lists []string) (ids []string, err error) {
	all := checks.All()
	for _, list := range lists {
		for id := range strings.SplitSeq(list, ",") {
			if id = strings.TrimSpace(id); !slices.ContainsFunc(all, func(c checks.Check) bool { return c.ID == id }) {
				return nil, fmt.Errorf("has %.30q, which is not a check; `statedoctor explain` lists them", id)
			}
			ids = append(ids, id)
		}
	}
	return ids, nil
}

func notEmpty(value string) error {
	if value == "" {
		return errors.New("is empty")
	}
	return nil
}

func absolute(value string) error {
	if !path.IsAbs(value) {
		return errors.New("must be a path that starts with /")
	}
	return nil
}

func duration(value string) error {
	if d, err := time.ParseDuration(value); err != nil || d <= 0 {
		return errors.New(`must be a time above zero, such as "30s"`)
	}
	return nil
}

// Lines gives dry_run and every other setting that is set, as the file would have them.
func (s Settings) Lines() (lines []string) {
	for field, value := range reflect.ValueOf(s).Fields() {
		if name, _, optional := strings.Cut(field.Tag.Get("json"), ","); !optional || !value.IsZero() {
			spelled, _ := json.Marshal(value.Interface()) // Strings and booleans cannot fail.
			lines = append(lines, name+" = "+string(spelled))
		}
	}
	return lines
}
