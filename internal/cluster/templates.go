package cluster

import (
	"slices"
	"strings"
	"text/template/parse"

	"github.com/statedoctor/statedoctor/boltstate"
)

// A template is one template block with its text, parsed.
type template struct {
	block block
	text  string
	// inFile says that the text is from a source file, and unread that the file could not be read.
	inFile, unread bool
	unparsed       bool
	// nodes has every part of the text.
	nodes []parse.Node
	// literals are what it writes before, between and after its outermost actions.
	literals []string
}

// sourceFiles reads each of a task's source files once.
type sourceFiles struct {
	task  string
	env   environment
	read  ReadSource
	texts map[string][]byte
}

func (s sourceFiles) text(source string) ([]byte, bool) {
	text, ok := s.texts[source]
	if !ok && s.read != nil {
		if path, known := s.env.expand(boltstate.InTaskDir(source)); known {
			if text, ok = s.read(s.task, path); ok {
				s.texts[source] = text
			}
		}
	}
	return text, ok
}

func (s sourceFiles) templatesOf(task block) (templates []template) {
	for _, b := range blocks(task["Templates"]) {
		t := template{block: b, text: textOf(b, "EmbeddedTmpl")}
		if source := textOf(b, "SourcePath"); source != "" {
			text, ok := s.text(source)
			t.text, t.inFile, t.unread = string(text), true, !ok
		}
		t.parse()
		templates = append(templates, t)
	}
	return templates
}

func (t *template) parse() {
	trees, root := map[string]*parse.Tree{}, parse.New("")
	root.Mode = parse.SkipFuncCheck
	if _, err := root.Parse(t.text, textOf(t.block, "LeftDelim"), textOf(t.block, "RightDelim"), trees); err != nil {
		t.unparsed = true
		return
	}
	t.literals = []string{""}
	for _, n := range root.Root.Nodes {
		if text, ok := n.(*parse.TextNode); ok {
			t.literals[len(t.literals)-1] += string(text.Text)
		} else {
			t.literals = append(t.literals, "")
		}
	}
	for _, tree := range trees {
		t.nodes = append(t.nodes, tree.Root)
	}
	for i := 0; i < len(t.nodes); i++ {
		t.nodes = append(t.nodes, partsOf(t.nodes[i])...)
	}
}

// functions lists the functions that it calls.
func (t template) functions() (names []string) {
	for _, n := range t.nodes {
		if function, ok := n.(*parse.IdentifierNode); ok {
			names = append(names, function.Ident)
		}
	}
	return names
}

func (t template) needs() (all boltstate.TemplateNeeds) {
	for _, name := range t.functions() {
		needs, _ := boltstate.FunctionNeeds(name)
		all |= needs
	}
	return all
}

// couldRender reports whether a file has all of the template's own text, with anything in place of each action.
func (t template) couldRender(file string) bool {
	rest, ok := strings.CutPrefix(file, t.literals[0])
	last := len(t.literals) - 1
	if last == 0 {
		return ok && rest == ""
	}
	for i := 1; ok && i < last; i++ {
		_, rest, ok = strings.Cut(rest, t.literals[i])
	}
	return ok && strings.HasSuffix(rest, t.literals[last])
}

// stopsTask reports whether new text restarts or ends the task. At a restore it does so even if the template is to be rendered once.
func (t template) stopsTask() bool {
	switch textOf(t.block, "ChangeMode") {
	case "restart", "":
		return true
	case "signal":
		return slices.Contains([]string{"SIGTERM", "SIGINT", "SIGQUIT", "SIGKILL"}, strings.ToUpper(textOf(t.block, "ChangeSignal")))
	}
	return false
}

// drawsAtRandom reports whether it makes up a value, such as a password, of which its file may be the only copy.
func (t template) drawsAtRandom() bool {
	return slices.ContainsFunc(t.functions(), func(name string) bool {
		return strings.HasPrefix(name, "sprig_rand") || strings.HasPrefix(name, "sprig_gen") || name == "sprig_uuidv4"
	})
}

func (t template) readsEnv(names []string) bool {
	return slices.ContainsFunc(t.calls(nil), func(c templateCall) bool {
		return strings.Contains(strings.ToLower(c.function), "env") && slices.Contains(names, c.argument)
	})
}

// A templateCall is a function and its first argument, which is empty unless the job alone decides it.
type templateCall struct{ function, argument string }

