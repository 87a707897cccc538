// Package logs words the lines that a command writes while it works, which for a hook go to the journal.
package logs

import (
	"fmt"

	"github.com/statedoctor/statedoctor/internal/text"
)

// Priority is a syslog priority, as the journal reads it.
type Priority int

// The priorities that are used.
const (
	Error   Priority = 3
	Warning Priority = 4
	Notice  Priority = 5
	Info    Priority = 6
)

// Log takes one line.
type Log func(Priority, string)

// Printf logs a formatted line.
func (l Log) Printf(p Priority, format string, args ...any) { l(p, fmt.Sprintf(format, args...)) }

// About names an allocation at the start of a line, or is empty if there is none.
func About(allocID, job string) string {
	if allocID == "" {
		return ""
	}
	return "allocation " + text.Alloc(allocID, job) + ": "
}
