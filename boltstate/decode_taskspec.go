package boltstate

import (
	"bytes"
	"cmp"
)

func (d *decoder) taskSpec(g *group) (t Task, services []Service) {
	var asks TemplateNeeds
	var consul consulBlock
	var plugin CSIPlugin
	var kind, image []byte
	var consulIdentities []string
	for name := range d.Members() {
		switch string(name) {
		case "Name":
			t.Name = d.Text()
		case "Driver":
			t.Driver = d.Text()
		case "Leader":
			t.Leader = d.Bool()
		case "Kind":
			kind = d.Bytes()
		case "Config":
			image = d.image()
		case "Services":
			services = d.services(g)
		case "Templates":
			for i := range d.Elements() {
				t.HasTemplates = true
				asks |= d.template(&t, i)
			}
		case "Artifacts":
			d.artifacts(&t)
		case "DispatchPayload":
			if file := d.stringMember("File"); file != "" {
				t.Given.add(GivenFile{Kind: FilePayload, Path: "local/" + file})
			}
		case "Identity":
			d.identity(&t.Given)
		case "Resources":
			for name := range d.Members() {
				switch string(name) {
				case "SecretsMB":
					t.SecretsMB = d.Int()
				case "Devices":
					for range d.Elements() {
						t.HasDevices = true
					}
				case "MemoryMaxMB":
					t.NoMemoryLimit = d.Int() < 0
				}
			}
		case "LogConfig":
			if !d.AtNil() {
				g.logConfigs++
			}
		case "CSIPluginConfig":
			t.IsCSIPlugin = !d.AtNil()
			for name := range d.Members() {
				if string(name) == "HealthTimeout" {
					plugin.HealthTimeout = d.Duration()
				}
			}
		case "RestartPolicy":
			for name := range d.Members() {
				switch string(name) {
				case "Attempts":
					t.NeverRestarts = d.Int() == 0
				case "Delay":
					plugin.RestartDelay = d.Duration()
				}
			}
		case "Consul":
			consul = d.consulBlock()
		case "ShutdownDelay":
			t.ShutdownDelay = d.Duration()
		case "KillTimeout":
			t.KillTimeout = d.Duration()
		case "Secrets":
			t.SecretProviders = d.secretProviders()
			t.HasSecrets = len(t.SecretProviders) > 0
		case "Identities":
			consulIdentities = d.taskIdentities(&t)
		case "Vault":
			if t.HasVault = !d.AtNil(); t.HasVault {
				d.vault(&t)
			}
		case "Lifecycle":
			for name := range d.Members() {
				switch string(name) {
				case "Hook":
					t.Hook = d.Text()
				case "Sidecar":
					t.Sidecar = d.Bool()
				}
			}
		}
	}
	for i := range services {
		services[i].Task = t.Name
	}
	if t.IsCSIPlugin {
		t.CSIPlugin = plugin
	}
	consul.applyTo(services)
	g.hasIdentities = g.hasIdentities || t.HasIdentities
	for _, identity := range consulIdentities {
		g.settings.ConsulLogins = append(g.settings.ConsulLogins, taskLogin(t.Name, identity))
	}
	t.ConsulCluster, t.Envoy = consul.cluster, envoyOf(kind, image)
	t.Given.ConnectNative = bytes.HasPrefix(kind, []byte("connect-native:"))
	t.noteTemplates(asks)
	return t, services
}

func (d *decoder) secretProviders() (providers []string) {
	for range d.Elements() {
		provider := d.stringMember("Provider")
		if provider != "nomad" && provider != "vault" {
			provider = "plugin"
		}
		providers = append(providers, provider)
	}
	return providers
}

func (d *decoder) vault(t *Task) {
	t.VaultCluster = defaultCluster
	token := GivenFile{Kind: FileVaultToken, Path: "secrets/vault_token"}
	for name := range d.Members() {
		switch string(name) {
		case "Cluster":
			t.VaultCluster = cmp.Or(d.Text(), defaultCluster)
		case "ChangeMode":
			t.VaultNeverRestarts = cmp.Or(d.Text(), "restart") != "restart" || t.VaultNeverRestarts
		case "AllowTokenExpiration":
			t.VaultNeverRestarts = d.Bool() || t.VaultNeverRestarts
		case "DisableFile":
			if d.Bool() {
				token.Path = ""
			}
		}
	}
	t.Given.add(token)
}
