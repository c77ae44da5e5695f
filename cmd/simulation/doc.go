// Package simulation runs a broker group's real actors, Raft and store on a simulated clock, disk and
// network, under faults that a seed chooses and replays exactly. See docs/simulation.md.
//
// It is all test code, since only a test can have a virtual clock (testing/synctest) and seed the source of
// Raft's election jitter (testing/cryptotest). One seed runs at a time in a process.
package simulation
