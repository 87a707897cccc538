package boltstate

import (
	"cmp"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
)

// This file reads what the agent gives a task: the files that it writes for it, and what it has the driver mount.

// FileKind says why the agent writes a file.
type FileKind string

// The kinds of file.
const (
	FileTemplate   FileKind = "template"
	FileArtifact   FileKind = "artifact"
	FilePayload    FileKind = "payload"
	FileVaultToken FileKind = "vault_token"
	FileIdentity   FileKind = "identity"
)

// GivenFile is a file or folder that the agent writes before it starts a task.
type GivenFile struct {
	Kind FileKind
	// Name is an identity's name, or the number of a template or artifact block, from 1.
	Name string
	// Path is relative to the task's directory. It is the job's own text.
	Path string
	// Restarts says that the agent restarts the task when it has changed a template.
	Restarts bool
}

// Given is what a task's block asks the agent for.
type Given struct {
	// Files leaves out any whose place depends on a variable other than those for the task's folders.
	Files []GivenFile
	// NomadToken says that the task gets its default identity, with which it can use the Task API.
	NomadToken bool
	// ConnectNative says that the task itself talks to Consul for the mesh.
	ConnectNative bool
}

// Bind is a path of the host that the driver was told to mount in a task.
type Bind struct{ HostPath, TaskPath string }

// add takes a file with its path as the job has it.
func (g *Given) add(f GivenFile) {
	if f.Path == "" || strings.Contains(f.Path[1:], "${") {
		return
	}
	if f.Path = path.Join(".", InTaskDir(f.Path)); !strings.Contains(f.Path, "${") {
		g.Files = append(g.Files, f)
	}
}

func blockNumber(index int) string { return strconv.Itoa(index + 1) }

// identity reads an identity block, and returns its name.
func (d *decoder) identity(g *Given) (name string) {
	var file, env bool
	var dest string
	for member := range d.Members() {
		switch string(member) {
		case "Name":
			name = d.Text()
		case "File":
			file = d.Bool()
		case "Env":
			env = d.Bool()
		case "Filepath":
			dest = d.Text()
		}
	}
	usual := "secrets/nomad_" + name + ".jwt"
	if name = cmp.Or(name, "default"); name == "default" {
		usual, g.NomadToken = "secrets/nomad_token", file || env
	}
	// The agent fills in no variable here.
	if file && !strings.Contains(dest, "${") {
		g.add(GivenFile{Kind: FileIdentity, Name: name, Path: cmp.Or(dest, usual)})
	}
	return name
}

// artifacts reads a task's artifact blocks.
func (d *decoder) artifacts(t *Task) {
	for i := range d.Elements() {
		var source, mode, dest string
		var renamed bool
		for name := range d.Members() {
			switch string(name) {
			case "GetterSource":
				source = d.Text()
			case "GetterMode":
				mode = d.Text()
			case "RelativeDest":
				dest = d.Text()
			case "GetterOptions":
				for option := range d.Entries() {
					renamed = renamed || string(option) == "archive" || string(option) == "filename"
				}
			}
		}
		_, inMemory := tmpfsPath(dest)
		t.FetchesSecrets = t.FetchesSecrets || inMemory
		if cmp.Or(mode, "any") == "any" && !renamed && dest != "" {
			dest += "/" + downloadName(source)
		}
		t.Given.add(GivenFile{Kind: FileArtifact, Name: blockNumber(i), Path: dest})
	}
}

var archiveEndings = []string{".tar", ".gz", ".tgz", ".bz2", ".tbz2", ".xz", ".txz", ".zst", ".tzst", ".zip"}

// downloadName is the name under which an artifact is saved in its folder. It is empty unless the source is one plain file of a web server.
func downloadName(source string) string {
	u, err := url.Parse(source)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || strings.Contains(source, "${") || strings.Contains(u.Path, "//") ||
		u.Query().Has("archive") || u.Query().Has("filename") {
		return ""
	}
	if _, name := path.Split(u.Path); !slices.Contains(archiveEndings, path.Ext(name)) {
		return name
	}
	return ""
}

// binds reads the mounts or the devices of a task's handle.
func (d *decoder) binds() (binds []Bind) {
	for range d.Elements() {
		var b Bind
		for name := range d.Members() {
			switch string(name) {
			case "HostPath":
				b.HostPath = d.Text()
			case "TaskPath":
				b.TaskPath = d.Text()
			}
		}
		binds = append(binds, b)
	}
	return binds
}
