package agentconf

import (
	"maps"
	"testing"
)

func TestChroot(t *testing.T) {
	merged := load(t, `client { chroot_env { "/a" = "/bin", "/b" = "/lib" } }`, `client { chroot_env = { "/b" = "/usr" } }`).Chroot()
	if !maps.Equal(merged, map[string]string{"/a": "/bin", "/b": "/usr"}) {
		t.Errorf("two files gave %v", merged)
	}
	if defaults := load(t, `data_dir = "/data"`).Chroot(); defaults["/usr"] != "/usr" {
		t.Errorf("no chroot_env gave %v", defaults)
	}
	if unknown := (&Config{}).Chroot(); unknown != nil {
		t.Errorf("no config gave %v", unknown)
	}
}
