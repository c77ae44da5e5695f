// Command floor is about the least that a broker can do for a send: read frames from a socket, append
// them to a file, sync if asked, and say how many it stored. All that arrives during one sync shares the
// next. It has no index, checksum or recovery, so it shows a practical ceiling and is no product.
//
// Usage: floor DIR sync|async
//
// A connection starts with the line "send TOPIC" or "read TOPIC". A frame is a 4-byte length and a body.
// A sender gets 4-byte counts of stored frames, and a reader gets the frames that the file holds.
package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: floor DIR sync|async")
	}
	dir, err := os.OpenRoot(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("ready", listener.Addr())
	for {
		conn, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		go func() {
			if err := serve(conn, dir, os.Args[2] == "sync"); err != nil && !errors.Is(err, io.EOF) {
				log.Print(err)
			}
		}()
	}
}

func serve(conn net.Conn, dir *os.Root, sync bool) error {
	defer conn.Close()
	in := bufio.NewReaderSize(conn, 1<<20)
	var verb, topic string
	if _, err := fmt.Fscanln(in, &verb, &topic); err != nil {
		return err
	}
	file, err := dir.OpenFile(topic, os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if verb == "read" {
		_, err = io.Copy(conn, file)
		return err
	}
	for {
		frames, count, err := wholeFrames(in)
		if err != nil {
			return err
		}
		if _, err = file.Write(frames); err == nil && sync {
			err = file.Sync()
		}
		if err != nil {
			return err
		}
		_, _ = in.Discard(len(frames)) // They are buffered.
		if _, err := conn.Write(binary.BigEndian.AppendUint32(nil, count)); err != nil {
			return err
		}
	}
}

// wholeFrames waits for one frame, and returns all that are complete without consuming them.
func wholeFrames(in *bufio.Reader) (frames []byte, count uint32, err error) {
	for {
		buffered, _ := in.Peek(in.Buffered())
		for rest := buffered; len(rest) >= 4 && len(rest) >= 4+int(binary.BigEndian.Uint32(rest)); count++ {
			rest = rest[4+binary.BigEndian.Uint32(rest):]
			frames = buffered[:len(buffered)-len(rest)]
		}
		if count > 0 {
			return frames, count, nil
		}
		if _, err := in.Peek(len(buffered) + 1); err != nil {
			return nil, 0, err
		}
	}
}
