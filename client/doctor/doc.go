// Package doctor says why a cluster or its consumers are unwell, and what to do about it.
//
// Its rules are pure functions of one admin.Overview, so a finding needs no history and the same
// overview always gives the same findings. Examine takes the overview, and names the messages concerned.
package doctor
