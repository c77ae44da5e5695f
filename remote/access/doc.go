// Package access decides who a client is and what it may do, whatever its protocol.
//
// A protocol proves a client's secret through Guard.Verify and puts the resulting Login on the Origin of its
// requests. Guard.Check then passes or refuses each by the rules in rules.go; a kind of request without a rule
// is refused. Accounts come from the catalog, apart from those that a node is started with.
//
// A Guard is safe for any goroutine, and takes no lock on the way of a request that it passes.
package access
