package dropin

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/settings"
	"github.com/statedoctor/statedoctor/packaging"
)

const (
	nomadDropIn  = "/etc/systemd/system/nomad.service.d/statedoctor.conf"
	localProgram = "/usr/local/bin/statedoctor"
)

// scene is a machine in a temporary folder. It is also that machine's systemd, whose one unit has the alias agent.service.
type scene struct {
	Machine
	t *testing.T
	// loaded is what systemd found at its last reload.
	loaded    []string
	reloads   int
	reloadErr error
}

func newScene(t *testing.T, program string) *scene {
	s := &scene{t: t, Machine: Machine{Root: t.TempDir(), Programs: []string{program}}}
	s.Systemd = s
	s.write(program, "")
	return s
}

func (s *scene) Read(_ context.Context, unit string) (*systemd.Unit, error) {
	if unit != "nomad.service" && unit != "agent.service" {
		return nil, systemd.ErrNoUnit
	}
	return &systemd.Unit{Name: "nomad.service", DropIns: s.loaded}, nil
}

func (s *scene) Reload(context.Context) error {
	if s.reloadErr == nil {
		s.loaded, _ = filepath.Glob(s.path(nomadDropIn))
		s.reloads++
	}
	return s.reloadErr
}

func (s *scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// mkdirFor makes the folders above a path. With some umasks, a group could write to the temporary folder.
func (s *scene) mkdirFor(path string) {
	s.must(os.MkdirAll(filepath.Dir(s.path(path)), 0o755))
	s.must(os.Chmod(s.Root, 0o755))
}

func (s *scene) write(path, content string) {
	s.mkdirFor(path)
	s.must(os.WriteFile(s.path(path), []byte(content), 0o644))
}

func (s *scene) link(path, target string) {
	s.mkdirFor(path)
	s.must(os.Symlink(target, s.path(path)))
}

// at returns the target of a symlink or the content of a file, and "" if there is neither.
func (s *scene) at(path string) string {
	if target, err := os.Readlink(s.path(path)); err == nil {
		return target
	}
	content, _ := os.ReadFile(s.path(path))
	return string(content)
}

// set demands that the hooks end up in a mode, and that a second run changes and reloads nothing.
func (s *scene) set(mode Mode, wantChanged bool) Outcome {
	s.t.Helper()
	o, err := s.Set(s.t.Context(), "nomad", mode)
	reloads := s.reloads
	again, againErr := s.Set(s.t.Context(), "nomad", mode)
	s.must(errors.Join(err, againErr))
	if o.Changed != wantChanged || again.Changed || s.reloads != reloads {
		s.t.Fatalf("%s gives %+v, and then %+v with %d reloads", mode, o, again, s.reloads-reloads)
	}
	read, _ := settings.Read(s.path(settings.Path))
	if on := mode != Off; (s.at(nomadDropIn) != "") != on || s.Systemd != nil && (len(s.loaded) > 0) != on || on && read.DryRun != (mode == Observe) {
		s.t.Fatalf("after %s, dry_run is %t, systemd has %q, and the drop-in is %q", mode, read.DryRun, s.loaded, s.at(nomadDropIn))
	}
	return o
}

// refuses demands an error that says something, and that neither file changes.
func (s *scene) refuses(mode Mode, says string) {
	s.t.Helper()
	before := s.at(nomadDropIn) + s.at(settings.Path)
	if _, err := s.Set(s.t.Context(), "nomad", mode); err == nil || !strings.Contains(err.Error(), says) {
		s.t.Errorf("%s gives %v, want %q", mode, err, says)
	}
	if after := s.at(nomadDropIn) + s.at(settings.Path); after != before {
		s.t.Errorf("%s was refused, but left:\n%s", mode, after)
	}
}

func (s *scene) runs(word string) {
	s.t.Helper()
	lines := strings.Split(s.at(nomadDropIn), "\n")
	for _, want := range []string{"ExecStartPre=" + word + " prestart", "ExecStartPost=" + word + " poststart"} {
		if !slices.Contains(lines, want+" --token-file /etc/statedoctor/token") {
			s.t.Errorf("want %s in:\n%s", want, s.at(nomadDropIn))
		}
	}
}

func TestAPlainBinaryInstallsItsOwnDropIn(t *testing.T) {
	for program, word := range map[string]string{
		localProgram: "-" + localProgram, PackagedProgram: "-" + PackagedProgram,
		"/opt/my tools/100%/statedoctor": `"-/opt/my tools/100%%/statedoctor"`,
	} {
		s := newScene(t, program)
		s.set(Off, false)
		s.set(Observe, true)
		s.runs(word)
		s.set(On, true)
		s.set(Off, true)
		s.Systemd = nil
		if o := s.set(On, true); o.SystemdRunning || s.reloads != 2 {
			t.Errorf("in an image: %+v, with %d reloads in all", o, s.reloads)
		}
	}
}

func TestThePackagesLinkIsKept(t *testing.T) {
	s := newScene(t, PackagedProgram)
	s.write(packagedDropIn, packaging.DropIn)
	s.link(nomadDropIn, "/usr/share/statedoctor/statedoctor.conf")
	s.set(On, false)
	s.set(Observe, true)
	s.set(Off, true)
	if s.set(On, true); s.at(nomadDropIn) != packagedDropIn {
		t.Errorf("the package should link its drop-in, and left %q", s.at(nomadDropIn))
	}

	s.write(localProgram, "")
	s.Programs = []string{localProgram}
	s.set(On, true)
	if s.runs("-" + localProgram); s.at(packagedDropIn) != packaging.DropIn {
		t.Error("the package's file was written through the link")
	}
}

func TestADropInOfFormat1IsRecognised(t *testing.T) {
	for _, mode := range []Mode{On, Off} {
		s := newScene(t, localProgram)
		s.write(nomadDropIn, "# Written by `statedoctor hooks`. Format 1, sha256 40d8baaabac85ad8ac5a2ec40dd065b4ea0fb47c25ce3ddad4c290d22503c90f\n[Service]\n")
		s.set(mode, true)
	}
}

func TestTheOperatorsDropInIsLeftAlone(t *testing.T) {
	for name, stage := range map[string]func(*scene){
		"written": func(s *scene) { s.write(nomadDropIn, "[Service]\nExecStartPre=-/usr/bin/statedoctor prestart\n") },
		"copied":  func(s *scene) { s.write(nomadDropIn, packaging.DropIn) },
		"edited":  func(s *scene) { s.set(On, true); s.write(nomadDropIn, s.at(nomadDropIn)+"Nice=5\n") },
		"empty":   func(s *scene) { s.write(nomadDropIn, "") },
		"masked":  func(s *scene) { s.link(nomadDropIn, "/dev/null") },
		"folder":  func(s *scene) { s.write(nomadDropIn+"/x", "") },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, localProgram)
			stage(s)
			for _, mode := range []Mode{On, Observe, Off} {
				s.refuses(mode, "did not write")
			}
		})
	}
}

