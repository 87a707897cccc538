package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/statedoctor/statedoctor/internal/damage"
)

// operator types an answer at each prompt, after doing whatever goes with it.
type operator struct {
	strings.Builder
	keyboard *os.File
	answers  []func() string
}

func (o *operator) Write(text []byte) (int, error) {
	if strings.HasSuffix(string(text), "[y/N] ") {
		answer := "n"
		if len(o.answers) > 0 {
			answer, o.answers = o.answers[0](), o.answers[1:]
		}
		fmt.Fprintln(o.keyboard, answer)
	}
	return o.Builder.Write(text)
}

// repairOnTerminal runs a repair, and demands that it asks this many times. Past the answers given, each is no.
func (b *bench) repairOnTerminal(prompts int, answers ...func() string) outcome {
	b.t.Helper()
	return b.onTerminal([]string{"repair"}, prompts, answers...)
}

func (b *bench) onTerminal(args []string, prompts int, answers ...func() string) outcome {
	b.t.Helper()
	keyboard, terminal, err := pty.Open()
	must(b.t, err)
	defer keyboard.Close()
	defer terminal.Close()
	screen := &operator{keyboard: keyboard, answers: answers}
	p := &program{stdin: terminal, stdout: screen, stderr: screen, root: b.root, dial: b.network.Dial}
	code := p.run(b.t.Context(), args)
	if asked := strings.Count(screen.String(), "[y/N]"); asked != prompts {
		b.t.Fatalf("asked %d times, want %d:\n%s", asked, prompts, screen)
	}
	return outcome{t: b.t, code: code, stdout: screen.String()}
}

func says(answer string) func() string { return func() string { return answer } }

func TestOnlyAYesAtThePromptRepairs(t *testing.T) {
	b := newBench(t, "demo")
	before := b.files()
	for _, answer := range []string{"n", "", "yesterday"} {
		b.repairOnTerminal(1, says(answer)).exits(1, "Nothing was changed")
		b.untouched(before)
	}
	// Deleting a registration unlocks one more fix, which is safe and so needs no second question.
	b.repairOnTerminal(1, says(" Yes ")).exits(0, "FIXED service.zombie", "FIXED service.replayed-delete")
	b.finds()
}

func TestAYesDoesNotCoverAnotherSalvage(t *testing.T) {
	b := newBench(t, "1.11.3")
	db := damage.Open(t, b.stateDB())
	db.Zero(db.Root())
	before := b.files()
	b.repairOnTerminal(2, func() string {
		b.outage()
		return "y"
	}).exits(1, "Nothing was changed")
	b.untouched(before)
}

func TestAYesDoesNotCoverAMountThatAppearsMeanwhile(t *testing.T) {
	b := newBench(t, "demo")
	dir := filepath.Join("/var/lib/nomad/alloc", b.Allocs["orphaned"])
	table := "1 1 8:1 / / rw - ext4 /dev/root rw\n"
	mount := func(id int, name string) {
		table += fmt.Sprintf("%d 1 8:2 /%s %s/main/%[2]s rw - ext4 /dev/data rw\n", id, name, dir)
		b.write(b.path("proc/self/mountinfo"), table)
	}
	mount(2, "shown")
	b.repairOnTerminal(2, func() string {
		mount(3, "new")
		return "y"
	}).exits(1, "Nothing was changed")
	if runs := b.runs(); len(runs) > 0 {
		t.Errorf("something was applied: %v", runs)
	}
}

func TestNothingIsWrittenIfARunningAgentCannotBeRuledOut(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "1.11.3")
		must(t, os.Remove(b.stateDB()))
		b.write(b.path("proc/7/stat"), "cut short")
		before := b.files()
		b.run("repair", "--yes").exits(3, "whether an agent is running")
		b.run("prestart").exits(0, "whether an agent is running")
		b.onlyRecorded(before)
	})
}
