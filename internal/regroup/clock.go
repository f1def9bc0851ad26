package regroup

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/trinosql"
)

// grains lists the grains of time keys from fine to coarse. Their periods are in UTC, as Trino reads Iceberg's times.
var grains = []string{"hour", "day", "month", "year"}

// finer returns the finer of two grains. No grain, the empty string, is finer than all.
func finer(a, b string) string {
	if slices.Index(grains, a) < slices.Index(grains, b) {
		return a
	}
	return b
}

// maxShift is the number of days by which a time may be shifted and still be read in a named zone.
const maxShift = 7

// unitGrains gives, for a unit of time or a function that takes a field from a time, the coarsest grain in whose
// periods that stays the same.
var unitGrains = map[string]string{
	"hour": "hour", "day": "day", "day_of_month": "day", "day_of_week": "day", "dow": "day", "day_of_year": "day",
	"doy": "day", "week": "day", "week_of_year": "day", "year_of_week": "day", "yow": "day",
	"month": "month", "last_day_of_month": "month", "quarter": "month", "year": "year",
}

// clock is a time column as a query sees it: perhaps cast, shifted or in another zone. None depends on the session.
type clock struct {
	column *trinosql.Term
	// grain is the coarsest at which the clock's periods begin where the column's do, given that each of zones is a
	// whole number of hours from UTC.
	grain string
	zones []string
	zoned bool // its type has a time zone
	// rounds says that it is rounded to the millisecond, so the last moments of a period count towards the next.
	rounds bool
	// moved says that it compares otherwise than the column does, by more than that rounding.
	moved bool
	// far says that it may be shifted by more than maxShift days, and so into years when a zone had other offsets.
	far, shifted bool
}

func isDate(t *trinosql.Term) bool  { return t.Type().Is(iceberg.PrimitiveTypes.Date) }
func isZoned(t *trinosql.Term) bool { return t.Type().Is(iceberg.PrimitiveTypes.TimestampTz) }

// timestampType matches the types to which a cast keeps microseconds, or rounds them to milliseconds.
var timestampType = regexp.MustCompile(`^timestamp(?:\((3|[6-9]|1[0-2])\))?( with time zone)?$`)

func clockOf(t *trinosql.Term) (c clock, ok bool) {
	if t.IsColumn() {
		isTime := isDate(t) || isZoned(t) || t.Type().Is(iceberg.PrimitiveTypes.Timestamp)
		return clock{column: t, grain: "year", zoned: isZoned(t)}, isTime
	}
	operand, unit := shifted(t)
	if operand == nil && len(t.Args) > 0 {
		operand = t.Args[0]
	} else if operand == nil {
		return clock{}, false
	}
	if c, ok = clockOf(operand); !ok {
		return clock{}, false
	}
	namesZone := len(t.Args) == 2 && t.Args[1].IsString()
	switch {
	case unit != "":
		c.grain, c.moved = finer(c.grain, finer(unitGrains[unit], "day")), true
		c.far, c.shifted = c.shifted || !isNear(t, unit), true
		return c.steadyFor(t.Args[1])
	case t.Kind == trinosql.CastExpr:
		return c.cast(t.Name)
	case namesZone && c.zoned && (t.Calls("at_timezone") || t.Kind == trinosql.OtherExpr && t.Name == "at time zone"):
		return c.in(t.Args[1].Text), true
	case namesZone && !c.zoned && t.Calls("with_timezone"):
		c.zoned, c.moved = true, true
		return c.in(t.Args[1].Text), true
	}
	return clock{}, false
}

// steadyFor narrows a clock to the periods in which a term stays the same, as the days back to the week's start do.
func (c clock) steadyFor(t *trinosql.Term) (clock, bool) {
	if t.IsConstant() {
		return c, true
	}
	if other, ok := periodic(t); ok && other.column.Equal(c.column) {
		c.grain, c.rounds, c.zones = finer(c.grain, other.grain), c.rounds || other.rounds, slices.Concat(c.zones, other.zones)
		c.far = true
		return c, true
	}
	ok := len(t.Args) > 0
	for i := 0; ok && i < len(t.Args); i++ {
		c, ok = c.steadyFor(t.Args[i])
	}
	return c, ok
}

// shifted recognises the addition of a number of hours or of a longer unit. The amount is the second argument.
func shifted(t *trinosql.Term) (operand *trinosql.Term, unit string) {
	switch {
	case (t.Is("+") || t.Is("-")) && len(t.Args) == 2 && t.Args[1].Kind == trinosql.LiteralExpr:
		if name, ok := strings.CutPrefix(t.Args[1].Name, "interval "); ok {
			operand, unit = t.Args[0], name
		}
	case t.Calls("date_add") && len(t.Args) == 3 && t.Args[0].IsString():
		operand, unit = t.Args[2], strings.ToLower(t.Args[0].Text)
	}
	if unitGrains[unit] == "" {
		return nil, ""
	}
	return operand, unit
}