func TestAMistakeInTheSettingsBlocksAllButOff(t *testing.T) {
	s := newScene(t, localProgram)
	s.set(On, true)
	s.write(settings.Path, "dry_run = false\nonly = []\n")
	s.set(Off, true)
	s.refuses(On, "line 2: only")
	s.refuses(Observe, "line 2: only")
}

func TestAnInterruptedRunIsFinished(t *testing.T) {
	s := newScene(t, localProgram)
	for _, mode := range []Mode{On, Off} {
		s.reloadErr = errors.New("no bus")
		if _, err := s.Set(t.Context(), "nomad", mode); !errors.Is(err, s.reloadErr) {
			t.Fatal(err)
		}
		s.reloadErr = nil
		s.set(mode, false)
	}
}

func TestUnitNames(t *testing.T) {
	s := newScene(t, localProgram)
	for name, want := range map[string]string{
		"agent": "nomad.service", "nomad-client.service": "nomad-client.service", "nomad@eu": "nomad@eu.service",
		"": "", "../../cron.d/x": "", "nomad*": "", "--user": "", "no mad": "",
	} {
		o, err := s.Set(t.Context(), name, On)
		if o.Unit != want || (err != nil) != (want == "") || want != "" && s.at("/etc/systemd/system/"+want+".d/statedoctor.conf") == "" {
			t.Errorf("%q gives %+v, %v", name, o, err)
		}
	}
}

func TestAProgramThatRootCannotTrustIsRefused(t *testing.T) {
	for program, says := range map[string]string{
		"/tmp/statedoctor": "/tmp is a temporary folder", "/run/x/statedoctor": "temporary", "/home/operator/.cache/x/statedoctor": "temporary",
		"/scratch/go-build123/exe/statedoctor": "temporary", "/opt/it's/statedoctor": "a quote", "/opt/a\nUser=x/statedoctor": "cannot be printed",
	} {
		s := newScene(t, program)
		s.refuses(Observe, says)
		s.set(Off, false)
	}
	const program = "/opt/tools/statedoctor"
	for _, path := range []string{program, "/opt/tools", "/opt"} {
		for _, mode := range []os.FileMode{0o775, 0o757} {
			s := newScene(t, program)
			s.must(os.Chmod(s.path(path), mode))
			s.refuses(On, path+" has mode")
		}
		// Only root can give a file away.
		if s := newScene(t, program); os.Chown(s.path(path), 4321, 0) == nil {
			s.refuses(On, path+" belongs to user 4321")
		}
	}
	s := newScene(t, "/nix/store/x/statedoctor")
	s.must(os.Chmod(s.path("/nix/store"), os.ModeSticky|0o775))
	s.set(On, true)
}

func TestASymlinkIsUsedIfItsWholeWayIsSafe(t *testing.T) {
	const versioned = "/opt/statedoctor-1.2/statedoctor"
	for _, c := range []struct{ calledAs, via, want string }{
		{localProgram, "/etc/alternatives/statedoctor", localProgram},
		{localProgram, "/tmp/statedoctor", versioned},
		{"/tmp/statedoctor", "/etc/alternatives/statedoctor", versioned},
	} {
		s := newScene(t, versioned)
		s.link(c.calledAs, c.via)
		relative, _ := filepath.Rel(filepath.Dir(c.via), versioned)
		s.link(c.via, relative)
		s.Programs = []string{c.calledAs, versioned}
		s.set(On, true)
		s.runs("-" + c.want)
	}
}
