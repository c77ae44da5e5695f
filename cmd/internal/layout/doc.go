// Package layout holds the tests that keep the repository's shape: its top-level folders, the
// direction of its imports, the links between its pages, and a go.mod that `go install` accepts.
package layout
