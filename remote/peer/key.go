package peer

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"net"
	"strings"

	"github.com/troupemq/troupe/messages"
)

// minKeyLength refuses keys that are surely too short: anyone who can connect can test guesses offline.
const minKeyLength = 16

// ErrWrongKey is why a node of another cluster is refused. Its code is CODE_UNAUTHENTICATED.
var ErrWrongKey error = messages.Fail(messages.Code_CODE_UNAUTHENTICATED,
	"the two nodes have different cluster keys; give every node of a cluster the same one")

// NewKey returns a random cluster key.
func NewKey() string { return rand.Text() }

// newTLSConfig serves both ends. Every node derives the same key pair, and accepts only its own public key.
func newTLSConfig(key string) (*tls.Config, error) {
	key = strings.TrimSpace(strings.TrimPrefix(key, "\uFEFF")) // It has usually been in a file.
	if len(key) < minKeyLength {
		return nil, fmt.Errorf("the cluster key has %d characters; it needs at least %d random ones", len(key), minKeyLength)
	}
	seed, err := hkdf.Key(sha256.New, []byte(key), nil, "troupe peer identity 1", ed25519.SeedSize)
	if err != nil {
		return nil, fmt.Errorf("derive the node's identity: %w", err)
	}
	private := ed25519.NewKeyFromSeed(seed)
	public := private.Public().(ed25519.PublicKey)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, fmt.Errorf("make the node's certificate: %w", err)
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:   tls.RequireAnyClientCert,
		// Names, issuers and dates mean nothing here. TLS still makes the other side prove that it holds its key.
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection pins the key.
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return ErrWrongKey
			}
			return nil
		},
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}, nil
}

// explainAlert turns the other side's refusal of our certificate into its cause. crypto/tls exports no
// type for alerts received.
func explainAlert(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" && op.Err.Error() == "tls: bad certificate" {
		return ErrWrongKey
	}
	return err
}
