package bundle

import (
	"fmt"
	"strings"
	"testing"
)

func TestTheFirstReleaseToldACloneByItsHostname(t *testing.T) {
	for cluster, cloned := range map[string]bool{
		`"node":{"status":"ready","hostname":"there"}`:                      true,
		`"node":{"status":"ready","hostname":"here"}`:                       false,
		`"node":{"status":"down","hostname":"there"}`:                       false,
		`"node":{"status":"ready","hostname":"there"},"other_agent":"none"`: false,
	} {
		n, err := Read(strings.NewReader(fmt.Sprintf(
			`{"format":"statedoctor-bundle","version":1,"evidence":{"state":{},"host":{"hostname":"here"},"cluster":{%s}}}`, cluster)))
		if err != nil {
			t.Fatal(err)
		}
		if n.Cloned() != cloned {
			t.Errorf("%s: cloned is %t", cluster, n.Cloned())
		}
	}
}
