package predicate

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/iceberg-go"
)

// Filter is an Expr bound to a schema. It over-approximates as an Expr does, and compares as Trino does:
// NaN satisfies only Ne, NotIn and NotNull. The zero Filter means Any.
type Filter struct {
	Op     Op
	Field  iceberg.NestedField
	Path   []string // the names that lead to Field, as the schema spells them
	Values []Value  // of Field's type, never NaN; sorted and distinct for In and NotIn
	Args   []Filter
}

// Bind resolves e's columns in schema and converts its literals to their types. A literal that the type cannot hold
// changes the comparison: on an int, x < 2.5 becomes x <= 2, and x = 2.5 None. What is in doubt becomes Any.
func Bind(e Expr, schema *iceberg.Schema) Filter {
	switch e.Op {
	case Any, "":
		return Filter{Op: Any}
	case None:
		return Filter{Op: None}
	case And, Or:
		args := make([]Filter, len(e.Args))
		for i, a := range e.Args {
			args[i] = Bind(a, schema)
		}
		return combine(e.Op, args...)
	}
	field, path, ok := FindColumn(schema, e.Column)
	if !ok {
		return Filter{Op: Any}
	}
	return Filter{Field: field, Path: path}.bindLeaf(e)
}

// Check reports the first comparison in e that Bind would have to ignore. It is for filters that a person typed.
func Check(e Expr, schema *iceberg.Schema) error {
	for _, leaf := range e.Leaves() {
		field, _, ok := FindColumn(schema, leaf.Column)
		if !ok {
			return fmt.Errorf("filter %s: the table has no column %q", leaf, leaf.Column)
		}
		if Bind(leaf, schema).IsAny() {
			return fmt.Errorf("filter %s: cannot be evaluated on a column of type %s", leaf, field.Type)
		}
	}
	return nil
}

// FindColumn resolves a column's name as an Expr gives it, through structs only.
// It reports false if no field, or more than one, has that name.
func FindColumn(schema *iceberg.Schema, column string) (field iceberg.NestedField, path []string, ok bool) {
	found := 0
	var visit func(f iceberg.NestedField, rest string, parents []string)
	visit = func(f iceberg.NestedField, rest string, parents []string) {
		below, starts := strings.CutPrefix(rest, strings.ToLower(f.Name))
		if !starts {
			return
		}
		if below == "" {
			field, path = f, append(slices.Clone(parents), f.Name)
			found++
		} else if s, isStruct := f.Type.(*iceberg.StructType); isStruct && below[0] == '.' {
			for _, child := range s.FieldList {
				visit(child, below[1:], append(slices.Clone(parents), f.Name))
			}
		}
	}
	column = strings.ToLower(column)
	for i := range schema.NumFields() { // Fields would copy them all to the heap
		visit(schema.Field(i), column, nil)
	}
	return field, path, found == 1
}

// IsAny reports whether f rules no row out.
func (f Filter) IsAny() bool { return f.Op == Any || f.Op == "" }

// Leaves returns the comparisons in f, from left to right.
func (f Filter) Leaves() []Filter {
	if f.Path != nil {
		return []Filter{f}
	}
	var leaves []Filter
	for _, a := range f.Args {
		leaves = append(leaves, a.Leaves()...)
	}
	return leaves
}

func combine(op Op, args ...Filter) Filter {
	neutral, absorbing := Any, None
	if op == Or {
		neutral, absorbing = None, Any
	}
	result := Filter{Op: op}
	for _, a := range args {
		if a.Op == absorbing {
			return a
		} else if a.Op == op {
			result.Args = append(result.Args, a.Args...)
		} else if a.Op != neutral {
			result.Args = append(result.Args, a)
		}
	}
	if len(result.Args) == 1 {
		return result.Args[0]
	} else if result.Args == nil {
		result.Op = neutral
	}
	return result
}

// with returns another comparison on f's column.
func (f Filter) with(op Op, values ...Value) Filter {
	f.Op, f.Values = op, values
	return f
}

func (f Filter) bindLeaf(e Expr) Filter {
	if _, nested := f.Field.Type.(iceberg.NestedType); nested {
		return Filter{Op: Any}
	}
	switch e.Op {
	case IsNull, NotNull:
		return f.with(e.Op)
	case Like, Contains, Regexp:
		return f.bindText(e)
	case Eq, In, Ne, NotIn:
		return f.bindSet(e)
	case Lt, Le, Gt, Ge:
		_, isUUID := f.Field.Type.(iceberg.UUIDType) // engines disagree on their order
		if len(e.Values) == 1 && !isUUID {
			if p, ok := place(f.Field.Type, e.Values[0]); ok {
				return f.bindRange(e.Op, p)
			}
		}
	}
	return Filter{Op: Any}
}

func (f Filter) bindRange(op Op, p position) Filter {
	if p.exact() {
		return f.with(op, p.below)
	}
	op2, limit, other := Le, p.below, p.above
	if op == Gt || op == Ge {
		op2, limit, other = Ge, p.above, p.below
	}
	switch {
	case limit == nil:
		return Filter{Op: None}
	case other == nil:
		return f.with(NotNull)
	}
	return f.with(op2, limit)
}

func (f Filter) bindSet(e Expr) Filter {
	wanted := e.Op == Eq || e.Op == In
	if len(e.Values) == 0 {
		return Filter{Op: Any}
	}
	var values []Value
	var spans []Filter
	for _, l := range e.Values {
		p, ok := place(f.Field.Type, l)
		switch {
		case !ok:
			return Filter{Op: Any}
		case p.exact():
			values = append(values, p.below)
		case wanted && p.vague && CompareValues(p.above, p.below) == 0:
			values = append(values, p.below)
		case wanted && p.vague:
			spans = append(spans, combine(And, f.with(Ge, p.above), f.with(Le, p.below)))
		}
	}
	slices.SortFunc(values, CompareValues)
	values = slices.CompactFunc(values, func(a, b Value) bool { return CompareValues(a, b) == 0 })
	one, many, empty := Ne, NotIn, f.with(NotNull)
	if wanted {
		one, many, empty = Eq, In, Filter{Op: None}
	}
	set := f.with(many, values...)
	if len(values) == 0 {
		set = empty
	} else if len(values) == 1 {
		set.Op = one
	}
	return combine(Or, append(spans, set)...)
}

func (f Filter) bindText(e Expr) Filter {
	_, isString := f.Field.Type.(iceberg.StringType)
	if !isString || len(e.Values) == 0 || len(e.Values) > 2 || len(e.Values) == 2 && e.Op != Like {
		return Filter{Op: Any}
	}
	f.Op = e.Op
	for _, l := range e.Values {
		if l.Kind != String {
			return Filter{Op: Any}
		}
		f.Values = append(f.Values, l.Text)
	}
	if e.Op != Like {
		return f
	}
	switch parts := f.LikeParts(); {
	case parts == nil || len(e.Values) == 2 && utf8.RuneCountInString(e.Values[1].Text) != 1:
		return Filter{Op: Any}
	case len(parts) == 1:
		return f.with(Eq, parts[0])
	}
	return f
}

// LikeParts applies the function of that name to the pattern of a Like filter.
func (f Filter) LikeParts() []string {
	escape := ""
	if len(f.Values) > 1 {
		escape = f.Values[1].(string)
	}
	return LikeParts(f.Values[0].(string), escape)
}
