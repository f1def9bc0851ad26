//go:build bench

package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// These suites are tables as a writer's defaults leave them, with one row group to a file. The advisor chooses the sizes.

// advisorDice makes DuckDB draw a uniform number, a normal one, or one of a list, from a row's number and a salt.
const advisorDice = `CREATE MACRO u(i, salt) AS (hash(i * 64 + salt) // 4096 + 1) / 4503599627370497;
	CREATE MACRO normal(i, salt) AS sqrt(-2 * ln(u(i, salt))) * cos(2 * pi() * u(i, salt + 32));
	CREATE MACRO pick(list, x) AS list[1 + floor(x * len(list))::INT]`

var advisorSlot = regexp.MustCompile(`\{(\w+) ([^}]*)\}`)

// advisorFill gives a template's slots random literals:
//
//	{int 1 9}, {skewed 2000}      a whole number: any of 1 to 9, or up to 2,000 and the small ones likelier
//	{one a b c}                   one of the words
//	{hours ts 2025-03-01 8 1 6}   a window of 1 or 6 hours on ts, within 8 days from that date
//	{range fare 5 60 1.5 3}       a range that starts between 5 and 60, and ends 1.5 to 3 times as high
//	{span score 500 800 40 120}   a range that starts between 500 and 800, and is 40 to 120 wide
func advisorFill(template string, r *rand.Rand) string {
	return advisorSlot.ReplaceAllStringFunc(template, func(slot string) string {
		m := advisorSlot.FindStringSubmatch(slot)
		args := strings.Fields(m[2])
		number := func(i int) float64 { return advisorMust(strconv.ParseFloat(args[i], 64)) }
		between := func(i int) float64 { return number(i) + r.Float64()*(number(i+1)-number(i)) }
		switch m[1] {
		case "int":
			return strconv.Itoa(int(number(0)) + r.IntN(int(number(1)-number(0))+1))
		case "skewed":
			return strconv.Itoa(int(math.Pow(number(0), r.Float64())))
		case "one":
			return advisorPick(r, args...)
		case "hours":
			length := int(number(3 + r.IntN(len(args)-3)))
			from := advisorMust(time.Parse(time.DateOnly, args[1])).Add(time.Duration(r.IntN(24*int(number(2))-length+1)) * time.Hour)
			to := from.Add(time.Duration(length) * time.Hour)
			return fmt.Sprintf("%[1]s >= TIMESTAMP '%s' AND %[1]s < TIMESTAMP '%[3]s'", args[0], from.Format(time.DateTime), to.Format(time.DateTime))
		case "range":
			from := number(1) * math.Pow(number(2)/number(1), r.Float64())
			return fmt.Sprintf("%s BETWEEN %.2f AND %.2f", args[0], from, from*between(3))
		case "span":
			from := between(1)
			return fmt.Sprintf("%s BETWEEN %.0f AND %.0f", args[0], from, from+between(3))
		}
		panic("unknown slot " + slot)
	})
}

