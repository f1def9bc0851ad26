package survey

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/knownviews"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

// AsTrinoScans makes scans that were logged from their SQL like those logged from a plan. The text names every column
// under a subquery's star, and those whose filter the partitions settle; Trino reads neither. Its times may lack a zone.
func AsTrinoScans(ctx context.Context, l *lake.Lake, views *knownviews.Store, w *recommend.Workload) {
	f := needFinder{lake: l, views: views, table: w.Table, schemas: map[lake.Name]*iceberg.Schema{w.Table.Name: w.Table.Metadata.CurrentSchema()}}
	specs, byShape := specsInUse(w), map[string][]string{}
	for i := range w.Scans {
		scan := &w.Scans[i]
		scan.Filter = inUTC(scan.Filter, w.Table.Metadata.CurrentSchema())
		if _, known := byShape[scan.Fingerprint]; !known {
			byShape[scan.Fingerprint] = f.needed(ctx, scan)
		}
		needed := byShape[scan.Fingerprint]
		if needed == nil || scan.Columns == nil {
			continue
		}
		settled := settledColumns(w.Table, specs, scan.Filter)
		filtered := slices.DeleteFunc(testedColumns(scan.Filter), func(name string) bool { return slices.Contains(settled, name) })
		scan.Columns = common(scan.Columns, slices.Concat(needed, filtered))
	}
}

// inUTC gives a zone to the times that are compared with a column that has one. The log does not know the session's,
// and without one a filter would seem to reach a day further at each end.
func inUTC(e predicate.Expr, schema *iceberg.Schema) predicate.Expr {
	return mapLeaves(e, func(leaf predicate.Expr) predicate.Expr {
		zoneless := func(l predicate.Literal) bool { return l.Kind == predicate.Date || l.Kind == predicate.Timestamp }
		if !slices.ContainsFunc(leaf.Values, zoneless) {
			return leaf
		}
		field, _, found := predicate.FindColumn(schema, leaf.Column)
		if !found || !field.Type.Equals(iceberg.TimestampTzType{}) && !field.Type.Equals(iceberg.TimestampTzNsType{}) {
			return leaf
		}
		leaf.Values = slices.Clone(leaf.Values)
		for i, l := range leaf.Values {
			if l.Kind == predicate.Date {
				l.Text += " 00:00:00"
			}
			if zoneless(l) {
				leaf.Values[i] = predicate.Literal{Kind: predicate.TimestampTZ, Text: l.Text}
			}
		}
		return leaf
	})
}

// extracted finds the column in the name of a filtered expression, such as lower(email) or element_at("Tags", 'k').
var extracted = regexp.MustCompile(`^(?:\w+\()+(?:"((?:[^"]|"")*)"|([^,)]*))`)

// testedColumns returns the columns that a filter reads, those inside its expressions too.
func testedColumns(e predicate.Expr) []string {
	names := e.Columns()
	for i, name := range names {
		if m := extracted.FindStringSubmatch(name); m != nil && strings.HasSuffix(name, ")") {
			names[i] = strings.ReplaceAll(m[1], `""`, `"`) + m[2]
		}
	}
	return names
}

type needFinder struct {
	lake    *lake.Lake
	views   *knownviews.Store
	table   *lake.Table
	schemas map[lake.Name]*iceberg.Schema // nil for one that cannot be loaded
}

// needed returns what a scan's statement needs of the table besides its filter. It is nil if that is not known.
func (f needFinder) needed(ctx context.Context, scan *recommend.Scan) (columns []string) {
	lookup := func(n trinosql.TableName) *iceberg.Schema {
		name, _ := f.lake.Resolve(n.Catalog, n.Schema, n.Table)
		if _, tried := f.schemas[name]; !tried {
			f.schemas[name] = nil
			if t, err := f.lake.Load(ctx, name); err == nil {
				f.schemas[name] = t.Metadata.CurrentSchema()
			}
		}
		return f.schemas[name]
	}
	statement, err := trinosql.Parse(scan.SQL)
	if err != nil {
		return nil
	}
	a, err := f.views.Analyze(ctx, statement, trinosql.Options{Catalog: scan.SessionCatalog, Schema: scan.SessionSchema, Lookup: lookup, Now: scan.Time, Needs: true})
	if err != nil || scan.OtherEngine || a.HiddenScans || a.Kind != "SELECT" && a.Kind != "INSERT" {
		return nil
	}
	for _, s := range a.Scans {
		if lookup(s.Table) == nil { // a view may read the table too
			return nil
		}
		if name, _ := f.lake.Resolve(s.Table.Catalog, s.Table.Schema, s.Table.Table); name != f.table.Name {
			continue
		}
		if s.AllColumns {
			return nil
		}
		columns = append(append([]string{}, columns...), s.Needed...)
	}
	return columns
}

