package rpc

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/fsutil"
)

// maxPEMBytes bounds a certificate or key file.
const maxPEMBytes = 4 << 20

// TLSError is a handshake that one side or the other refused.
type TLSError struct{ Err error }

func (e *TLSError) Error() string { return "failed the TLS handshake: " + e.Err.Error() }
func (e *TLSError) Unwrap() error { return e.Err }

// TLSConfig trusts the servers that the agent would trust, and presents the
// agent's certificate. It is nil if the agent uses no TLS for RPC.
func TLSConfig(agent agentconf.TLS, region string) (*tls.Config, error) {
	if !agent.RPC {
		return nil, nil
	}
	authority, err := fsutil.ReadFile(agent.CAFile, maxPEMBytes)
	if err != nil {
		return nil, fmt.Errorf("tls.ca_file: %w", err)
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool()}
	if !config.RootCAs.AppendCertsFromPEM(authority) {
		return nil, fmt.Errorf("tls.ca_file: %s holds no certificate", agent.CAFile)
	}
	if agent.CertFile != "" && agent.KeyFile != "" {
		pair, err := loadPair(agent.CertFile, agent.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("tls.cert_file and tls.key_file: %w", err)
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	if agent.VerifyServerHostname {
		config.ServerName = "server." + region + ".nomad"
		return config, nil
	}
	// Any name will do, which crypto/tls allows only by leaving the chain to its caller.
	config.InsecureSkipVerify = true //nolint:gosec // verifyChain does the rest.
	config.VerifyConnection = func(s tls.ConnectionState) error { return verifyChain(s.PeerCertificates, config.RootCAs) }
	return config, nil
}

func loadPair(certFile, keyFile string) (tls.Certificate, error) {
	cert, certErr := fsutil.ReadFile(certFile, maxPEMBytes)
	key, keyErr := fsutil.ReadFile(keyFile, maxPEMBytes)
	if certErr != nil {
		return tls.Certificate{}, certErr
	} else if keyErr != nil {
		return tls.Certificate{}, keyErr
	}
	return tls.X509KeyPair(cert, key)
}

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	if len(chain) == 0 {
		return errors.New("the server has no certificate")
	}
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	_, err := chain[0].Verify(options)
	return err
}
