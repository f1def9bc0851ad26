//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/internal/duck"
)

// advisorSuite is a data set and its queries.
type advisorSuite struct {
	name string
	// setup prepares DuckDB. Each of tables is then filled from its query, in that query's order.
	setup  string
	tables map[string]string
	// slices is how many times each query runs, with its number in place of {slice}, for a table too large for memory.
	slices int
	// columns are the table's, if DuckDB's types do not say them all.
	columns string
	onS3    bool
	// writerFile, if set, is the size of the files and row groups that the tables start with. The advisor then chooses its own.
	writerFile int64
	// partitionBy, such as day(ts), partitions every table.
	partitionBy []string
	// facts are the tables that are laid out.
	facts    []string
	rowGroup int64 // of every layout
	// inOrder are join keys that the rivals pass over: the facts are generated in their order, so that sort is the baseline.
	inOrder []string
	// templates returns the queries; draw gives one of them random parameters.
	templates func(t *testing.T, sess *duck.Session) []string
	draw      func(template string, r *rand.Rand) string
	// The draws of each template that are advised on and that are scored.
	training, scored int
	// shapeDraws, if set, is how many draws score each single shape, where fewer would measure the luck of their literals.
	shapeDraws   int
	minReduction float64
	// knownMiss is the recorded saving of a suite that reaches minReduction only with an order of columns.
	knownMiss float64
	// released is the saving under the first release's advice, from which it may fall by 3 points.
	released float64
	// shapeMisses are the recorded figures of a suite whose single shapes miss their targets.
	shapeMisses advisorShapeMisses
	minLead     float64 // how many times fewer bytes than the better rival
}

// advisorShapeMisses gives the share of a table's shapes that are near their prediction, before and after a rehearsal,
// and how many double without having been named. Zero means that the target is met.
type advisorShapeMisses struct{ near, rehearsed, unnamed float64 }

func advisorFixed(templates ...string) func(*testing.T, *duck.Session) []string {
	return func(*testing.T, *duck.Session) []string { return templates }
}

func advisorPick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// advisorEvents is 30 days of requests to a service, in time order. Tenants, countries and latencies are skewed,
// and errors are rare. The five families of filters have no column in common.
var advisorEvents = advisorSuite{
	name: "events", facts: []string{"events"}, rowGroup: 2 << 20, training: 60, scored: 4, shapeDraws: 10, minReduction: 0.8, released: 0.895, minLead: 3,
	shapeMisses: advisorShapeMisses{near: 4.0 / 5},
	setup:       `CREATE MACRO u(i, salt) AS (hash(i * 16 + salt) // 4096 + 1) / 4503599627370497`,
	tables: map[string]string{"events": `SELECT TIMESTAMP '2025-03-01' + to_microseconds((i * 324000 + u(i, 1) * 324000)::BIGINT) AS ts,
		left(md5(i::VARCHAR), 24) AS request_id, floor(pow(5000, u(i, 2)))::INT AS tenant_id, floor(u(i, 3) * 2000000)::BIGINT AS user_id,
		'c' || floor(pow(60, u(i, 4)))::INT AS country, '/api/item/' || floor(pow(20000, u(i, 5)))::INT AS path,
		CASE WHEN u(i, 6) < 0.004 THEN 500 + (i % 4)::INT WHEN u(i, 6) < 0.04 THEN 404 ELSE 200 END AS status,
		exp(4 + sqrt(-2 * ln(u(i, 7))) * cos(2 * pi() * u(i, 8)))::INT AS latency_ms, floor(pow(1e6, u(i, 9)))::BIGINT AS bytes_out,
		u(i, 10) AS score FROM range(8000000) r(i)`},
	templates: advisorFixed(
		"SELECT country, count(*), sum(bytes_out) FROM events WHERE ts >= TIMESTAMP '{from}' AND ts < TIMESTAMP '{to}' GROUP BY country",
		"SELECT ts, request_id, path, status FROM events WHERE user_id = {user}",
		"SELECT path, count(*), avg(latency_ms) FROM events WHERE tenant_id = {tenant} GROUP BY path ORDER BY 2 DESC, 1 LIMIT 10",
		"SELECT tenant_id, count(*), max(request_id) FROM events WHERE status = {status} GROUP BY tenant_id ORDER BY 2 DESC, 1 LIMIT 10",
		"SELECT path, count(*), max(ts) FROM events WHERE latency_ms > {slow} GROUP BY path ORDER BY 2 DESC, 1 LIMIT 10"),
	draw: func(template string, r *rand.Rand) string {
		from := time.Date(2025, 3, 1, r.IntN(29*24), 0, 0, 0, time.UTC)
		return strings.NewReplacer("{from}", from.Format(time.DateTime), "{to}", from.Add(advisorPick[time.Duration](r, 1, 6, 24)*time.Hour).Format(time.DateTime),
			"{user}", strconv.Itoa(r.IntN(2000000)), "{tenant}", strconv.Itoa(1+r.IntN(4999)), "{status}", strconv.Itoa(500+r.IntN(4)),
			"{slow}", strconv.Itoa(100*(5+r.IntN(20)))).Replace(template)
	},
}