// advisorSaaS is a product's events, by day, with a struct, a map, JSON text and skewed tenants.
// Most queries are one tenant's; the others are dashboards of the whole company, and lookups.
var advisorSaaS = advisorSuite{
	name: "saas", facts: []string{"events"}, partitionBy: []string{"day(ts)"}, writerFile: 8 << 20, training: 30, scored: 10,
	setup: advisorDice, draw: advisorFill,
	columns: `ts timestamp, event_id string, tenant_id int, user_id long, action string, page string,
		client struct<os string, version string, country string, city string>, labels map<string,string>, details string,
		latency_ms int, revenue decimal(12,2)`,
	tables: map[string]string{"events": `SELECT TIMESTAMP '2025-03-01' + to_microseconds((i * 216000 + u(i, 1) * 216000)::BIGINT) AS ts,
		md5(i::VARCHAR) AS event_id, floor(pow(1500, u(person, 2)))::INT AS tenant_id, person AS user_id,
		CASE WHEN u(i, 3) < 0.01 THEN 'error' WHEN u(i, 3) < 0.04 THEN 'buy' WHEN u(i, 3) < 0.3 THEN 'click' ELSE 'view' END AS action,
		'/' || pick(['home', 'item', 'item', 'help', 'cart'], u(i, 4)) || '/' || floor(pow(4000, u(i, 5)))::INT AS page,
		{'os': pick(['ios', 'android', 'mac', 'windows'], u(person, 6)), 'version': '3.' || floor(u(person, 7) * 25)::INT,
			'country': 'c' || floor(pow(40, u(person, 8)))::INT, 'city': 'city' || floor(pow(900, u(person, 9)))::INT} AS client,
		map(['campaign', 'test'], ['c' || floor(pow(400, u(i, 10)))::INT, pick(['a', 'b'], u(person, 11))]) AS labels,
		'{"item":' || floor(pow(4000, u(i, 5)))::INT || ',"trace":"' || left(md5((i + 1e9)::VARCHAR), 16) || '"}' AS details,
		floor(pow(2500, u(i, 12)))::INT AS latency_ms, CASE WHEN action = 'buy' THEN (u(i, 13) * 200)::DECIMAL(12, 2) END AS revenue
		FROM (SELECT i, floor(pow(u(i, 14), 1.5) * 250000)::BIGINT AS person FROM range(2000000) r(i))`},
	templates: advisorFixed(
		"SELECT date_trunc('day', ts), count(*) FROM events WHERE tenant_id = {skewed 1500} AND {hours ts 2025-03-01 5 72 120} GROUP BY 1",
		"SELECT page, avg(latency_ms) FROM events WHERE tenant_id = {skewed 1500} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20",
		"SELECT count(DISTINCT user_id) FROM events WHERE tenant_id IN ({skewed 1500}) AND action = 'click'",
		"SELECT client.os, max(details) FROM events WHERE tenant_id = {skewed 1500} AND {hours ts 2025-03-01 5 24} GROUP BY 1",
		"SELECT * FROM events WHERE user_id = {int 1000 249999} ORDER BY ts DESC LIMIT 50",
		"SELECT event_id, page FROM events WHERE {hours ts 2025-03-01 5 1} AND latency_ms > 2400",
		"SELECT client.os, count(*) FROM events WHERE client.city = 'city{int 200 899}' GROUP BY 1",
		"SELECT action, count(*) FROM events WHERE element_at(labels, 'campaign') = 'c{int 1 399}' AND {hours ts 2025-03-01 5 24} GROUP BY 1",
		"WITH source AS (SELECT * FROM events) SELECT action, sum(revenue) FROM source WHERE {hours ts 2025-03-01 5 48} GROUP BY 1",
		"SELECT client.country, count(*) FROM events GROUP BY 1"),
}

// advisorTrips is taxi rides, whose measures go together. Its dashboards take ranges on several of them at once.
var advisorTrips = advisorSuite{
	name: "trips", facts: []string{"trips"}, writerFile: 16 << 20, training: 40, scored: 12, shapeDraws: 60, minReduction: 0.8, knownMiss: 0.768,
	shapeMisses: advisorShapeMisses{rehearsed: 5.0 / 6},
	setup:       advisorDice, draw: advisorFill,
	tables: map[string]string{"trips": `SELECT TIMESTAMP '2025-01-01' + to_seconds(i * 10) AS started, left(md5(i::VARCHAR), 16) AS trip_id,
		floor(pow(260, u(i, 1)))::INT AS zone, round(exp(0.8 + 0.8 * normal(i, 2)), 2) AS miles, round(exp(2.4 + 0.35 * normal(i, 3)), 1) AS speed,
		round(60 * miles / speed, 1) AS minutes, round(3 + 2.2 * miles + 0.3 * minutes + 2 * u(i, 4), 2) AS fare,
		round(fare * greatest(0, 0.17 + 0.04 * normal(i, 5)), 2) AS tip, round(fare + tip + 6 * (u(i, 6) < miles / 30)::INT, 2) AS total,
		floor(u(i, 7) * 40000)::INT AS driver FROM range(3000000) r(i)`},
	templates: advisorFixed(
		"SELECT zone, count(*), avg(fare) FROM trips WHERE {range miles 0.5 8 1.4 2} AND {range speed 6 16 1.2 1.6} GROUP BY 1",
		"SELECT count(*), sum(tip) FROM trips WHERE {range fare 6 30 1.2 1.5} AND {range minutes 5 25 2 4}",
		"SELECT zone, avg(miles) FROM trips WHERE {range minutes 4 40 1.4 2.2} AND {range tip 1 5 1.4 2.2} GROUP BY 1",
		"SELECT max(driver), avg(fare) FROM trips WHERE {range miles 0.5 4 2 3} AND {range total 7 20 1.4 2} AND {range speed 6 14 1.5 2}",
		"SELECT count(*), max(started) FROM trips WHERE {range tip 1 4 1.6 3} AND {range total 8 25 1.3 1.8} AND {range minutes 4 25 2 3}",
		"SELECT zone, sum(fare) FROM trips WHERE {range miles 0.6 3 2 4} AND {range minutes 4 15 2 4} AND {range fare 6 14 1.5 2.5} "+
			"AND {range tip 0.8 2.5 2 3} AND {range speed 6 11 1.6 2.2} AND {range total 7 16 1.5 2.5} GROUP BY 1"),
}

