package cni

import (
	"os"
	"testing"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/node"
)

func TestWhatCountsAsGarbled(t *testing.T) {
	const result = `{"cniVersion":"0.4.0","ips":[{"version":"4","address":"172.26.64.2/20"}]}`
	for content, want := range map[string]bool{
		`{"kind":"cniCacheV1","result":` + result + `}`: false, result: false,
		"": true, "\x00\x00": true, "{}": true, `{"kind":"cniCacheV1","result":` + result: true, `{"kind":"cniCacheV1"}`: true,
		`{"kind":"cniCachXV1","result":` + result + `}`:  true,
		`{"cniVersion":"0.4.0","ips":[{"address":"1"}]}`: true,
	} {
		if got := isGarbled([]byte(content)); got != want {
			t.Errorf("%q: %t", content, got)
		}
	}
}

func TestSwapResultLeavesAnotherFile(t *testing.T) {
	path, ours, empty := t.TempDir()+"/cni/results/r", []byte("ours"), []byte{}
	WantError(t, files.SwapResult(path, empty, ours), fsutil.ErrChanged)
	Must(t, files.SwapResult(path, nil, empty))
	WantError(t, files.SwapResult(path, nil, ours), fsutil.ErrChanged)
	Must(t, files.SwapResult(path, empty, ours))
	Write(t, path, "the agent's")
	WantError(t, files.SwapResult(path, ours, nil), fsutil.ErrChanged)
}

func TestBridgeReleasesAreReadAsTheAgentReadsThem(t *testing.T) {
	dirs := []string{t.TempDir()}
	for _, script := range []string{"echo CNI bridge plugin v1.5.1 >&2; echo 0.4.0 1.0.0 >&2", "echo version unknown", "exit 1"} {
		dirs = append(dirs, t.TempDir())
		Must(t, os.WriteFile(dirs[len(dirs)-1]+"/bridge", []byte("#!/bin/sh\n"+script), 0o755))
	}
	Equal(t, BridgeReleases(t.Context(), dirs[:3]), []string{"v1.5.1", ""})
	Equal(t, BridgeReleases(t.Context(), dirs), []string{node.UnaskedPlugin})
}
