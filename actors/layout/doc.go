// Package layout decides which nodes hold each broker group, and how a group gets there.
//
// It is pure. Broker group 0 applies the changes here to a copy of the catalog's Layout, which says what
// is wanted. Each group's leader then takes one safe Step at a time from its membership towards that.
package layout
