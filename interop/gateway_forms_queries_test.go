//go:build interop

package interop

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// formsRows returns the rows of some files of the table visits. Each file has four rows in each of 100 hours, around
// the end of a month or a year, a change to or from summer time, or now. Many lie at the very edge of their hour.
// The first file's times without a zone lie around 1970. The padding makes the table worth rolling up.
func formsRows(firstFile, lastFile int) string {
	return fmt.Sprintf(`SELECT id, p, with_timezone(moment, 'UTC') tz, date_add('day', IF(p = 0, -19783, 0), moment) ts, CAST(moment AS date) dt,
	CAST(ARRAY['eu', 'Üs', '', NULL][id %% 7 %% 4 + 1] AS varchar) g, IF(id %% 11 > 0, id %% 3 = 0) flag,
	CAST(IF(id %% 13 > 0, id %% 9 - 2) AS integer) n, CAST(IF(id %% 5 > 0, (id * 53 %% 2003 - 1000) * 0.01) AS decimal(12,2)) m,
	CAST(id %% 30 * 0.01 AS decimal(4,2)) off, IF(id %% 19 > 0, (id * 31 %% 997 - 500) * 0.25e0) d, CAST(nullif(id %% 7, 6) AS integer) shop,
	CAST(IF(id %% 31 > 0, ROW(IF(id %% 17 > 0, ROW(ARRAY['NO', 'JP'][id %% 2 + 1])), id %% 3)) AS row(geo row(country varchar), level integer)) ctx,
	CAST(IF(id %% 23 > 0, MAP(ARRAY['file', ARRAY['k', 'K'][id %% 2 + 1]], ARRAY['f' || CAST(p AS varchar), nullif(CAST(id %% 3 AS varchar), '0')])) AS map(varchar, varchar)) tags,
	CASE id %% 29 WHEN 0 THEN NULL WHEN 1 THEN 'broken' WHEN 2 THEN '{"plan": {}}' ELSE format('{"sku": "S%%s", "plan": %%s}', id, ARRAY['"free"', '"pr\u00f6"', '7', 'null'][id %% 4 + 1]) END body,
	ARRAY['Anna', 'ÖZ', 'İb', 'bob'][id %% 4 + 1] || CAST(id AS varchar) || '@Mail.example' email, id * 7919 %% 10007 k,
	sha512(to_big_endian_64(id)) || sha512(to_big_endian_64(-id)) padding
	FROM (SELECT id, CAST(id / 400 AS integer) p, IF(id %% 97 > 0, CAST(date_format(date_add('hour', id %% 400 / 4, ARRAY[
			TIMESTAMP '2024-02-28 00:00:00', TIMESTAMP '2024-03-08 00:00:00', TIMESTAMP '2024-11-01 00:00:00', TIMESTAMP '2024-12-29 00:00:00',
			CAST(current_date - INTERVAL '3' DAY AS timestamp(0)), TIMESTAMP '2024-03-29 00:00:00', TIMESTAMP '2024-10-25 00:00:00'][id / 400 + 1]), '%%Y-%%m-%%d %%H:')
		|| ARRAY['00:00', '59:59.9995', '00:00.000001', '59:59', '29:59.9999', '59:59.999499', '45:00', '59:59.999999', '59:59.999'][(id + id / 36) %% 9 + 1] AS timestamp(6))) moment
		FROM UNNEST(sequence(%d, %d)) t (id))`, 400*firstFile, 400*lastFile+399)
}

const formsCasts = "sum(CAST(m AS decimal(38,6))),max(CAST(m AS double))"

// formsRollups are the arguments that create the rollups of visits. SHOPS stands for the dimension.
var formsRollups = map[string][]string{
	"zoned": {"--by", "hour(tz),g,flag", "--measure", "sum(m),sum(n),sum(d),min(m),max(m),max(n),sum(n * m * (1 - off)),sum(n * n),sum(d * 0.5)," + formsCasts},
	"local": {"--by", "hour(ts),g,flag", "--measure", "sum(m),sum(n),sum(d),min(m),max(m),max(n),sum(n * m * (1 - off)),sum(n * n),sum(d * 0.5)," + formsCasts},
	"daily": {"--by", "day(tz),day(ts),month(dt),g", "--measure", "sum(m)"},
	"parts": {"--by", "ctx.geo.country,element_at(tags, 'k'),json_extract_scalar(body, '$.plan'),n > 2,g", "--measure", "sum(ctx.level),sum(m),max(lower(email))"},
	"inner": {"--by", "shops.name,day(tz)", "--measure", "sum(m),sum(m * shops.rate)", "--join", "SHOPS on shop = shop"},
	"outer": {"--by", "shops.name,g", "--measure", "sum(m)", "--left-join", "SHOPS on shop = shop"},
}

