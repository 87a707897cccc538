package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/report"
)

// completers are scripts that load the file in $SCRIPT and print what a Tab after $LINE offers.
var completers = map[string]string{
	"bash": `source "$SCRIPT"
		read -ra COMP_WORDS <<<"${LINE//=/ = }"; [[ $LINE == *' ' ]] && COMP_WORDS+=('')
		COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
		compopt() { compgen -f -- "${COMP_WORDS[COMP_CWORD]}"; }
		_statedoctor; printf '%s\n' "${COMPREPLY[@]}"`,
	"fish": `source $SCRIPT; complete --do-complete $LINE | string replace -r '^--\w+=' '' | cut -f1`,
	// zsh completes only in its line editor, so this types into one and listens to compadd.
	"zsh": `zmodload zsh/zpty
		cat >setup <<-'END'
		autoload compinit; compinit -C -d ./.zcompdump; source $SCRIPT
		compadd() { local -a found; (( $@[(I)-[ADO]] )) || { builtin compadd -O found "$@"; print -rl -- $found >>offered }; builtin compadd "$@" }
		offer() { BUFFER=$LINE; CURSOR=$#BUFFER; zle complete-word; exit }
		zle -N zle-line-init offer
		END
		zpty editor zsh -fi; zpty -w editor source ./setup
		while zpty -r editor >/dev/null; do :; done; cat offered 2>/dev/null; rm -f offered`,
}

func TestCompletionInRealShells(t *testing.T) {
	for _, shell := range shells {
		t.Run(shell, func(t *testing.T) {
			if _, err := exec.LookPath(shell); err != nil {
				t.Skip(err)
			}
			t.Parallel()
			b := newBench(t, "demo")
			b.write(b.path("script"), b.run("completion", shell).exits(0).stdout)
			b.write(b.path("node.json"), "")
			for _, c := range []struct{ line, offers, not string }{
				{"re", "repair", "scan"},
				{"repair /var --dr", "--dry-run", "--yes"},
				{"scan --", "--bundle", "--dry-run"},
				{"repair --only cni.", "cni.stale-rules", "db.damaged"},
				{"explain db.", "db.damaged", "node.json"},
				{"scan --format ", "prometheus", "node.json"},
				{"allocs --format=", "json", "prometheus"},
				{"scan --bundle no", "node.json", "script"},
				{"report no", "node.json", "script"},
				{"completion ", "zsh", "node.json"},
				{"hooks o", "observe", "node.json"},
			} {
				cmd := exec.CommandContext(t.Context(), shell, "-c", completers[shell])
				cmd.Dir = b.root
				cmd.Env = []string{"PATH=/usr/local/bin:/usr/bin:/bin", "TERM=vt100", "HOME=" + b.path("home"), "SCRIPT=" + b.path("script"), "LINE=statedoctor " + c.line}
				out, err := cmd.CombinedOutput()
				if offered := strings.Fields(string(out)); err != nil || !slices.Contains(offered, c.offers) || slices.Contains(offered, c.not) {
					t.Errorf("%q offers %q (%v), want %s and not %s", c.line, offered, err, c.offers, c.not)
				}
			}
		})
	}
}

func TestCompletionNeedsAKnownShell(t *testing.T) {
	b := newBench(t, "demo")
	b.run("completion").exits(report.ExitCannotRun, "bash, zsh, fish")
	b.run("completion", "csh").exits(report.ExitCannotRun, `"csh"`)
}