// isNear reports whether a shift is by at most a week, as one is that moves the start of the week or of the day.
func isNear(shift *trinosql.Term, unit string) bool {
	n, err := strconv.Atoi(shift.Args[1].Text)
	if unit == "hour" {
		n /= 24
	}
	return err == nil && (unit == "hour" || unit == "day") && -maxShift <= n && n <= maxShift
}

// cast refuses to give a zone to a time without one, since that would be the session's.
func (c clock) cast(typ string) (clock, bool) {
	parts := timestampType.FindStringSubmatch(typ)
	if parts == nil {
		return clock{}, false
	}
	precision, zoned := parts[1], parts[2] != ""
	if zoned && !c.zoned {
		return clock{}, false
	}
	c.rounds = c.rounds || (precision == "" || precision == "3") && !isDate(c.column)
	c.moved = c.moved || c.zoned && !zoned && c.zones != nil
	c.zoned = zoned
	return c, true
}

func (c clock) in(zone string) clock {
	if zone != "UTC" {
		c.grain, c.zones = "hour", append(slices.Clip(c.zones), zone)
	}
	return c
}

// periodic recognises a term whose value is the same all through a period of the returned clock's grain.
func periodic(t *trinosql.Term) (c clock, ok bool) {
	var operand *trinosql.Term
	grain, formats := "", false
	switch n := len(t.Args); {
	case t.Is("is null"):
		operand, grain = t.Args[0], "year"
	case t.Kind == trinosql.CastExpr && t.Name == "date":
		operand, grain = t.Args[0], "day"
	case t.Kind != trinosql.CallExpr:
	case n == 1:
		operand, grain = t.Args[0], unitGrains[t.Name]
	case n == 2 && t.Name == "date_trunc" && t.Args[0].IsString():
		operand, grain = t.Args[1], unitGrains[strings.ToLower(t.Args[0].Text)]
	case n == 2 && t.Name == "date_format" && t.Args[1].IsString():
		operand, grain, formats = t.Args[0], mysqlGrain(t.Args[1].Text), true
	case n == 2 && t.Name == "format_datetime" && t.Args[1].IsString():
		operand, grain, formats = t.Args[0], jodaGrain(t.Args[1].Text), true
	}
	if grain == "" {
		return clock{}, false
	}
	if c, ok = clockOf(operand); ok {
		c.grain = finer(c.grain, grain)
		c.rounds = c.rounds || formats && !isDate(c.column) // Trino formats a time as it is after rounding
	}
	return c, ok
}

// letterGrain returns the grain of a format's letter, given the letters of each grain.
func letterGrain(letter rune, byGrain ...string) string {
	for i, letters := range byGrain {
		if strings.ContainsRune(letters, letter) {
			return grains[i]
		}
	}
	return ""
}

// mysqlGrain returns the grain that decides what date_format gives, or nothing.
func mysqlGrain(format string) string {
	grain, escaped := "year", false
	for _, r := range format {
		if escaped {
			grain = finer(grain, letterGrain(r, "HkhIlp", "dejaWvx", "mcMb", "Yy%"))
		}
		escaped = !escaped && r == '%'
	}
	return grain
}

// jodaGrain returns the grain that decides what format_datetime gives, or nothing. It takes quoted letters for fields.
func jodaGrain(format string) string {
	grain := "year"
	for _, r := range format {
		if 'a' <= r|0x20 && r|0x20 <= 'z' {
			grain = finer(grain, letterGrain(r, "HhkKa", "dDEewx", "M", "yYT"))
		}
	}
	return grain
}

// periodKey returns the finest key on a clock's column, unless the column itself is a key.
func (m *matcher) periodKey(c clock) (finest Key, ok bool) {
	if _, exact := m.exactKey(c.column); exact {
		return Key{}, false
	}
	for _, k := range m.keys {
		if k.Term.Equal(c.column) && (!ok || finer(k.Grain, finest.Grain) == k.Grain) {
			finest, ok = k, true
		}
	}
	return finest, ok
}

// decides reports whether all the times in one of k's groups lie in one period of the clock.
func (k Key) decides(c clock) bool {
	return finer(k.Grain, c.grain) == k.Grain && (k.Rounds || !c.rounds)
}

// overPeriods writes a term that reads a time column, if one time can stand for all those of a group.
func (m *matcher) overPeriods(t *trinosql.Term) (string, bool) {
	c, ok := periodic(t)
	var bounds []bound
	if !ok {
		c, bounds = compared(t)
	}
	if c.column == nil || !ok && bounds == nil {
		return "", false
	}
	key, hasKey := m.periodKey(c)
	if !hasKey || ok && !key.decides(c) {
		return "", false
	}
	var edges []Edge
	for _, b := range bounds {
		aligned := c
		aligned.grain = finer(c.grain, b.alignment(c))
		if !key.decides(aligned) {
			edges = append(edges, Edge{key, c, b})
		}
	}
	if edges != nil && c.moved {
		return "", false
	}
	m.Edges = append(m.Edges, edges...)
	if c.zones != nil && (ok || c.moved) { // a zone alone changes no comparison
		m.zoned = append(m.zoned, c)
	}
	return t.SQL(func(*trinosql.Term) string { return key.SQL }), true
}
