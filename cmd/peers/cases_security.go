package main

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/troupemq/troupe/client"
	"github.com/troupemq/troupe/cluster/clustertest"
	"github.com/troupemq/troupe/cmd/internal/load"
	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/remote/frame"
)

// secured is TroupeMQ with TLS and logins on.
type secured struct {
	system
	secret string
	tls    *tls.Config
}

func (l *lab) secured() (s *secured, err error) {
	s = &secured{system: *troupe, secret: rand.Text()}
	identity, admin := filepath.Join(l.dir, l.unique("identity")), filepath.Join(l.dir, l.unique("admin"))
	s.name = "TroupeMQ with TLS and a login"
	s.command = func(ctx context.Context, l *lab, dir string, d durability) (*exec.Cmd, error) {
		command, err := troupe.command(ctx, l, dir, d)
		command.Args = append(command.Args, "--admin-file", admin, "--tls-cert", identity, "--tls-key", identity)
		return command, err
	}
	s.dial = func(ctx context.Context, address string, m mode) (load.Driver, error) {
		c, err := client.Dial(ctx, address, client.WithTimeout(stallLimit), client.WithCredentials("admin", s.secret), client.WithTLS(s.tls))
		return troupeDriver{&load.Troupe{Client: c}, m}, err
	}
	s.tls, err = clustertest.WriteIdentity(identity)
	return s, errors.Join(err, os.WriteFile(admin, []byte("admin:"+s.secret), 0o600))
}

func (l *lab) secureCase(ctx context.Context) error {
	s, err := l.secured()
	for _, size := range bodySizes {
		if err != nil {
			break
		}
		w := workload{synced, size, usualQueues, l.inFlight}
		sides := []*side{l.sendSide(&s.system, "", w), l.sendSide(troupe, "", w)}
		title := fmt.Sprintf("Send %d B, %d in flight, with and without TLS and a login", size, l.inFlight)
		err = l.compare(ctx, title, l.repeats, sides, goal{figure: perSecond, against: sides[1], atLeast: 0.8})
	}
	return err
}

const residentMiB = "resident MiB"

func (l *lab) connectionsCase(ctx context.Context) error {
	s, err := l.secured()
	if err != nil {
		return err
	}
	sides := []*side{l.connectionsSide(troupe, connectPlain), l.connectionsSide(&s.system, s.connect)}
	return l.compare(ctx, fmt.Sprintf("%d idle connections", l.connections), 1, sides,
		goal{figure: residentMiB, under: 256}, goal{figure: residentMiB, of: sides[1], under: 256})
}

func (l *lab) connectionsSide(s *system, connect func(context.Context, string) (net.Conn, error)) *side {
	return &side{Name: s.name, measure: func(ctx context.Context) ([]figure, error) {
		b, err := l.start(ctx, s, synced)
		if err != nil {
			return nil, err
		}
		defer b.discard()
		var open []net.Conn
		defer func() {
			for _, conn := range open {
				_ = conn.Close()
			}
		}()
		for range l.connections {
			conn, err := connect(ctx, b.address)
			if conn != nil {
				open = append(open, conn)
			}
			if err != nil {
				return nil, err
			}
		}
		idle, err := b.meter(func() error {
			time.Sleep(l.duration)
			_, err := exchange(open[0], "", ping) // The oldest is still served.
			return err
		})
		return []figure{mib(residentMiB, idle.resident)}, err
	}}
}

var ping = &messages.Request{Id: 1, Body: &messages.Request_Ping{Ping: &messages.Ping{}}}

func connectPlain(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err == nil {
		_, err = exchange(conn, frame.Preface, ping)
	}
	return conn, err
}

func (s *secured) connect(ctx context.Context, address string) (net.Conn, error) {
	conn, err := (&tls.Dialer{Config: s.tls}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	login := &messages.LogIn{User: "admin"}
	request := &messages.Request{Id: 1, Body: &messages.Request_LogIn{LogIn: login}}
	reply, err := exchange(conn, frame.Preface, request)
	if err == nil {
		login.Proof = messages.LoginProof(login.User, []byte(s.secret), reply.GetChallenge())
		_, err = exchange(conn, "", request)
	}
	return conn, err
}

func exchange(conn net.Conn, preface string, request *messages.Request) (*messages.Reply, error) {
	encoded, _ := frame.AppendRequest([]byte(preface), request) // It is small.
	_ = conn.SetDeadline(time.Now().Add(stallLimit))
	if _, err := conn.Write(encoded); err != nil {
		return nil, err
	}
	reply, err := frame.NewReader(conn).ReadReply()
	if reply.GetFailure() != nil {
		return nil, reply.Failure
	}
	return reply, err
}
