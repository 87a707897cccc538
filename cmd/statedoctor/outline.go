package main

import (
	"cmp"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/checks"
)

// commandOutline is a command's declaration, as scripts and the manual need it.
type commandOutline struct {
	Name, Usage, ArgsUsage, Description string
	Flags                               []flagOutline
	Args                                candidates
}

type flagOutline struct {
	Name, Short, Usage, Category, Default string
	// Placeholder names the flag's value, and is empty for a switch.
	Placeholder string
	Repeatable  bool
	Values      candidates
}

// candidates are what a shell offers for an argument or a flag's value.
type candidates struct {
	Files bool
	Words []string
}

// outline reads the declarations of an app that has not been run.
func outline(app *cli.App) []commandOutline {
	var commands []commandOutline
	for _, c := range app.Commands {
		command := commandOutline{Name: c.Name, Usage: c.Usage, ArgsUsage: c.ArgsUsage, Description: c.Description, Args: candidatesFor(c.ArgsUsage)}
		for _, flag := range c.Flags {
			command.Flags = append(command.Flags, outlineFlag(flag))
		}
		commands = append(commands, command)
	}
	return commands
}

func outlineFlag(flag cli.Flag) flagOutline {
	doc, names := flag.(cli.DocGenerationFlag), flag.Names()
	f := flagOutline{Name: names[0], Usage: strings.ReplaceAll(doc.GetUsage(), "`", ""), Category: flag.(cli.CategorizableFlag).GetCategory()}
	if len(names) > 1 {
		f.Short = names[1]
	}
	if !doc.TakesValue() {
		return f
	}
	_, quoted, _ := strings.Cut(doc.GetUsage(), "`")
	placeholder, rest, _ := strings.Cut(quoted, "`")
	f.Placeholder, f.Default, f.Values = cmp.Or(placeholder, "VALUE"), doc.GetDefaultText(), candidatesFor(placeholder)
	_, f.Repeatable = flag.(*cli.StringSliceFlag)
	// A usage of the form "output `FORMAT`: a, b" lists the values.
	if list, ok := strings.CutPrefix(rest, ": "); ok {
		f.Values.Words = strings.Split(list, ", ")
	}
	return f
}

// candidatesFor goes by the placeholders that --help shows.
func candidatesFor(placeholders string) candidates {
	has := func(word string) bool { return strings.Contains(placeholders, word) }
	c := candidates{Files: has("DIR") || has("FILE") || has("PATH")}
	if has("SHELL") {
		c.Words = shells
	}
	// A choice in lower case, such as "on|off", lists the words themselves.
	if has("|") && placeholders == strings.ToLower(placeholders) {
		c.Words = strings.Split(placeholders, "|")
	}
	if has("CHECK") {
		for _, check := range checks.All() {
			c.Words = append(c.Words, check.ID)
		}
	}
	return c
}
