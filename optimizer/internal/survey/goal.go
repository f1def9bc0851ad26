package survey

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows"
	"github.com/sastrugi/sastrugi/optimizer/internal/plan"
)

// Goal is how a table's files should be.
type Goal struct {
	// Layout is bound to the table's schema, and has both its sizes set.
	Layout layout.Layout
	// Declared says that the order is the table's own sort order and not one of ours.
	Declared bool

	// Where selects the files that may be rewritten at all.
	Where predicate.Filter
	// LayoutWhere and LayoutSince select those that may be rewritten for the layout's sake.
	LayoutWhere predicate.Filter
	LayoutSince time.Time

	// RunsByCommit takes the files of each replace commit for one run. Trino's files carry no Stamp, and would
	// otherwise be merged again and again.
	RunsByCommit bool

	keep bool // files that lack the layout are to be given it
}

// NewGoal returns the goal for a layout. One without an order keeps the table's declared sort order, as engines do.
// A target above zero overrides the layout's file size.
func NewGoal(t *lake.Table, l layout.Layout, target int64) (Goal, error) {
	schema := t.Metadata.CurrentSchema()
	l, err := l.Bind(schema)
	if err != nil {
		return Goal{}, err
	}
	g := Goal{keep: l.Kind != "" || len(l.Bloom) > 0 || len(l.ColumnOrder) > 0 || l.RowGroupSize > 0}
	// An order that has no layout form, such as by bucket, is not kept up.
	if declared, err := layout.FromSortOrder(schema, t.Metadata.SortOrder()); err == nil && declared.Kind != "" {
		if l.Kind == "" {
			l.Kind, l.Columns, g.keep = declared.Kind, declared.Columns, true
		}
		g.Declared = l.ID() == declared.ID()
	}
	if target > 0 {
		l.FileSize = target
	}
	l.FileSize, l.RowGroupSize = rows.Sizes(t, l.FileSize, l.RowGroupSize)
	g.Layout = l
	return g, nil
}

// Order describes the layout to the planner.
func (g Goal) Order() plan.Order {
	return plan.Order{Set: g.keep, Columns: len(g.Layout.Columns), Linear: g.Layout.Kind == layout.Linear}
}

// Stamp says how a file was written. It is kept in the file's name, sastrugi1-ORDER-RECIPE-RUN, so it needs no
// state of ours and outlives snapshot expiry, replication and any rewrite of the manifests.
type Stamp struct {
	Order  string // the order of its rows
	Recipe string // its sizes, Bloom filters and order of columns
	Run    string // the rewrite
}

const (
	stampPrefix = "sastrugi1-"
	stampPart   = 8
	stampLength = len(stampPrefix) + 3*stampPart + 2
)

func short(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendln(nil, parts...))
	return hex.EncodeToString(sum[:stampPart/2])
}

// NewStamp returns the stamp for one more rewrite towards the goal.
func (g Goal) NewStamp() Stamp {
	l := g.Layout
	recipe := []any{l.FileSize, l.RowGroupSize, slices.Sorted(slices.Values(l.Bloom))}
	if len(l.ColumnOrder) > 0 { // without one, the recipe must stay what existing files carry
		recipe = append(recipe, l.ColumnOrder)
	}
	return Stamp{Order: short(l.ID()), Recipe: short(recipe...), Run: short(rand.Text())}
}

// String returns the start of a file's name.
func (s Stamp) String() string { return stampPrefix + s.Order + "-" + s.Recipe + "-" + s.Run }

// StampOf returns the stamp in a file's name, or in that of a folder above it. Other writers' files have the zero Stamp.
func StampOf(path string) Stamp {
	if i := strings.LastIndex(path, stampPrefix); i >= 0 && len(path) >= i+stampLength {
		if parts := strings.Split(path[i+len(stampPrefix):i+stampLength], "-"); len(parts) == 3 {
			return Stamp{parts[0], parts[1], parts[2]}
		}
	}
	return Stamp{}
}

// Judge returns a function that tells whether a file's rows are in the goal's order, and whether it is also
// exactly as the goal would write it.
func (g Goal) Judge(t *lake.Table) func(lake.File) (ordered, exact bool) {
	want, declaredID := g.NewStamp(), t.Metadata.SortOrder().OrderID()
	return func(f lake.File) (ordered, exact bool) {
		have := StampOf(f.FilePath())
		exact = have.Order == want.Order && have.Recipe == want.Recipe
		if g.Layout.Kind == "" {
			return exact, exact
		}
		id := f.SortOrderID()
		return have.Order == want.Order || g.Declared && id != nil && *id == declaredID, exact
	}
}
