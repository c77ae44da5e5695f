// Package admin is the operator's API: all that the troupe command and the console do to a running cluster.
//
// A [Client] inspects and changes consumer groups, finds messages, redrives dead letters, settles
// transactions, and manages users, nodes and backups. Its errors are those of package client.
//
// Most calls ask every broker group and merge the answers. Where some do not answer, a call returns what
// the others said with a [client.PartialError]. Changes that cannot be undone come in two steps, so that
// the first can be shown to a person: [Client.PlanReset] and [Client.Reset], [Client.SelectDeadLetters] and
// [Client.Purge], [BrokerGroup.PlanPromotion] and [Client.Promote].
package admin
