// Package history records what clients saw of a cluster under faults, and checks it against the promises.
//
// It is pure: no clock, disk or network, so experiments on real processes and simulations share it. Times
// count from the start of a run, on one clock. A check relies only on what certainly happened before what,
// never on how long something took, so a slow machine raises no alarm. A History is not safe for concurrent use.
package history
