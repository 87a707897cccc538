package forecast

import (
	"slices"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
)

func TestAVolumeNeedsItsPluginInTime(t *testing.T) {
	const userID = "bbbbbbbb-0000-4000-8000-000000000000"
	for name, c := range map[string]struct {
		plugin             boltstate.CSIPlugin
		downtime           time.Duration
		ofPlugin, ofVolume Fate
	}{
		"in time":            {boltstate.CSIPlugin{ID: "ebs", HealthTimeout: time.Minute, RestartDelay: 15 * time.Second}, time.Second, Restarts, Restarts},
		"Nomad's defaults":   {boltstate.CSIPlugin{ID: "ebs", HealthTimeout: 30 * time.Second, RestartDelay: 15 * time.Second}, time.Second, Unknown, Unknown},
		"a long delay":       {boltstate.CSIPlugin{ID: "ebs", HealthTimeout: time.Hour, RestartDelay: time.Minute}, time.Second, Restarts, Unknown},
		"another plugin":     {boltstate.CSIPlugin{ID: "nfs", HealthTimeout: time.Minute}, time.Second, Restarts, Unknown},
		"the plugin is lost": {boltstate.CSIPlugin{ID: "ebs", HealthTimeout: time.Minute}, time.Minute, Lost, Unknown},
	} {
		rows := predict(t, inDocker, away(c.downtime), reboot, func(m *machine) {
			user, task := *m.local, *m.task
			task.Driver, task.Handle = "raw_exec", nil
			user.ID, user.JobID, user.Tasks, user.Disconnect = userID, "db", []boltstate.Task{task}, boltstate.Disconnect{LostAfter: time.Hour, Replace: new(false)}
			user.CSIRequested, user.CSIMounted = []string{"data"}, []boltstate.CSIVolume{{Request: "data", PluginID: "ebs"}}
			dir := m.Host.Directories[0]
			dir.AllocID, dir.Path, dir.Mounts = userID, "/data/alloc/"+userID, nil
			m.State.Allocs, m.Host.Directories = append(m.State.Allocs, &user), append(m.Host.Directories, dir)
			m.task.IsCSIPlugin, m.task.CSIPlugin = true, c.plugin
		}).Forecast
		user := slices.IndexFunc(rows, func(a Alloc) bool { return a.AllocID == userID })
		if rows[user].Fate != c.ofVolume || rows[1-user].Fate != c.ofPlugin {
			t.Errorf("%s: %+v", name, rows)
		}
	}
}