// common returns the columns and fields that lie in both lists, sorted. It is never nil.
func common(a, b []string) []string {
	both := []string{}
	for _, x := range a {
		for _, y := range b {
			if x == y || strings.HasPrefix(x, y+".") {
				both = append(both, x)
			} else if strings.HasPrefix(y, x+".") {
				both = append(both, y)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(both)))
}

func specsInUse(w *recommend.Workload) (specs []*iceberg.PartitionSpec) {
	all := w.Table.Specs()
	for _, f := range w.Files.Data {
		if spec := all[f.SpecID()]; spec != nil && !slices.Contains(specs, spec) {
			specs = append(specs, spec)
		}
	}
	return specs
}

// settledColumns returns the columns whose filter keeps or drops whole partitions, under each of the specs. Trino then
// does not test it on rows.
func settledColumns(t *lake.Table, specs []*iceberg.PartitionSpec, e predicate.Expr) (settled []string) {
	conditions := []predicate.Expr{e}
	if e.Op == predicate.And {
		conditions = e.Args
	}
	var unsettled []string
	partitioned := sources(t, true)
	for _, condition := range conditions {
		columns := condition.Columns()
		settles := len(columns) == 1 && slices.Contains(partitioned, columns[0])
		if settles {
			for _, leaf := range predicate.Bind(condition, t.Metadata.CurrentSchema()).Leaves() {
				settles = settles && !slices.ContainsFunc(specs, func(spec *iceberg.PartitionSpec) bool { return !follows(leaf, spec) })
			}
		}
		if settles {
			settled = append(settled, columns...)
		} else {
			unsettled = append(unsettled, columns...)
		}
	}
	return slices.DeleteFunc(settled, func(name string) bool { return slices.Contains(unsettled, name) })
}

// follows reports whether a comparison ends only where partitions of a spec do.
func follows(leaf predicate.Filter, spec *iceberg.PartitionSpec) bool {
	for _, f := range spec.Fields() {
		if f.SourceID() != leaf.Field.ID {
			continue
		}
		if _, identity := f.Transform.(iceberg.IdentityTransform); identity || leaf.Op == predicate.IsNull || leaf.Op == predicate.NotNull {
			return true
		}
		inside := func(v predicate.Value) bool {
			n, _ := v.(int64)
			starts, ends := startsPeriod(leaf.Field.Type, f.Transform, n), startsPeriod(leaf.Field.Type, f.Transform, n+1)
			switch leaf.Op {
			case predicate.Ge, predicate.Lt:
				return !starts
			case predicate.Gt, predicate.Le:
				return !ends
			}
			return !starts || !ends
		}
		if _, byTime := f.Transform.(iceberg.TimeTransform); byTime && !slices.ContainsFunc(leaf.Values, inside) {
			return true
		}
	}
	return false
}

// startsPeriod reports whether a date or a timestamp is the first of its hour, day, month or year.
func startsPeriod(t iceberg.Type, transform iceberg.Transform, n int64) bool {
	at := time.UnixMicro(n).UTC()
	switch t.(type) {
	case iceberg.DateType:
		at = time.Unix(0, 0).UTC().AddDate(0, 0, int(n))
	case iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		at = time.Unix(0, n).UTC()
	}
	midnight := at.Equal(at.Truncate(day))
	switch transform.(type) {
	case iceberg.HourTransform:
		return at.Equal(at.Truncate(time.Hour))
	case iceberg.MonthTransform:
		return midnight && at.Day() == 1
	case iceberg.YearTransform:
		return midnight && at.YearDay() == 1
	}
	return midnight
}
