// Package disk is the store's only way to the file system, so that faults can be injected below it.
//
// OS is the real thing. Faulty wraps real files and can make them slow, failing or full, or cut their
// power. Both are safe for concurrent use.
package disk