// advisorEventsByDay is that log with four times the rows, partitioned by day. It has no target for the saving: it
// tests the prediction on a table that is partitioned, and too large for its sample to be drawn from all its rows.
func advisorEventsByDay() advisorSuite {
	s := advisorEvents
	s.name, s.partitionBy, s.minReduction, s.released, s.minLead = "events_by_day", []string{"day(ts)"}, 0, 0.892, 0
	s.tables = map[string]string{"events": strings.NewReplacer("324000", "81000", "8000000", "32000000").Replace(s.tables["events"])}
	return s
}

// advisorNations are TPC-H's nations by region.
var advisorNations = map[string][]string{
	"AFRICA":      {"ALGERIA", "ETHIOPIA", "KENYA", "MOROCCO", "MOZAMBIQUE"},
	"AMERICA":     {"ARGENTINA", "BRAZIL", "CANADA", "PERU", "UNITED STATES"},
	"ASIA":        {"INDIA", "INDONESIA", "JAPAN", "CHINA", "VIETNAM"},
	"EUROPE":      {"FRANCE", "GERMANY", "ROMANIA", "RUSSIA", "UNITED KINGDOM"},
	"MIDDLE EAST": {"EGYPT", "IRAN", "IRAQ", "JORDAN", "SAUDI ARABIA"},
}

var advisorRegions = []string{"AFRICA", "AMERICA", "ASIA", "EUROPE", "MIDDLE EAST"}

