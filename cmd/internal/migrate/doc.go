// Package migrate copies a live RocketMQ cluster's topics, groups, retained messages and progress into TroupeMQ.
// It changes nothing at the source.
//
// It keeps no file. Each copy carries a mark that names its original, so a run finds where the last one ended by
// reading the end of each queue. Copies are stored only if the queue still ends where the run last saw it end, so
// neither a killed run's last send nor a second run at the same time can double a message. A ledger topic
// keeps the latest marks for when the target has deleted their messages.
//
// A lane is one queue of the source, and a track is one queue of the target. Each lane has a track to itself,
// except that retry and dead-letter lanes share when the target has fewer broker groups. A track belongs to one
// goroutine at a time.
package migrate