// The advisor was not developed on advisorLoans and advisorMessages. A change that is tuned on one of them needs a new suite.

// advisorLoans is a lender's book, whose measures go together and are queried by ranges on several at once.
var advisorLoans = advisorSuite{
	name: "loans", facts: []string{"loans"}, writerFile: 12 << 20, training: 40, scored: 12,
	setup: advisorDice, draw: advisorFill,
	tables: map[string]string{"loans": `SELECT i AS loan_id, DATE '2019-01-01' + (i // 1200)::INT AS opened, md5((i // 2)::VARCHAR) AS borrower,
		's' || floor(pow(50, u(i, 1)))::INT AS state, least(75, greatest(19, 42 + 12 * normal(i, 2)))::INT AS age,
		exp(10.9 + 0.012 * (age - 42) + 0.5 * normal(i, 3))::INT AS income,
		least(850, 690 + 30 * ln(income / 54000) + 0.9 * (age - 42) + 50 * normal(i, 4))::INT AS score,
		(income * exp(-1.5 + 0.55 * normal(i, 5)))::INT AS amount, round(greatest(2, 11 - 0.05 * (score - 690) + 1.2 * normal(i, 6)), 2) AS rate,
		round(100 * amount / income * 0.35 + 30 * u(i, 7), 1) AS debt_ratio, (u(i, 8) < rate / 200)::INT AS defaulted FROM range(2500000) r(i)`},
	templates: advisorFixed(
		"SELECT state, avg(defaulted) FROM loans WHERE {span score 560 760 30 70} AND {range debt_ratio 8 35 1.3 1.8} GROUP BY 1",
		"SELECT count(*), sum(amount) FROM loans WHERE {span income 25000 110000 10000 30000} AND {span age 20 60 6 15}",
		"SELECT avg(score), max(opened) FROM loans WHERE {range rate 5 16 1.15 1.4} AND {span amount 3000 30000 3000 10000}",
		"SELECT count(DISTINCT borrower) FROM loans WHERE {span score 580 740 40 80} AND {span income 30000 90000 20000 40000} AND {span age 22 52 12 22}",
		"SELECT state, sum(amount) FROM loans WHERE {range rate 6 13 1.3 1.7} AND {range debt_ratio 8 25 1.6 2.4} "+
			"AND {span amount 3000 18000 8000 20000} AND {span age 20 45 15 30} GROUP BY 1"),
}

