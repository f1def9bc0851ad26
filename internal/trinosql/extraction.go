package trinosql

import (
	"errors"
	"regexp"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
)

// extractors are the functions that an index may be kept on. None fails, and each gives null for null, so a filter on
// one can be treated as a filter on a column.
var extractors = wordSet("lower element_at json_extract_scalar")

// MayExtract reports whether a text, such as a plan, holds what may be a call of a function that can be indexed.
func MayExtract(text string) bool {
	for name := range extractors {
		if strings.Contains(text, name+"(") {
			return true
		}
	}
	return false
}

var plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// Extraction recognises lower, element_at and json_extract_scalar, nested in any way, of one column and strings.
// It returns the name that such a term has in a filter, which is also its SQL.
func (t *Term) Extraction() (name string, ok bool) {
	for call := t; !call.IsColumn(); call = call.Args[0] {
		if call.Kind != CallExpr || !extractors[call.Name] || call.Type().Type == nil || len(call.Args) == 2 && !call.Args[1].IsString() {
			return "", false
		}
	}
	return t.SQL(func(c *Term) string {
		if plainName.MatchString(c.Name) && !reserved[c.Name] {
			return c.Name
		}
		return sqlquote.Ident(c.Name)
	}), !t.IsColumn()
}

var errNoExtraction = errors.New("not an extraction from the scan")

// extraction returns the name and type of e, if it is an extraction from a column of scan.
func (a *analyzer) extraction(s *scope, scan *Scan, e *Expr) (string, iceberg.Type, bool) {
	if scan.schema == nil || e.Kind != ColumnExpr && !extractors[e.Name] {
		return "", nil, false
	}
	t, err := a.extractionTerm(s, scan, e)
	if err != nil {
		return "", nil, false
	}
	name, ok := t.Extraction()
	if _, _, isColumn := predicate.FindColumn(scan.schema, name); !ok || isColumn {
		return "", nil, false
	}
	return name, t.Type().Type, true
}

// extractionTerm follows a name to what a subquery computes for it. It keeps to each level's own columns: the
// copy of an outer one may be padded by a join, and so differ from the column.
func (a *analyzer) extractionTerm(s *scope, scan *Scan, e *Expr) (*Term, error) {
	return termReader{arguments: a.Arguments, nodes: new(int), column: func(e *Expr) (*Term, error) {
		at, nested, isOwn := s.lookUp(e.Path)
		if !isOwn {
			return nil, errNoExtraction
		}
		if name, _, ok := a.columnOf(s, scan, e); ok {
			if field, _, ok := predicate.FindColumn(scan.schema, name); ok {
				return &Term{Kind: ColumnExpr, Name: name, Field: field}, nil
			}
		}
		if v := s.fields[at].value; v != nil && len(nested) == 0 && (v.expr.Kind == ColumnExpr || extractors[v.expr.Name]) {
			return a.extractionTerm(v.scope, scan, v.expr)
		}
		return nil, errNoExtraction
	}}.read(e)
}