// advisorFlat is the Star Schema Benchmark as one table, derived from TPC-H as that benchmark's own schema is, with its 13 queries.
func advisorFlat(name, order string, released float64) advisorSuite {
	const (
		flight1 = "SELECT sum(lo_extendedprice * lo_discount) FROM lineorder WHERE lo_discount BETWEEN {discount} AND {discount} + 2 AND "
		flight2 = "SELECT sum(lo_revenue), d_year, p_brand1 FROM lineorder WHERE %s AND s_region = '{region}' GROUP BY d_year, p_brand1"
		flight3 = "SELECT c_%[1]s, s_%[1]s, d_year, sum(lo_revenue) FROM lineorder WHERE %s GROUP BY 1, 2, 3"
		flight4 = "SELECT d_year, %[1]s, sum(lo_revenue - lo_supplycost) FROM lineorder WHERE c_region = '{region}' AND %s GROUP BY d_year, %[1]s"
		cities  = "c_city IN ({cities}) AND s_city IN ({cities}) AND "
		years   = "d_year BETWEEN 1992 AND 1997"
	)
	return advisorSuite{
		name: name, facts: []string{"lineorder"}, rowGroup: 1 << 20, training: 30, scored: 2, shapeDraws: 10, minReduction: 0.8, released: released,
		setup: "CALL dbgen(sf = 1)",
		tables: map[string]string{"lineorder": `SELECT l_orderkey AS lo_orderkey, l_linenumber::INT AS lo_linenumber, o_custkey AS lo_custkey,
			l_partkey AS lo_partkey, l_suppkey AS lo_suppkey, o_orderdate AS lo_orderdate, o_orderpriority AS lo_orderpriority, l_quantity::INT AS lo_quantity,
			(l_extendedprice * 100)::INT AS lo_extendedprice, (o_totalprice * 100)::INT AS lo_ordtotalprice, (l_discount * 100)::INT AS lo_discount,
			(l_extendedprice * (1 - l_discount) * 100)::INT AS lo_revenue, (p_retailprice * 60)::INT AS lo_supplycost, (l_tax * 100)::INT AS lo_tax,
			l_commitdate AS lo_commitdate, l_shipmode AS lo_shipmode,
			year(o_orderdate)::INT AS d_year, (year(o_orderdate) * 100 + month(o_orderdate))::INT AS d_yearmonthnum, strftime(o_orderdate, '%b%Y') AS d_yearmonth,
			((dayofyear(o_orderdate) - 1) // 7 + 1)::INT AS d_weeknuminyear,
			c_name, rpad(cn.n_name, 9, ' ') || c_custkey % 10 AS c_city, cn.n_name AS c_nation, cr.r_name AS c_region, c_mktsegment,
			s_name, rpad(sn.n_name, 9, ' ') || s_suppkey % 10 AS s_city, sn.n_name AS s_nation, sr.r_name AS s_region,
			'MFGR#' || p_brand[7] AS p_mfgr, 'MFGR#' || p_brand[7:8] AS p_category, 'MFGR#' || p_brand[7:8] || (1 + hash(p_partkey) % 40) AS p_brand1,
			p_type, p_size::INT AS p_size, p_container
			FROM lineitem JOIN orders ON l_orderkey = o_orderkey JOIN part ON l_partkey = p_partkey
			JOIN customer ON o_custkey = c_custkey JOIN nation cn ON c_nationkey = cn.n_nationkey JOIN region cr ON cn.n_regionkey = cr.r_regionkey
			JOIN supplier ON l_suppkey = s_suppkey JOIN nation sn ON s_nationkey = sn.n_nationkey JOIN region sr ON sn.n_regionkey = sr.r_regionkey
			ORDER BY ` + order},
		templates: advisorFixed(
			flight1+"d_year = {year} AND lo_quantity < 25",
			flight1+"d_yearmonthnum = {yearmonthnum} AND lo_quantity BETWEEN {quantity} AND {quantity} + 9",
			flight1+"d_weeknuminyear = {week} AND d_year = {year} AND lo_quantity BETWEEN {quantity} AND {quantity} + 9",
			fmt.Sprintf(flight2, "p_category = '{category}'"),
			fmt.Sprintf(flight2, "p_brand1 BETWEEN '{category}{tens}1' AND '{category}{tens}8'"),
			fmt.Sprintf(flight2, "p_brand1 = '{category}{brand}'"),
			fmt.Sprintf(flight3, "nation", "c_region = '{region}' AND s_region = '{region}' AND "+years),
			fmt.Sprintf(flight3, "city", "c_nation = '{nation}' AND s_nation = '{nation}' AND "+years),
			fmt.Sprintf(flight3, "city", cities+years),
			fmt.Sprintf(flight3, "city", cities+"d_yearmonth = '{yearmonth}'"),
			fmt.Sprintf(flight4, "c_nation", "s_region = '{region}' AND p_mfgr IN ({mfgrs})"),
			fmt.Sprintf(flight4, "s_nation, p_category", "s_region = '{region}' AND d_year IN ({year}, {year} + 1) AND p_mfgr IN ({mfgrs})"),
			fmt.Sprintf(flight4, "s_city, p_brand1", "s_nation = '{nation}' AND d_year IN ({year}, {year} + 1) AND p_category = '{category}'")),
		draw: advisorDrawFlat,
	}
}

