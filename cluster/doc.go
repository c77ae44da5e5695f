// Package cluster starts a TroupeMQ node, alone or as one of many. It is the API for embedding a broker: see
// [Start]. [Inspect] and [Restore] work on a stopped node's data directory.
//
// A node holds replicas of some broker groups and accepts every request: the router hands each to the
// virtual actor or replica that serves it, here or on the group's leader. Four actors keep the node
// in its cluster. The Reporter sends its heartbeats; the NameServer builds routes from everyone's; the
// Steward makes its replicas, and the groups that it leads, match the catalog's layout; and the Lobby
// holds requests through an election.
//
// None of them decides who may write. Only Raft does.
package cluster
