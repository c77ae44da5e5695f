// Package config turns a RocketMQ-style broker.conf, TROUPE_* environment variables and flags into a
// node's settings. Each of the three overrides the one before it.
//
// The table in settings.go drives all of them, and the list of effective settings: a new setting is one
// row there, and one in docs/configuration.md. A row takes precedence over the list of RocketMQ's keys
// that have no effect.
package config
