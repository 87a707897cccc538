package boltstate

import (
	"bytes"
	"iter"
	"strings"
)

// TemplateFiles are a task's templates that have their text in a file.
type TemplateFiles struct {
	Files []TemplateFile
	// Embedded is what its other templates need.
	Embedded TemplateNeeds
}

// TemplateFile is a template's source and delimiters, as the job has them.
type TemplateFile struct{ Path, Left, Right string }

// InTaskDir replaces the variables for a task's folders in a path, as the agent does when it opens the file from the task's directory.
func InTaskDir(path string) string { return taskFolders.Replace(path) }

var taskFolders = strings.NewReplacer("${NOMAD_SECRETS_DIR}", "secrets", "${NOMAD_TASK_DIR}", "local", "${NOMAD_ALLOC_DIR}", "../alloc")

// ReadTemplateFiles narrows what the task's templates may ask to what their source files do ask.
// It changes nothing unless read gives the text of them all.
func (t *Task) ReadTemplateFiles(read func(source string) (text []byte, ok bool)) {
	if t.TemplateFiles == nil {
		return
	}
	needs := t.TemplateFiles.Embedded
	for _, file := range t.TemplateFiles.Files {
		text, ok := read(file.Path)
		if !ok {
			return
		}
		needs |= needsOfText(text, []byte(file.Left), []byte(file.Right))
	}
	t.setTemplateNeeds(needs)
}

func (t *Task) setTemplateNeeds(needs TemplateNeeds) {
	t.TemplatesAskNomad, t.TemplatesAskVault, t.TemplatesAskConsul = needs&AsksNomad != 0, needs&AsksVault != 0, needs&AsksConsul != 0
}

// noteTemplates takes what the task's embedded templates need, once the whole task has been read.
func (t *Task) noteTemplates(needs TemplateNeeds) {
	if t.TemplateFiles != nil {
		t.TemplateFiles.Embedded = needs
		if needs |= AsksNomad | AsksConsul; t.HasVault {
			needs |= AsksVault
		}
	}
	t.setTemplateNeeds(needs)
}

// template reads from a template block only what its own text needs. It notes in t a source file, and the file that it renders.
func (d *decoder) template(t *Task, index int) TemplateNeeds {
	rendered := GivenFile{Kind: FileTemplate, Name: blockNumber(index)}
	var text, source []byte
	left, right := []byte("{{"), []byte("}}")
	for name := range d.Members() {
		switch string(name) {
		case "EmbeddedTmpl":
			text = d.Bytes()
		case "DestPath":
			rendered.Path = d.Text()
			if dest, inMemory := tmpfsPath(rendered.Path); inMemory {
				t.SecretFiles = append(t.SecretFiles, dest)
			}
		case "ChangeMode":
			mode := string(d.Bytes())
			rendered.Restarts, t.RunsScripts = mode == "restart", mode == "script" || t.RunsScripts
		case "SourcePath":
			source = d.Bytes()
		case "LeftDelim":
			if own := d.Bytes(); len(own) > 0 {
				left = own
			}
		case "RightDelim":
			if own := d.Bytes(); len(own) > 0 {
				right = own
			}
		}
	}
	t.Given.add(rendered)
	if len(source) > 0 {
		if t.TemplateFiles == nil {
			t.TemplateFiles = &TemplateFiles{}
		}
		t.TemplateFiles.Files = append(t.TemplateFiles.Files, TemplateFile{string(source), string(left), string(right)})
	}
	return needsOfText(text, left, right)
}

func needsOfText(text, left, right []byte) (needs TemplateNeeds) {
	known := functions()
	for word := range actionWords(text, left, right) {
		needs |= known[string(word)]
	}
	return needs
}

// actionWords yields the words between a template's delimiters, outside strings and
// comments. A field or variable keeps its dot or dollar, so it looks like no function.
// Unlike text/template/parse, this allocates nothing and does not recurse.
func actionWords(text, left, right []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(text) > 0 {
			_, text, _ = bytes.Cut(text, left)
			for len(text) > 0 && !bytes.HasPrefix(text, right) {
				word, rest := cutWord(text)
				if text = rest; len(word) > 0 && !yield(word) {
					return
				}
			}
			text = bytes.TrimPrefix(text, right)
		}
	}
}

// cutWord takes a word off the start of an action, or else passes over a
// string, a comment or one byte.
func cutWord(text []byte) (word, rest []byte) {
	switch first := text[0]; {
	case bytes.HasPrefix(text, []byte("/*")):
		_, rest, _ = bytes.Cut(text[2:], []byte("*/"))
		return nil, rest
	case strings.IndexByte("\"'`", first) >= 0:
		for i := 1; i < len(text); i++ {
			if text[i] == first {
				return nil, text[i+1:]
			} else if text[i] == '\\' && first != '`' {
				i++
			}
		}
		return nil, nil
	case first != '.' && first != '$' && !inWord(first):
		return nil, text[1:]
	}
	n := 1
	for n < len(text) && inWord(text[n]) {
		n++
	}
	return text[:n], text[n:]
}

func inWord(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '_'
}
