package show

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// Table lines cells up in columns. Nothing is written until Flush.
type Table struct{ out *tabwriter.Writer }

// NewTable starts a table. Without headings it has no heading row.
func NewTable(out io.Writer, headings ...any) Table {
	table := Table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		table.Row(headings...)
	}
	return table
}

// Row adds a row. Each cell is printed as fmt.Sprint does, and made Safe.
func (t Table) Row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = Safe(fmt.Sprint(cell))
	}
	fmt.Fprintln(t.out, strings.Join(texts, "\t"))
}

// Flush writes the table.
func (t Table) Flush() error { return t.out.Flush() }
