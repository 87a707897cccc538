package doctor

import (
	"fmt"

	"github.com/statedoctor/statedoctor/internal/text"
)

// Priority is a syslog priority, as the journal reads it.
type Priority int

// The priorities that the hooks use.
const (
	LogError   Priority = 3
	LogWarning Priority = 4
	LogNotice  Priority = 5
	LogInfo    Priority = 6
)

// Log takes one line from prestart or poststart.
type Log func(Priority, string)

// Printf logs a formatted line.
func (l Log) Printf(p Priority, format string, args ...any) { l(p, fmt.Sprintf(format, args...)) }

// about names an allocation at the start of a line, or is empty if there is none.
func about(allocID, job string) string {
	switch {
	case allocID == "":
		return ""
	case job == "":
		return "allocation " + text.ShortID(allocID) + ": "
	}
	return "allocation " + text.ShortID(allocID) + " (" + job + "): "
}
