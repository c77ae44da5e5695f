package access

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"
)

// rereadAfter is how old the files' contents may be at a handshake.
const rereadAfter = time.Second

// TLSFiles names PEM files. With ClientCA, clients need a certificate that it has signed.
type TLSFiles struct{ Certificate, Key, ClientCA string }

type certificates struct {
	files TLSFiles
	log   *slog.Logger

	mu       sync.Mutex
	read     time.Time
	contents []byte
	config   *tls.Config
}

// ServerTLS returns a configuration that follows the files. While they are faulty, as they are halfway
// through a renewal, it keeps the last good ones.
func ServerTLS(files TLSFiles, log *slog.Logger) (*tls.Config, error) {
	c := &certificates{files: files, log: log}
	if err := c.load(); err != nil {
		return nil, err
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: c.current}, nil
}

func (c *certificates) current(*tls.ClientHelloInfo) (*tls.Config, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.read) >= rereadAfter {
		if err := c.load(); err != nil {
			c.log.Error("keeping the earlier certificates", "error", err)
		}
	}
	return c.config, nil
}

func (c *certificates) load() error {
	c.read = time.Now()
	var pem [3][]byte
	for i, name := range []string{c.files.Certificate, c.files.Key, c.files.ClientCA} {
		var err error
		if pem[i], err = os.ReadFile(name); err != nil && name != "" {
			return fmt.Errorf("TLS: %w", err)
		}
	}
	contents := bytes.Join(pem[:], nil)
	if c.config != nil && bytes.Equal(contents, c.contents) {
		return nil
	}
	if err := CheckPrivate(c.files.Key); err != nil && c.config == nil {
		return fmt.Errorf("TLS: %w", err)
	} else if err != nil { // Refusing a renewal would hide nothing, and would let the certificate expire.
		c.log.Error("the renewed TLS key is exposed", "error", err)
	}
	pair, err := tls.X509KeyPair(pem[0], pem[1])
	if err != nil {
		return fmt.Errorf("the certificate %s and its key %s: %w", c.files.Certificate, c.files.Key, err)
	}
	// Without tickets, a client whose authority has been removed cannot resume its way back in.
	config := &tls.Config{
		MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
	}
	if c.files.ClientCA != "" {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM(pem[2]) {
			return fmt.Errorf("%s has no certificate in PEM format", c.files.ClientCA)
		}
	}
	c.contents, c.config = contents, config
	return nil
}
