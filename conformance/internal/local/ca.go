package local

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// CA is a throwaway certificate authority.
type CA struct {
	KeyPair
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// KeyPair is a certificate and its key, in PEM.
type KeyPair struct{ Cert, Key []byte }

// NewCA makes a self-signed authority.
func NewCA(name string) *CA {
	ca := &CA{key: newKey()}
	ca.certificate = &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	ca.KeyPair = ca.sign(ca.certificate, ca.key)
	return ca
}

// Client issues a certificate for a Kubernetes user.
func (ca *CA) Client(user string, groups ...string) KeyPair {
	return ca.sign(&x509.Certificate{
		Subject:  pkix.Name{CommonName: user, Organization: groups},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, newKey())
}

// Server issues a certificate for 127.0.0.1, localhost and the given names.
func (ca *CA) Server(names ...string) KeyPair {
	return ca.sign(&x509.Certificate{
		Subject:  pkix.Name{CommonName: "localhost"},
		DNSNames: append([]string{"localhost"}, names...), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, newKey())
}

// ServerTLS serves as localhost, and verifies a client certificate if one is sent.
func (ca *CA) ServerTLS() *tls.Config {
	pair, clients := ca.Server(), x509.NewCertPool()
	clients.AppendCertsFromPEM(ca.Cert)
	return &tls.Config{
		Certificates: []tls.Certificate{must(tls.X509KeyPair(pair.Cert, pair.Key))},
		ClientCAs:    clients, ClientAuth: tls.VerifyClientCertIfGiven,
	}
}

func (ca *CA) sign(template *x509.Certificate, key *ecdsa.PrivateKey) KeyPair {
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	der := must(x509.CreateCertificate(rand.Reader, template, ca.certificate, key.Public(), ca.key))
	return KeyPair{pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), encodeKey(key)}
}

func newKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func encodeKey(key *ecdsa.PrivateKey) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(key))})
}

// must is for operations on values made here, which fail only through a bug.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
