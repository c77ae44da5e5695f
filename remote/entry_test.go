package remote_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/remote"
	"github.com/troupemq/troupe/remote/access"
	"github.com/troupemq/troupe/remote/frame"
)

// opening connects and writes some bytes.
func opening(t *testing.T, r *rig, sent ...[]byte) *frame.Reader {
	t.Helper()
	conn, err := net.Dial("tcp", r.address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	if _, err := conn.Write(slices.Concat(sent...)); errors.Join(err, conn.SetDeadline(time.Now().Add(patience))) != nil {
		t.Fatal(err)
	}
	return frame.NewReader(conn)
}

func endsWith(t *testing.T, replies *frame.Reader, phrase string) {
	t.Helper()
	if reply, err := replies.ReadReply(); err != nil || reply.Id != 0 || !strings.Contains(reply.Failure.GetMessage(), phrase) {
		t.Errorf("got %v, %v; want a last word with %q", reply, err, phrase)
	}
}

func TestStrangersGetLittleTimeAndRoom(t *testing.T) {
	t.Parallel()
	guard := access.NewGuard(access.Policy{RequireLogin: true}, slog.New(slog.DiscardHandler))
	r, preface := newRig(t, remote.Options{Guard: guard, LoginTimeout: time.Second}), []byte(frame.Preface)
	silent, greeted := opening(t, r), opening(t, r, preface)
	endsWith(t, opening(t, r, preface, frame.AppendPrefix(nil, frame.Size{Records: 1 << 20})), "requires a user name")
	endsWith(t, greeted, "limit of 1s")
	if _, err := silent.ReadReply(); !errors.Is(err, io.EOF) {
		t.Errorf("a silent connection ended with %v", err)
	}
}

func TestConnectionsAreLimited(t *testing.T) {
	t.Parallel()
	r := newRig(t, remote.Options{MaxConnections: 1})
	opening(t, r, []byte(frame.Preface))
	endsWith(t, opening(t, r), "limit of 1 connections")
}

func TestAHeaderOfTinyMessagesIsRefusedBeforeItIsDecoded(t *testing.T) {
	t.Parallel()
	const acquire, queues = 12<<3 | 2, 3<<3 | 2
	leases := bytes.Repeat([]byte{queues, 0}, 300_000)
	header := append(binary.AppendUvarint([]byte{acquire}, uint64(len(leases))), leases...)
	r := newRig(t, remote.Options{})
	endsWith(t, opening(t, r, []byte(frame.Preface), frame.AppendPrefix(nil, frame.Size{Header: len(header)}), header), "the limit is 262144")
}

func TestAProofIsGoodOnlyForItsChallenge(t *testing.T) {
	t.Parallel()
	user := &messages.User{Name: "u", Secret: []byte("a secret")}
	r := newRig(t, remote.Options{Guard: access.NewGuard(access.Policy{Own: []*messages.User{user}}, slog.New(slog.DiscardHandler))})
	step := func(proof []byte) []byte {
		encoded, _ := frame.AppendRequest(nil, &messages.Request{Id: 1, Body: &messages.Request_LogIn{LogIn: &messages.LogIn{User: "u", Proof: proof}}})
		return encoded
	}
	endsWith(t, opening(t, r, []byte(frame.Preface), step(messages.LoginProof("u", user.Secret, nil))), "must first ask")
	overheard, err := opening(t, r, []byte(frame.Preface), step(nil)).ReadReply()
	if err != nil {
		t.Fatal(err)
	}
	replayed := opening(t, r, []byte(frame.Preface), step(nil), step(messages.LoginProof("u", user.Secret, overheard.GetChallenge())))
	if _, err := replayed.ReadReply(); err != nil {
		t.Fatal(err)
	}
	endsWith(t, replayed, "secret is wrong")
}
