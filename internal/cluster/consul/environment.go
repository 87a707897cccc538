package consul

import (
	"cmp"
	"os"
	"strconv"

	"github.com/hashicorp/consul/api"
)

// variable returns one of this process's CONSUL_* variables, or else the agent's. A
// hook has the unit's by itself, but a person's shell does not.
func (o Options) variable(name string) string {
	return cmp.Or(os.Getenv(name), o.Agent.ConsulEnv[name])
}

// fromEnvironment returns the settings that the variables give, all but the address and the basic authentication.
func (o Options) fromEnvironment() *api.Config {
	config := api.DefaultConfig()
	files := &config.TLSConfig
	for name, setting := range map[string]*string{
		api.HTTPNamespaceEnvName: &config.Namespace, api.HTTPPartitionEnvName: &config.Partition, api.HTTPTLSServerName: &files.Address,
		api.HTTPCAFile: &files.CAFile, api.HTTPCAPath: &files.CAPath, api.HTTPClientCert: &files.CertFile, api.HTTPClientKey: &files.KeyFile,
	} {
		*setting = o.variable(name)
	}
	// The agent's file would outrank a token that a person has given.
	if config.Token == "" && config.TokenFile == "" {
		config.Token, config.TokenFile = o.variable(api.HTTPTokenEnvName), o.variable(api.HTTPTokenFileEnvName)
	}
	if on, _ := strconv.ParseBool(o.variable(api.HTTPSSLEnvName)); on {
		config.Scheme = "https"
	}
	if verify, err := strconv.ParseBool(o.variable(api.HTTPSSLVerifyEnvName)); err == nil {
		files.InsecureSkipVerify = !verify
	}
	return config
}
