package agentconf

import (
	"maps"
	"slices"
	"testing"
)

func TestMetadataAndVolumesAddUpOverFiles(t *testing.T) {
	var c Config
	for _, src := range []string{
		"client {\n meta {\n rack = \"a\"\n floor = 3\n }\n host_volume \"one\" {\n path = \"/1\"\n read_only = true\n }\n host_volume \"two\" { path = \"/2\" }\n}",
		`{"client": {"meta": {"rack": "b", "x.y": "z"}, "host_volume": {"three": {"path": "/3"}}}}`,
		`{"client": [{"meta": [{"room": "c"}], "host_volume": [{"four": [{"path": "/4"}]}]}]}`,
	} {
		f, err := parse([]byte(src))
		if err != nil {
			t.Fatal(err)
		}
		c.merge(f)
	}
	if want := map[string]string{"rack": "b", "floor": "3", "x.y": "z", "room": "c"}; !maps.Equal(c.Meta, want) {
		t.Errorf("meta is %v", c.Meta)
	}
	if !slices.Equal(slices.Sorted(maps.Keys(c.HostVolumes)), []string{"four", "one", "three", "two"}) {
		t.Errorf("the volumes are %v", c.HostVolumes)
	}
}
