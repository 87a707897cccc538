package node

import "testing"

func TestChangeIn(t *testing.T) {
	for _, c := range []struct {
		change           Change
		yes, no, unknown []string
	}{
		{
			ReservationsInRun,
			[]string{"1.9.4", "1.10.0", "2.0.5", "1.8.8+ent", "1.8.8", "1.7.19+ent", "1.8.9+ent.fips1402", "1.9.5-dev"},
			[]string{"1.9.3", "1.9.0+ent", "1.8.7+ent", "1.7.7", "1.6.15+ent", "0.12.0"},
			[]string{"", "unknown", "1.9.4-rc.1", "1.8.8-dev+ent"},
		},
		{ReservationsMigrated, []string{"1.9.7", "1.8.11+ent", "1.7.19+ent"}, []string{"1.9.6", "1.8.10+ent", "1.7.18+ent"}, nil},
		{NetworkMustBeRecorded, []string{"1.11.0", "1.10.6+ent", "1.8.18+ent"}, []string{"1.10.5", "1.9.13+ent", "1.8.17+ent"}, []string{"1.11.0-beta.1"}},
		{SparesReusedPID, []string{"1.9.2", "1.8.6+ent", "1.7.15+ent"}, []string{"1.9.1", "1.8.5+ent", "1.7.14+ent"}, nil},
		{ServerRemovesServices, []string{"1.8.0", "1.7.8+ent", "1.6.11+ent"}, []string{"1.7.7", "1.6.10", "1.5.17"}, nil},
		{ChecksNetwork, []string{"1.9.5", "1.8.10+ent", "1.7.18+ent"}, []string{"1.9.4", "1.8.9+ent", "1.7.17+ent"}, nil},
		{RemountsSecrets, []string{"2.0.5", "1.11.9+ent", "1.10.15+ent"}, []string{"2.0.4", "1.11.8+ent", "1.10.14+ent"}, nil},
	} {
		for want, releases := range map[Truth][]string{Yes: c.yes, No: c.no, Unknown: c.unknown} {
			for _, release := range releases {
				if got := c.change.In(release); got != want {
					t.Errorf("the change of %v in %q: got %v, want %v", c.change, release, got, want)
				}
			}
		}
	}
	if got := ReservationsInRun.String(); got != "1.9.4 (or 1.8.8+ent, 1.7.16+ent)" {
		t.Errorf("got %q", got)
	}
}

func TestOneReleaseRestartsVaultTasks(t *testing.T) {
	for release, want := range map[string]Truth{
		"1.11.3": No, "2.0.0": No, "2.0.4": No, "2.0.5": Yes, "2.0.5+ent": Yes, "2.0.6": No, "2.1.0": No, "2.0.6-dev": Unknown, "": Unknown,
	} {
		if got := RestartsVaultTasks(release); got != want {
			t.Errorf("%q: got %v, want %v", release, got, want)
		}
	}
}
