package main

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// commandLine is the arguments in the order that the CLI library needs.
type commandLine struct {
	args    []string
	command string
	// format is read here so that even a usage error can be given in it.
	format string
}

// rearrange puts the command first, then its flags, then its arguments. The
// library stops reading flags at the first argument, which would make
// `repair DIR --dry-run` write.
func rearrange(app *cli.App, args []string) commandLine {
	takesValue := map[string]bool{}
	for _, command := range app.Commands {
		for _, flag := range command.Flags {
			for _, name := range flag.Names() {
				takesValue[name] = flag.(cli.DocGenerationFlag).TakesValue()
			}
		}
	}
	var line commandLine
	var flags, words []string
	for i := 0; i < len(args); i++ {
		arg := args[i]
		name, value, joined := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		switch {
		case arg == "--":
			words, i = append(words, args[i+1:]...), len(args)
			continue
		case arg == "-" || !strings.HasPrefix(arg, "-"):
			words = append(words, arg)
			continue
		case name == "version" && len(args) == 1:
			words = append(words, name)
			continue
		case takesValue[name] && !joined && i+1 < len(args) && !strings.HasPrefix(args[i+1], "--"):
			i++
			arg, value = arg+"="+args[i], args[i]
		case takesValue[name] && !joined:
			// It has no value. Put last, it is refused for that, and swallows no other flag.
			if len(words) > 0 {
				line.command = words[0]
			}
			line.args = slices.Concat(words[:min(len(words), 1)], flags, []string{arg})
			return line
		}
		if flags = append(flags, arg); name == "format" {
			line.format = value
		}
	}
	if len(words) > 0 && words[0] == "help" {
		words, flags = words[1:], append(flags, "--help")
	}
	if line.args = flags; len(words) == 0 {
		return line
	}
	if line.command = words[0]; app.Command(line.command) == nil {
		line.args = words[:1]
	} else if slices.Contains(flags, "--help") || slices.Contains(flags, "-h") || slices.Contains(flags, "-help") {
		line.args = []string{line.command, "--help"}
	} else {
		line.args = slices.Concat(words[:1], flags, []string{"--"}, words[1:])
	}
	return line
}
