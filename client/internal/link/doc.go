// Package link is a client's way to a cluster. It keeps a connection to each node in use, caches routes,
// and chooses the node for each request.
//
// Every call gets exactly one reply. Where the broker gives none, the link makes one: CODE_UNAVAILABLE
// if the request never left, CODE_INTERRUPTED if its connection broke or its broker group changed leader,
// and CODE_TIMEOUT at its deadline. Start never blocks, so actors can use it; Ask blocks and retries.
// A Link is safe to share.
package link