func advisorDrawFlat(template string, r *rand.Rand) string {
	region, month := advisorPick(r, advisorRegions...), time.Date(1992+r.IntN(6), time.Month(1+r.IntN(12)), 1, 0, 0, 0, 0, time.UTC)
	nation, city, mfgr := advisorPick(r, advisorNations[region]...), r.IntN(10), 1+r.IntN(4)
	discount, quantity := r.IntN(9), 1+r.IntN(41)
	return strings.NewReplacer("{discount} + 2", strconv.Itoa(discount+2), "{discount}", strconv.Itoa(discount),
		"{quantity} + 9", strconv.Itoa(quantity+9), "{quantity}", strconv.Itoa(quantity),
		"{year} + 1", strconv.Itoa(month.Year()+1), "{year}", strconv.Itoa(month.Year()), "{yearmonthnum}", month.Format("200601"),
		"{yearmonth}", month.Format("Jan2006"), "{week}", strconv.Itoa(1+r.IntN(52)), "{region}", region, "{nation}", nation,
		"{cities}", fmt.Sprintf("'%-9.9[1]s%[2]d', '%-9.9[1]s%[3]d'", nation, city, (city+4)%10),
		"{mfgrs}", fmt.Sprintf("'MFGR#%d', 'MFGR#%d'", mfgr, mfgr+1), "{category}", fmt.Sprintf("MFGR#%d%d", 1+r.IntN(5), 1+r.IntN(5)),
		"{tens}", strconv.Itoa(1+r.IntN(3)), "{brand}", strconv.Itoa(1+r.IntN(40))).Replace(template)
}

func advisorAsGenerated(names string) map[string]string {
	tables := map[string]string{}
	for _, name := range strings.Fields(names) {
		tables[name] = "SELECT * FROM " + name
	}
	return tables
}

// advisorStandardSQL replaces what only DuckDB accepts in its texts of TPC-H's query 15 and TPC-DS's 18, 70, 72 and 86.
func advisorStandardSQL(query string) string {
	for pattern, standard := range map[string]string{
		`GROUP BY\s+supplier_no`:                           "GROUP BY l_suppkey",
		`,\s*grouping\s+\(ca_\w+\) NULLS FIRST`:            "",
		`CASE\s+WHEN grouping\(\w+\)\+grouping\(\w+\) = 0`: "CASE WHEN lochierarchy = 0",
		`d1\.d_date \+ 5`:                                  "d1.d_date + INTERVAL '5' DAY",
	} {
		query = regexp.MustCompile(pattern).ReplaceAllString(query, standard)
	}
	return query
}

// advisorBuiltIn returns the queries that come with one of DuckDB's generators.
func advisorBuiltIn(function string) func(*testing.T, *duck.Session) []string {
	return func(t *testing.T, sess *duck.Session) (queries []string) {
		rows := advisorMust(sess.Query(t.Context(), "SELECT query FROM "+function+"() ORDER BY query_nr"))
		defer rows.Close()
		for rows.Next() {
			var q string
			advisorMust(0, rows.Scan(&q))
			queries = append(queries, strings.TrimRight(q, "; \n"))
		}
		return queries
	}
}

var advisorDate = regexp.MustCompile(`(?i)(cast\s*\(\s*|date\s+)?'(\d{4})-(\d\d?)-(\d\d?)'`)

// advisorShiftDates moves a query's dates by some months, and makes each a date literal, as Trino needs.
func advisorShiftDates(query string, months int) string {
	return advisorDate.ReplaceAllStringFunc(query, func(text string) string {
		m := advisorDate.FindStringSubmatch(text)
		at := advisorMust(time.Parse("2006-1-2", strings.Join(m[2:], "-"))).AddDate(0, months, 0)
		if m[1] == "" {
			m[1] = "DATE "
		}
		return m[1] + at.Format("'2006-01-02'")
	})
}

