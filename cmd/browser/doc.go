// Package browser tests the web console in Chromium, which must be on the PATH or named by CHROMIUM. It is a
// module of its own so that the browser's driver stays out of the broker's dependencies.
package browser
