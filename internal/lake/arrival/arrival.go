// Package arrival is the order in which a merge strings files together, and so the one that predictions must assume.
package arrival

import (
	"cmp"

	"github.com/sastrugi/sastrugi/lake"
)

// Compare puts older files first, and those of one commit in the order of their paths.
func Compare(a, b lake.File) int {
	return cmp.Or(cmp.Compare(a.Sequence, b.Sequence), cmp.Compare(a.FilePath(), b.FilePath()))
}