// advisorRotate replaces each word of each list by the one a random number of places on, which keeps different words different.
func advisorRotate(query, format string, r *rand.Rand, lists ...[]string) string {
	var pairs []string
	for _, list := range lists {
		by := r.IntN(len(list))
		for i, word := range list {
			pairs = append(pairs, fmt.Sprintf(format, word), fmt.Sprintf(format, list[(i+by)%len(list)]))
		}
	}
	return strings.NewReplacer(pairs...).Replace(query)
}

var advisorTPCH = advisorSuite{
	name: "tpch", facts: []string{"lineitem", "orders"}, rowGroup: 2 << 20, training: 10, scored: 1, minReduction: 0.4, knownMiss: 0.354, released: 0.341,
	setup: "CALL dbgen(sf = 1)", tables: advisorAsGenerated("lineitem orders customer part partsupp supplier nation region"),
	templates: advisorBuiltIn("tpch_queries"), inOrder: []string{"l_orderkey", "o_orderkey"},
	draw: func(query string, r *rand.Rand) string {
		months := r.IntN(25) - 12
		switch {
		case strings.Contains(query, "1998-09-02"): // the first query's date stays near the end
			months = r.IntN(3) - 1
		case strings.Contains(query, "1996-12-31"), strings.Contains(query, "1995-03-15"): // the standard fixes these
			months = 0
		case strings.Contains(query, "1994-01-01") && strings.Contains(query, "1995-01-01"): // whole years
			months = 12 * (r.IntN(5) - 1)
		}
		var nations, brands []string
		for i := range 25 {
			nations, brands = append(nations, advisorNations[advisorRegions[i/5]][i%5]), append(brands, fmt.Sprintf("Brand#%d%d", 1+i/5, 1+i%5))
		}
		lists := [][]string{advisorRegions, nations, brands, {"AUTOMOBILE", "BUILDING", "FURNITURE", "HOUSEHOLD", "MACHINERY"}}
		if strings.Contains(query, "'MAIL'") {
			lists = append(lists, []string{"MAIL", "SHIP", "AIR", "FOB", "RAIL", "REG AIR", "TRUCK"})
		}
		return advisorRotate(advisorShiftDates(query, months), "'%s'", r, lists...)
	},
}

var advisorYearOrMonth = regexp.MustCompile(`'[^']*'|\b(199[89]|200[0-2]|1[12]\d\d)\b`)

var advisorTPCDS = advisorSuite{
	name: "tpcds", facts: []string{"store_sales", "catalog_sales", "web_sales", "inventory"}, rowGroup: 1 << 20, training: 3, scored: 1, minReduction: 0.4, released: 0.568,
	shapeMisses: advisorShapeMisses{near: 31.0 / 36, unnamed: 1},
	setup:       "CALL dsdgen(sf = 1)",
	tables: advisorAsGenerated(`store_sales store_returns catalog_sales catalog_returns web_sales web_returns inventory call_center catalog_page customer
		customer_address customer_demographics date_dim household_demographics income_band item promotion reason ship_mode store time_dim warehouse web_page web_site`),
	templates: advisorBuiltIn("tpcds_queries"),
	// A draw moves the query by a year either way, or not at all, within the five years that have sales.
	draw: func(query string, r *rand.Rand) string {
		years := r.IntN(3) - 1
		if years < 0 && strings.Contains(query, "1998") || years > 0 && strings.Contains(query, "2002") {
			years = 0
		}
		return advisorYearOrMonth.ReplaceAllStringFunc(advisorShiftDates(query, 12*years), func(text string) string {
			switch n, err := strconv.Atoi(text); {
			case err != nil:
				return text
			case n > 1900:
				return strconv.Itoa(n + years)
			default: // d_month_seq
				return strconv.Itoa(n + 12*years)
			}
		})
	},
}