func (t template) calls(env environment) (calls []templateCall) {
	e := evaluator{env: env, variables: map[string]*parse.PipeNode{}}
	for _, n := range t.nodes {
		e.declare(n)
	}
	for _, n := range t.nodes {
		pipe, _ := n.(*parse.PipeNode)
		for i := 0; pipe != nil && i < len(pipe.Cmds); i++ {
			if function, ok := pipe.Cmds[i].Args[0].(*parse.IdentifierNode); ok {
				call := templateCall{function: function.Ident}
				if e.steps = 0; len(pipe.Cmds[i].Args) > 1 {
					call.argument, _ = e.value(pipe.Cmds[i].Args[1])
				} else {
					call.argument, _ = e.pipeline(pipe.Cmds[:i])
				}
				calls = append(calls, call)
			}
		}
	}
	return calls
}

// An evaluator works out the paths that templates commonly build from text, variables and the environment.
type evaluator struct {
	env environment
	// variables has nil for one that is set more than once, or by a range.
	variables map[string]*parse.PipeNode
	steps     int
}

// These bound the work on one argument, however its variables refer to each other.
const (
	maxSteps     = 200
	maxPathBytes = 4096
)

func (e *evaluator) declare(n parse.Node) {
	switch n := n.(type) {
	case *parse.RangeNode:
		for _, v := range n.Pipe.Decl {
			e.variables[v.Ident[0]] = nil
		}
	case *parse.PipeNode:
		for i := 0; n != nil && i < len(n.Decl); i++ {
			name := n.Decl[i].Ident[0]
			if _, seen := e.variables[name]; seen {
				e.variables[name] = nil
			} else {
				e.variables[name] = n
			}
		}
	}
}

func (e *evaluator) value(n parse.Node) (string, bool) {
	if e.steps++; e.steps > maxSteps {
		return "", false
	}
	switch n := n.(type) {
	case *parse.StringNode:
		return n.Text, true
	case *parse.PipeNode:
		return e.pipeline(n.Cmds)
	case *parse.VariableNode:
		if pipe := e.variables[n.Ident[0]]; pipe != nil && len(n.Ident) == 1 {
			return e.pipeline(pipe.Cmds)
		}
	}
	return "", false
}

func (e *evaluator) pipeline(commands []*parse.CommandNode) (result string, ok bool) {
	for i, command := range commands {
		function, isCall := command.Args[0].(*parse.IdentifierNode)
		if !isCall {
			result, ok = e.value(command.Args[0])
		} else if args, known := e.values(command.Args[1:]); !known {
			ok = false
		} else if i == 0 {
			result, ok = e.apply(function.Ident, args)
		} else {
			result, ok = e.apply(function.Ident, append(args, result))
		}
		if !ok || len(result) > maxPathBytes {
			return "", false
		}
	}
	return result, ok
}

func (e *evaluator) values(nodes []parse.Node) (values []string, ok bool) {
	for _, n := range nodes {
		value, ok := e.value(n)
		if !ok {
			return nil, false
		}
		values = append(values, value)
	}
	return values, true
}

func (e *evaluator) apply(function string, args []string) (string, bool) {
	switch {
	case function == "print":
		return strings.Join(args, ""), true
	case (function == "env" || function == "mustEnv") && len(args) == 1:
		value, known := e.env[args[0]]
		return value, known
	case function == "printf" && len(args) > 0:
		format := strings.ReplaceAll(args[0], "%v", "%s")
		if verbs := len(args) - 1; strings.Count(format, "%") != verbs || strings.Count(format, "%s") != verbs {
			return "", false
		}
		var text strings.Builder
		for i, literal := range strings.Split(format, "%s") {
			if i > 0 {
				text.WriteString(args[i])
			}
			text.WriteString(literal)
		}
		return text.String(), true
	}
	return "", false
}

func partsOf(n parse.Node) (parts []parse.Node) {
	switch n := n.(type) {
	case *parse.ListNode:
		if n != nil {
			return n.Nodes
		}
	case *parse.PipeNode:
		for i := 0; n != nil && i < len(n.Cmds); i++ {
			parts = append(parts, n.Cmds[i])
		}
	case *parse.CommandNode:
		return n.Args
	case *parse.ActionNode:
		return []parse.Node{n.Pipe}
	case *parse.TemplateNode:
		return []parse.Node{n.Pipe}
	case *parse.ChainNode:
		return []parse.Node{n.Node}
	case *parse.IfNode:
		return []parse.Node{n.Pipe, n.List, n.ElseList}
	case *parse.RangeNode:
		return []parse.Node{n.Pipe, n.List, n.ElseList}
	case *parse.WithNode:
		return []parse.Node{n.Pipe, n.List, n.ElseList}
	}
	return parts
}
