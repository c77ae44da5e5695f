package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"regexp"
	"slices"
	"time"

	"github.com/troupemq/troupe/cmd/internal/load"
)

var floor = &system{
	name:  "Floor",
	ready: regexp.MustCompile(`ready (\S+)\n`),
	command: func(ctx context.Context, l *lab, dir string, d durability) (*exec.Cmd, error) {
		binary, err := l.binary(ctx, "github.com/troupemq/troupe/cmd/peers/floor")
		return exec.CommandContext(ctx, binary, dir, string(d)), err
	},
	dial: func(_ context.Context, address string, _ mode) (load.Driver, error) { return floorDriver(address), nil },
}

// floorDriver is the floor's address. It can send, and read back what was sent.
type floorDriver string

func (floorDriver) CreateTopic(context.Context, string, int) error { return nil }
func (floorDriver) Close() error                                   { return nil }

func (floorDriver) Consume(context.Context, string, func([]byte)) error { return errors.ErrUnsupported }

func (d floorDriver) open(ctx context.Context, verb, topic string) (net.Conn, error) {
	conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", string(d))
	if err == nil {
		_, err = fmt.Fprintln(conn, verb, topic)
	}
	return conn, err
}

func (d floorDriver) Read(ctx context.Context, topic string, receive func([]byte)) error {
	conn, err := d.open(ctx, "read", topic)
	if err != nil {
		return err
	}
	defer conn.Close()
	in := bufio.NewReaderSize(conn, 1<<20)
	var body []byte
	for {
		size, err := readNumber(in)
		if errors.Is(err, io.EOF) {
			<-ctx.Done()
			return nil
		}
		if err == nil {
			body = slices.Grow(body[:0], size)[:size]
			_, err = io.ReadFull(in, body)
		}
		if err != nil {
			return err
		}
		receive(body)
	}
}

func readNumber(in *bufio.Reader) (int, error) {
	encoded, err := in.Peek(4)
	if err != nil {
		return 0, err
	}
	_, err = in.Discard(4)
	return int(binary.BigEndian.Uint32(encoded)), err
}

func (d floorDriver) Producer(ctx context.Context, topic string, inFlight int) (load.Producer, error) {
	conn, err := d.open(ctx, "send", topic)
	if err != nil {
		return nil, err
	}
	p := &floorProducer{conn: conn, bodies: make(chan []byte, inFlight), waiting: make(chan func(error), inFlight)}
	go p.write()
	go p.collect()
	return p, nil
}

type floorProducer struct {
	conn    net.Conn
	bodies  chan []byte
	waiting chan func(error)
}

func (p *floorProducer) Send(body []byte, done func(error)) {
	p.waiting <- done
	p.bodies <- body
}

// write ignores errors, since collect meets the same broken connection.
func (p *floorProducer) write() {
	out := bufio.NewWriterSize(p.conn, 256<<10)
	for body := range p.bodies {
		_, _ = out.Write(binary.BigEndian.AppendUint32(out.AvailableBuffer(), uint32(len(body))))
		if _, _ = out.Write(body); len(p.bodies) == 0 {
			_ = out.Flush()
		}
	}
}

func (p *floorProducer) collect() {
	defer p.conn.Close()
	in := bufio.NewReader(p.conn)
	var stored int
	var err error
	for done := range p.waiting {
		if stored == 0 && err == nil {
			_ = p.conn.SetReadDeadline(time.Now().Add(stallLimit)) // A broken connection fails the read.
			stored, err = readNumber(in)
		}
		stored--
		done(err)
	}
}

func (p *floorProducer) Close() error {
	close(p.bodies)
	close(p.waiting)
	return nil
}