// advisorMessages is a help desk's messages, by month, with a struct, a list and long text.
var advisorMessages = advisorSuite{
	name: "messages", facts: []string{"messages"}, partitionBy: []string{"month(sent)"}, writerFile: 12 << 20, training: 40, scored: 12,
	setup: advisorDice, draw: advisorFill,
	columns: `sent timestamp, ticket long, organisation int, body string, agent struct<id int, team string>, channel string,
		tags list<string>, sentiment double, state string, reply_seconds int`,
	tables: map[string]string{"messages": `SELECT TIMESTAMP '2025-01-01' + to_milliseconds(i * 5180) AS sent, ticket,
		floor(pow(4000, u(ticket, 1)))::INT AS organisation,
		pick(['Thanks, ', 'Please see ', 'It fails with '], u(i, 2)) || left(sha256(i::VARCHAR) || sha256((-i)::VARCHAR), 20 + floor(u(i, 3) * 100)::INT) AS body,
		{'id': who, 'team': 'team' || who // 25} AS agent, pick(['mail', 'mail', 'chat', 'phone'], u(ticket, 4)) AS channel,
		['billing', 'login', 'export'][:floor(u(ticket, 5) * 4)::INT] AS tags, round(0.3 * normal(i, 6), 3) AS sentiment,
		CASE WHEN u(i, 7) < 0.008 THEN 'escalated' ELSE pick(['open', 'waiting', 'solved'], u(i, 8)) END AS state,
		exp(6 + 1.3 * normal(i, 9))::INT AS reply_seconds
		FROM (SELECT i, i // 6 + floor(u(i, 10) * 400)::BIGINT AS ticket, floor(u(ticket, 11) * 600)::INT AS who FROM range(1500000) r(i))`},
	templates: advisorFixed(
		"SELECT sent, body, state FROM messages WHERE organisation = {skewed 4000} ORDER BY sent DESC LIMIT 100",
		"SELECT channel, count(*) FROM messages WHERE organisation = {skewed 4000} AND body LIKE '%fails%' GROUP BY 1",
		"SELECT * FROM messages WHERE ticket = {int 400 249000}",
		"SELECT ticket, body FROM messages WHERE state = 'escalated' AND {hours sent 2025-01-01 89 720}",
		"SELECT avg(reply_seconds), avg(sentiment) FROM messages WHERE agent.id = {int 0 599}",
		"SELECT agent.team, count(*) FROM messages WHERE {hours sent 2025-01-01 89 24 168} GROUP BY 1",
		"SELECT tags, avg(sentiment) FROM messages WHERE sent >= DATE '2025-0{int 1 3}-01' GROUP BY 1"),
}

// advisorCalls is 11 GB of calls to an API, by day, on the S3 server. Most of a row is its encrypted body.
var advisorCalls = advisorSuite{
	name: "calls", facts: []string{"calls"}, partitionBy: []string{"day(ts)"}, writerFile: 128 << 20, onS3: true, training: 40, scored: 10,
	draw: advisorFill, slices: 20,
	setup: advisorDice + `; CREATE TABLE noise AS SELECT n, unhex(string_agg(sha256(n || '/' || k), '')) AS noise
		FROM range(100000) a(n), range(34) b(k) GROUP BY n`,
	columns: "ts timestamp, call_id string, account int, route string, status int, millis int, body binary",
	tables: map[string]string{"calls": `SELECT TIMESTAMP '2025-03-01' + to_microseconds(i * 172800) AS ts, md5(i::VARCHAR) AS call_id,
		floor(pow(3000, u(i, 1)))::INT AS account, '/v2/' || floor(pow(300, u(i, 2)))::INT AS route,
		CASE WHEN u(i, 3) < 0.004 THEN 500 + (i % 4)::INT ELSE 200 END AS status, exp(4 + normal(i, 4))::INT AS millis,
		unhex(md5(i::VARCHAR)) || noise AS body
		FROM range({slice} * 500000, ({slice} + 1) * 500000) r(i) JOIN noise ON n = hash(i) % 100000 ORDER BY i`},
	templates: advisorFixed(
		"SELECT route, count(*), avg(millis) FROM calls WHERE account = {skewed 3000} AND {hours ts 2025-03-01 20 72} GROUP BY 1",
		"SELECT max(length(body)), max(call_id) FROM calls WHERE account = {int 20 2999} AND {hours ts 2025-03-01 20 6}",
		"SELECT account, max(length(body)) FROM calls WHERE status = {int 500 503} AND {hours ts 2025-03-01 20 6} GROUP BY 1",
		"SELECT status, count(*) FROM calls WHERE {hours ts 2025-03-01 20 1 24} GROUP BY 1",
		"SELECT call_id, route FROM calls WHERE millis > {int 1500 3000} AND {hours ts 2025-03-01 20 24}"),
}
