package grpc

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"time"
)

var protocols = []string{"h2"}

// serverTLS adds HTTP/2 to the node's configuration. A node without one makes up a certificate, because the
// Java client starts with TLS, and verifies nothing, unless it is told otherwise.
func serverTLS(configured *tls.Config) (*tls.Config, error) {
	if configured == nil {
		certificate, err := selfSigned()
		return &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: protocols, Certificates: []tls.Certificate{certificate}}, err
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		current, err := configured.GetConfigForClient(hello)
		if err == nil {
			current = current.Clone()
			current.NextProtos = protocols
		}
		return current, err
	}}, nil
}

func selfSigned() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	now := time.Now()
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "TroupeMQ"}, NotBefore: now.AddDate(0, 0, -1), NotAfter: now.AddDate(10, 0, 0)}
	encoded, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{encoded}, PrivateKey: key}, err
}
