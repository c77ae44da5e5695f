// Package show writes text for people and JSON for scripts. Text that came from users passes through
// Safe on its way to a terminal, so that it cannot move the cursor or pose as other output.
package show