// formsGrammar generates queries as BI tools write them. <name> is replaced by one of the rule's choices, @ by a time
// column, and NS by the schema. A query that ends in "-- ordered" has a total order.
var formsGrammar = map[string][]string{
	"query": {
		"SELECT <period>, <measures>, <measures> FROM <rows> WHERE <window> GROUP BY 1",
		"SELECT <period> AS x, g, <measure> AS \"Count\", <measures> FROM <rows> WHERE <window> AND <slice> GROUP BY 1, 2",
		"SELECT <measures>, <measures> FROM <rows> WHERE <window>",
		"SELECT <period>, <period>, <period>, count(*), sum(m) FROM <rows> GROUP BY 1, 2, 3",
		"SELECT count_if(<window>), count(*) FILTER (WHERE <window>), sum(CASE WHEN NOT (<window>) THEN m END) FROM <rows>",
		"<above>", "<above>", "<above>", "<layers>", "<layers>", "<layers>", "<parts>", "<joins>", "<joins>", "<ranked>", "<lookup>", "<lookup>", "<view>",
	},
	"measures": {"<measure>, <measure>, <measure>"},
	"rows": {
		"visits", "NS.visits", "iceberg.NS.visits v", "(SELECT * FROM NS.visits) AS virtual_table",
		"(SELECT tz, ts, g, flag, m, n, d, off, random() r FROM visits WHERE g IS DISTINCT FROM '' ORDER BY id) t",
		"(WITH a AS (SELECT * FROM visits), b (tz, ts, g, flag, n, m, d, off) AS (SELECT tz, ts, upper(g), NOT flag, n, m, d, off FROM a) SELECT * FROM b)",
	},
	"period": {
		"date_trunc('<unit>', @)", "date_trunc('<unit>', CAST(@ AS TIMESTAMP))", "CAST(@ AS date)", "date(CAST(@ AS timestamp(6)))",
		"CAST(CAST(@ AS timestamp(3)) AS date)", "date_format(@, '%Y-%m-%d')", "date_format(@, '%x-W%v %a %H:00')", "format_datetime(@, 'yyyy-MM')",
		"EXTRACT(<field> FROM @)", "CAST(EXTRACT(YEAR FROM @) AS BIGINT)", "last_day_of_month(@)", "@ IS NULL",
		"date_trunc('week', CAST(@ AS TIMESTAMP) + interval '1' day) - interval '1' day", "date_add('day', -1, date_trunc('week', date_add('day', 1, @)))",
		"date(@ - INTERVAL '5' HOUR)", "month(@ + INTERVAL '1' MONTH)", "date_trunc('<unit>', <instant> AT TIME ZONE '<zone>')",
		"CAST(at_timezone(<instant>, '<zone>') AS date)", "hour(CAST(<instant> AT TIME ZONE '<zone>' AS timestamp))",
		"date_format(<instant> AT TIME ZONE '<zone>', '%Y-%m-%d %H')", "date_diff('day', CAST(@ AS date), current_date)",
		"DATE_FORMAT(DATE_TRUNC('DAY', DATE_ADD('day', (0 - MOD((DAY_OF_WEEK(@) % 7) - 1 + 7, 7)), @)), '%Y-%m-%d')",
		"date(date_add('hour', hour(CAST(@ AS timestamp)), @))", "date(date_add('day', length(g), @))",
	},
	"instant": {"@"},
	"unit":    {"hour", "day", "DAY", "week", "month", "quarter", "year"},
	"field":   {"YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "DOW", "DOY", "YOW", "HOUR"},
	"zone":    {"America/New_York", "Europe/Berlin", "UTC", "-08:00", "America/Havana", "Asia/Kolkata", "Australia/Lord_Howe"},
	"window": {
		"@ >= <time> AND @ < <time> + INTERVAL '48' HOUR", "@ <op> <time>", "<time> <op> @", "@ BETWEEN <time> AND <time>", "@ NOT BETWEEN <time> AND <time>",
		"@ BETWEEN TIMESTAMP '<day> 00:00:00' AND TIMESTAMP '<day> 23:59:59'", "@ <= TIMESTAMP '<day> 23:59:59.999999 UTC'",
		"@ > TIMESTAMP '<day> 23:59:59.999999'", "CAST(@ AS date) BETWEEN date '<day>' AND date '<day>'", "CAST(@ AS TIMESTAMP) <op> <time>",
		"CAST(@ AS TIMESTAMP) >= TIMESTAMP '<day> 00:00:00'", "@ >= <recent>", "@ >= <recent> AND @ < <recent>", "CAST(@ AS date) >= current_date - INTERVAL '2' DAY",
		"<instant> AT TIME ZONE '<zone>' <op> <time>", "date_trunc('day', @) = <time>", "(@ < <time> OR g = 'eu')", "year(@) = 2024",
		"CAST(<instant> AT TIME ZONE '<zone>' AS timestamp) < TIMESTAMP '<day> 02:00:00'", "@ >= CAST(NULL AS date) OR flag",
	},
	"op":  {">=", "<", ">", "<=", "=", "<>"},
	"day": {"2024-02-29", "2024-03-01", "2024-03-10", "2024-03-11", "2024-03-31", "2024-10-27", "2024-11-03", "2024-12-31", "2025-01-01", "1970-01-01"},
	"time": {
		"DATE '<day>'", "TIMESTAMP '<day> 00:00:00.000000'", "TIMESTAMP '<day> 00:00:00 UTC'", "TIMESTAMP '<day> 01:30:00'", "TIMESTAMP '<day> 06:00:00 UTC'",
		"TIMESTAMP '<day> 07:29:59.9999 UTC'", "TIMESTAMP '<day> 00:00:00 America/New_York'", "TIMESTAMP '<day> 00:00:00 +05:45'", "TIMESTAMP '<day> 23:59:59.999'",
		"TIMESTAMP '<day> 00:00:00.000000001 UTC'", "from_iso8601_timestamp('<day>T00:00:00Z')", "from_iso8601_timestamp('<day>T04:00:00')",
		"CAST('<day> 12:00:00' AS timestamp)", "date_parse('<day>', '%Y-%m-%d')",
	},
	"recent": {
		"now() - INTERVAL '24' HOUR", "current_date - INTERVAL '2' DAY", "current_date", "date_add('day', -1, current_timestamp)",
		"date_trunc('day', now())", "localtimestamp - INTERVAL '36' HOUR", "CAST(date_add('day', -2, now()) AS date)",
	},
	"slice": {"g = 'eu'", "g NOT IN ('eu', '')", "g LIKE '_s' OR flag", "coalesce(g, 'x') <> 'x'", "NOT flag", "length(trim(g)) > 0", "g = 'none'"},
	"measure": {
		"count(*)", "sum(1)", "sum(2.50)", "avg(3)", "count(g)", "count(@)", "count_if(g = 'eu')", "count_if(flag) FILTER (WHERE g <> '')",
		"count(*) FILTER (WHERE flag)", "sum(m) FILTER (WHERE g = 'eu')", "avg(m) FILTER (WHERE NOT flag)", "max(m) FILTER (WHERE g = 'none')",
		"sum(CASE WHEN g = 'eu' THEN 1 ELSE 0 END)", "sum(CASE g WHEN 'eu' THEN m WHEN '' THEN n ELSE 0.001 END)", "sum(IF(flag, n))", "sum(IF(flag, d, -1))",
		"avg(CASE WHEN flag THEN m END)", "avg(IF(flag, n, 0))", "avg(CASE WHEN flag THEN 1e0 ELSE 0e0 END)", "count(CASE WHEN flag THEN m END)",
		"max(CASE WHEN flag THEN m ELSE n END)", "min(IF(flag, m, 0))", "sum(coalesce(m, 0))", "avg(coalesce(m, 0))", "sum(coalesce(n, length(g)))",
		"count(coalesce(m, length(g)))", "avg(coalesce(d, 1))", "coalesce(sum(m), 0)", "sum(m) / nullif(sum(n), 0)", "round(100.0 * count_if(flag) / nullif(count(*), 0), 2)",
		"sum(n * m * (1 - off))", "sum((1 - off) * (m * n))", "sum(IF(flag, n * m * (1 - off), 0))", "avg(n * n)", "sum(d * 0.5)", "count(n * n)",
		"count(DISTINCT g) FILTER (WHERE flag)", "count(DISTINCT CAST(@ AS date))", "sum(DISTINCT length(g))", "sum(length(g))", "bool_or(flag)",
		"max(date_trunc('day', @))", "try(sum(n) / count_if(g = 'none'))", "avg(n)", "avg(m)",
		"sum(CAST(m AS decimal(38,6)))", "max(CAST(m AS double))",
	},
	"above": {
		"SELECT g, <measure> FROM <rows> GROUP BY g HAVING count_if(flag) > 100 OR sum(m) < 0",
		"SELECT g, flag, grouping(g, flag), upper(g), <measure> FROM <rows> WHERE <window> GROUP BY CUBE (g, flag)",
		"SELECT a, b, upper(a), count(*) FROM (SELECT g a, g b, upper(g) c FROM visits) GROUP BY GROUPING SETS ((a), (b, c), ())",
		"SELECT date(@), g, <measure> FROM visits GROUP BY date(@), ROLLUP (g)",
		"SELECT date(@), sum(sum(m)) OVER (ORDER BY date(@)), lag(count(*)) OVER w FROM <rows> GROUP BY date(@) WINDOW w AS (ORDER BY date(@))",
		"SELECT date_trunc('day', CAST(@ AS TIMESTAMP)) AS @, count(*) AS \"count\" FROM NS.visits WHERE <window> GROUP BY date_trunc('day', CAST(@ AS TIMESTAMP)) ORDER BY \"count\" DESC, @ LIMIT 7 -- ordered",
		`SELECT CAST("NS"."visits"."@" AS date) AS "@", sum("NS"."visits"."m") AS "sum" FROM "NS"."visits" GROUP BY CAST("NS"."visits"."@" AS date) ORDER BY CAST("NS"."visits"."@" AS date) ASC -- ordered`,
		"SELECT lower(g) AS g, sum(n) x FROM <rows> GROUP BY g ORDER BY length(g), max(m), g -- ordered",
		"SELECT DISTINCT v.G, <period> FROM visits v WHERE <window>",
		"SELECT DISTINCT count(*) FROM visits GROUP BY g, flag ORDER BY count(*) -- ordered",
		"SELECT g IN ('eu'), NOT (g IN ('eu')), 'x', 7, count(*) FROM visits GROUP BY g IN ('eu'), 3, 4",
		"EXECUTE IMMEDIATE 'SELECT g, ?, sum(IF(g = ?, m)) FROM visits WHERE @ >= ? GROUP BY g ORDER BY g LIMIT ?' USING 5, 'eu', <time>, 3 -- ordered",
	},
	"layers": {
		"WITH source AS (SELECT * FROM \"iceberg\".\"NS\".\"visits\"), final AS (SELECT <period> x, <measure> y FROM source WHERE <window> GROUP BY 1) SELECT * FROM final",
		"SELECT x, one, sum(v), sum(one) FROM (SELECT <period> x, 1 one, IF(flag, m) v FROM visits WHERE <slice>) WHERE x IS NOT NULL GROUP BY x, one",
		"SELECT m, sum(g) FROM (SELECT g m, m g FROM visits) GROUP BY m",
		"WITH q AS (SELECT g, count(*) c FROM visits WHERE <window> GROUP BY g) SELECT a.g, b.c FROM q a JOIN q b ON a.c <= b.c",
		"WITH q AS (SELECT * FROM visits) SELECT id, (SELECT sum(m) FROM q WHERE <slice>) FROM q WHERE k = <k>",
		"WITH visits AS (SELECT g, m FROM visits WHERE flag) SELECT g, sum(m) FROM visits GROUP BY 1",
		"SELECT max(c), avg(c) FROM (SELECT <period>, count(*) c FROM visits GROUP BY 1)",
		"SELECT g, count(*) FROM visits WHERE <window> GROUP BY g UNION ALL SELECT 'all', sum(1) FROM visits",
		"SELECT month(dt), year(dt), sum(m) FROM visits WHERE dt <op> <time> GROUP BY 1, 2",
		"SELECT count(*) FROM (SELECT g FROM visits LIMIT 700)", "SELECT count(*) FROM (SELECT DISTINCT g, flag FROM visits)",
	},
	"part": {"ctx.geo.country", "element_at(tags, 'k')", "json_extract_scalar(body, '$.plan')", "IF(n > 2, 'many', 'few')", "element_at(tags, 'K')"},
	"parts": {
		"SELECT <part>, <part>, count(*), avg(ctx.level), max(lower(email)) FROM visits GROUP BY 1, 2",
		"SELECT g, sum(m), count(DISTINCT <part>) FROM visits WHERE <part> IS NOT NULL GROUP BY 1",
		"SELECT geo.country, sum(c.level) FROM (SELECT ctx.geo, ctx c FROM visits) GROUP BY geo.country",
	},
	"joins": {
		"SELECT name, sum(m * rate), count(*) FROM visits v JOIN shops s ON v.shop = s.shop AND name <> 'a' WHERE tz >= <time> GROUP BY 1",
		"SELECT label, date(tz), sum(m) FROM (SELECT * FROM visits) JOIN (SELECT shop, upper(name) label FROM shops WHERE name <> 'b') USING (shop) GROUP BY 1, 2",
		"WITH s AS (SELECT shop id, name FROM shops) SELECT coalesce(name, '?'), sum(m), count(name) FROM visits LEFT JOIN s ON s.id = shop WHERE g <> '' GROUP BY 1",
		"SELECT name, count(*) FROM (SELECT * FROM visits WHERE g = 'eu') LEFT JOIN shops USING (shop) WHERE name IS DISTINCT FROM 'b' GROUP BY name",
		"SELECT label, count(*) FROM visits LEFT JOIN (SELECT shop, coalesce(name, '?') label FROM shops) USING (shop) GROUP BY 1",
		"SELECT name, count(*) FROM visits v LEFT JOIN shops s ON v.shop = s.shop AND name = 'b' GROUP BY 1",
	},
	"ranked": {
		"SELECT <period>, g, <measure> FROM <rows> JOIN (SELECT g AS g__, sum(m) AS inner__ FROM visits WHERE <window> GROUP BY g ORDER BY inner__ DESC, 1 LIMIT 2) AS series_limit ON g = g__ GROUP BY 1, 2",
		"SELECT v.g, t0.c, count(*), sum(m) FROM (SELECT g, count(*) c FROM visits GROUP BY 1, flag) t0 INNER JOIN visits v ON v.g = t0.g OR v.g IS NULL AND t0.g IS NULL GROUP BY 1, 2",
		"WITH top AS (SELECT name, count(*) n FROM shops GROUP BY 1) SELECT top.name, max(b.n), count(b.name), avg(m) FROM top, visits, top b WHERE top.n > length(g) AND <window> GROUP BY 1",
		"SELECT label, sum(IF(label = 'x', m)), count(DISTINCT g) FROM visits JOIN (VALUES ('eu', 'x'), ('eu', 'y'), ('', 'x')) AS l (code, label) ON code = g GROUP BY ROLLUP (label)",
		"SELECT name, count(*) FROM (SELECT id FROM visits WHERE <needle> LIMIT 9999) AS found CROSS JOIN visits LEFT JOIN shops ON visits.shop = shops.shop GROUP BY 1",
		"SELECT g, count(*), sum(c) FROM visits LEFT JOIN (SELECT g h, count(*) c FROM visits WHERE <slice> GROUP BY 1) ON g = h GROUP BY 1",
		"SELECT count(*) FROM visits JOIN (SELECT max(@) - INTERVAL '90' MINUTE AS since FROM visits) ON @ > since",
		"EXECUTE IMMEDIATE 'SELECT ?, count(*) FROM visits JOIN (SELECT DISTINCT name FROM shops WHERE name <> ?) ON length(name) + ? > length(g)' USING 1, 'b', 0",
	},
	"needle": {
		"k = <k>", "lower(email) = 'öz<id>@mail.example'", "lower(email) IN ('anna<id>@mail.example', 'ib<id>@mail.example', 'bob<id>@mail.example')",
		"element_at(tags, 'file') = 'f1'", "json_extract_scalar(body, '$.sku') = 'S<id>'", "lower(email) LIKE '%<id>@mail%'",
		"element_at(tags, 'file') = 'f2' OR k = <k>", "element_at(tags, 'file') = 'f0' AND element_at(tags, 'FILE') IS NULL",
	},
	"lookup": {
		"SELECT id, tags, ctx FROM visits WHERE <needle>",
		`SELECT "NS"."visits"."id", iceberg.NS.visits.ctx.geo.country FROM iceberg."NS"."visits" WHERE NS.visits.k = <k> ORDER BY NS.visits.m`,
		"SELECT NS.visits.* FROM NS.visits WHERE <needle>",
		"SELECT id, json_value(NS.visits.body, 'lax $.sku'), json_object('g': g) FROM NS.visits WHERE <needle>",
		"SELECT listagg(g, ',') WITHIN GROUP (ORDER BY id) FROM visits WHERE <needle>",
		"SELECT id, (SELECT count(*) FROM shops TABLESAMPLE BERNOULLI (100)) FROM visits WHERE <needle>",
		"SELECT id, x FROM visits, TABLE(sequence(start => 1, stop => 2)) s (x) WHERE visits.k = <k>",
		"SELECT id FROM (SELECT id, lower(email) e FROM visits) WHERE e = 'bob<id>@mail.example'",
		"SELECT name, id FROM shops s LEFT JOIN visits v ON s.shop = v.shop AND (<needle>) WHERE lower(email) IS NULL OR id < 900",
		"SELECT * FROM (SELECT k, json_array(row_number() OVER (ORDER BY id)) FROM visits) WHERE k = <k>",
	},
	"view": {
		"SELECT country, count(*) FROM memory.NS.facts WHERE country IS NOT NULL GROUP BY 1",
		"SELECT day, kind, sum(m) FROM memory.NS.facts f WHERE day >= DATE '<day>' GROUP BY 1, 2",
		"SELECT memory.NS.facts.id, day FROM memory.NS.facts WHERE k = <k>",
		"WITH q AS (SELECT * FROM memory.NS.nested) SELECT kind, max(total) FROM q GROUP BY 1",
	},
}

var formsViews = []string{
	"CREATE VIEW memory.NS.facts AS SELECT id, k, CAST(tz AS date) day, g kind, ctx.geo.country country, m FROM iceberg.NS.visits WHERE g <> ''",
	"CREATE VIEW memory.NS.nested AS SELECT kind, day, sum(m) total FROM memory.NS.facts GROUP BY 1, 2",
}

// formsGenerator favours the choices that have not been tested yet, so that a short run has many of them.
type formsGenerator struct {
	*rand.Rand
	schema string
	// served holds the choices that were in a rewritten query, and failed how often each was in one that was not.
	served map[string]bool
	failed map[string]int
}

// query returns the most novel of so many random queries, and the choices that made it.
func (g formsGenerator) query(among int) (best string, bestChoices []string) {
	most := -1.0
	for range among {
		sql, choices := g.random()
		novelty := 0.0
		for _, choice := range slices.Compact(slices.Sorted(slices.Values(choices))) {
			if !g.served[choice] && g.failed[choice] < 4 { // some choices are there never to be served
				novelty += 1 / float64(1+g.failed[choice])
			}
		}
		if novelty > most {
			best, bestChoices, most = sql, choices, novelty
		}
	}
	return best, bestChoices
}

func (g formsGenerator) random() (sql string, choices []string) {
	column := []string{"tz", "ts"}[g.IntN(2)]
	var expand func(string) string
	expand = func(rule string) string {
		name, id := strings.Trim(rule, "<>"), g.IntN(1600)
		switch {
		case name == "id":
			return fmt.Sprint(id)
		case name == "k":
			return fmt.Sprint(id * 7919 % 10007)
		case name == "instant" && column == "ts":
			return "with_timezone(@, 'UTC')"
		}
		choice := formsGrammar[name][g.IntN(len(formsGrammar[name]))]
		choices = append(choices, choice)
		return gatewayRule.ReplaceAllStringFunc(choice, expand)
	}
	sql = strings.NewReplacer("@mail", "@mail", "@", column, "NS.", g.schema+".", `"NS"`, `"`+g.schema+`"`).Replace(expand("<query>"))
	return sql, choices
}
