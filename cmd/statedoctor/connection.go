package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hashicorp/nomad/api"

	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/settings"
)

// clusterOptions lays the flags over the NOMAD_* variables.
func (p *program) clusterOptions(o *options, tolerate func(error) error) (*cluster.Options, error) {
	env, given := api.DefaultConfig(), o.connection
	servers := &cluster.Options{
		Address:  cmp.Or(given.address, os.Getenv("NOMAD_ADDR")),
		Region:   cmp.Or(given.region, env.Region),
		HTTPAuth: os.Getenv("NOMAD_HTTP_AUTH"),
		TLS: api.TLSConfig{
			CACert:        cmp.Or(given.tls.CACert, env.TLSConfig.CACert),
			CAPath:        cmp.Or(given.tls.CAPath, env.TLSConfig.CAPath),
			ClientCert:    cmp.Or(given.tls.ClientCert, env.TLSConfig.ClientCert),
			ClientKey:     cmp.Or(given.tls.ClientKey, env.TLSConfig.ClientKey),
			TLSServerName: cmp.Or(given.tls.TLSServerName, env.TLSConfig.TLSServerName),
			Insecure:      given.tls.Insecure || env.TLSConfig.Insecure,
		},
		ConsulAddress: given.consulAddress,
		Dial:          p.dial,
	}
	var err error
	if servers.Token, err = p.token(o, env.SecretID, tolerate); err != nil {
		return nil, err
	}
	if err := servers.Validate(); err != nil {
		if tolerate(err) != nil {
			return nil, err
		}
		servers.Address, servers.TLS = "", api.TLSConfig{}
	}
	return servers, nil
}

// token is the first of --token, --token-file, the variable's and the usual file's.
func (p *program) token(o *options, variable string, tolerate func(error) error) (string, error) {
	if o.connection.token != "" {
		return typedToken("--token", o.connection.token, tolerate)
	}
	// An empty --token leaves out the files.
	if path := o.connection.tokenFile; path != "" && !o.has("token") {
		token, err := settings.ReadToken(path)
		if token != "" || err != nil && tolerate(err) != nil {
			return token, err
		}
		return typedToken("NOMAD_TOKEN", variable, tolerate)
	}
	if token, err := typedToken("NOMAD_TOKEN", variable, tolerate); token != "" || err != nil || o.has("token") {
		return token, err
	}
	token, err := settings.ReadToken(filepath.Join(p.root, settings.TokenPath))
	// Only root may read the usual file, and any user may scan a copy.
	if err == nil || errors.Is(err, settings.ErrNoTokenFile) || errors.Is(err, fs.ErrPermission) {
		return token, nil
	}
	return "", tolerate(err)
}

func typedToken(source, typed string, tolerate func(error) error) (string, error) {
	token, err := settings.CleanToken(typed)
	if err != nil {
		return "", tolerate(fmt.Errorf("%s %w", source, err))
	}
	return token, nil
}
