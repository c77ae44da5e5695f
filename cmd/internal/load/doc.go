// Package load generates and checks benchmark traffic for any broker that has a Driver.
//
// A Run numbers and stamps every body that it sends, so a reader can prove that each acknowledged
// message comes back intact. At a fixed rate, latency counts from the moment a message was due rather
// than from when the sender got round to it, so a stall is charged to every message that it held up.
//
// One goroutine sends for a Run. Drivers may acknowledge and deliver from any goroutine.
package load
