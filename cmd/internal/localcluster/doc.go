// Package localcluster runs the nodes of a cluster as child processes on loopback, for troupe cluster local,
// fault experiments, benchmarks and tests.
//
// Its folder holds the cluster key, and for each node a data directory and a log. Each child's stdin is a
// pipe that only this process holds open, and a child stops when it closes, so none outlives its parent
// however that ends. A Node's methods are safe for concurrent use; Add and Close are for one goroutine.
package localcluster
