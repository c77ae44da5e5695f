// Package wire encodes and decodes RocketMQ's remoting protocol, for servers and clients alike.
//
// Numbers are big-endian. A frame is
//
//	length of the rest 4, header encoding 1 (0 JSON, 1 binary), header length 3, header, body
//
// A Decoder and a Builder allocate nothing once warm. Bodies that hold JSON go through Marshal and Unmarshal,
// which know the forms that Java's fastjson adds to the standard. Bad input gives a *messages.Failure.
//
// Nothing here is safe for concurrent use, except the plain functions.
package wire
