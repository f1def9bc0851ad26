-- What Apache Superset 6.1 and dbt-trino 1.11 sent in TestBenchGatewayTools, with the schema renamed and blank lines dropped.

-- want: nothing
SELECT
  ts,
  context.country AS country,
  quantity * revenue AS net
FROM events
WHERE
  kind = 'purchase'
LIMIT 1

-- want: nothing
SELECT
  e.ts,
  e.kind,
  e.revenue,
  t.plan
FROM events AS e
LEFT JOIN tenants AS t
  ON e.tenant_id = t.id
LIMIT 1

-- want: rollup
SELECT
  DATE_TRUNC('DAY', CAST(ts AS TIMESTAMP)) AS ts,
  kind AS kind,
  COUNT(*) AS count
FROM iceberg.db.events
WHERE
  ts >= CAST('2026-12-22 00:00:00.000000' AS TIMESTAMP)
  AND ts < CAST('2026-12-29 00:00:00.000000' AS TIMESTAMP)
GROUP BY
  DATE_TRUNC('DAY', CAST(ts AS TIMESTAMP)),
  kind
LIMIT 10000

-- want: rollup
SELECT
  DATE_TRUNC('HOUR', CAST(ts AS TIMESTAMP)) AS ts,
  SUM(revenue) AS "SUM(revenue)"
FROM iceberg.db.events
WHERE
  ts >= CAST('2026-12-19 00:00:00.000000' AS TIMESTAMP)
  AND ts < CAST('2026-12-27 00:00:00.000000' AS TIMESTAMP)
  AND kind IN ('purchase')
GROUP BY
  DATE_TRUNC('HOUR', CAST(ts AS TIMESTAMP))
LIMIT 10000

-- want: rollup
SELECT
  DATE_TRUNC('HOUR', CAST(ts AS TIMESTAMP)) - INTERVAL '1' HOUR * (
    HOUR(CAST(ts AS TIMESTAMP)) % 6
  ) AS ts,
  COUNT(*) AS count
FROM iceberg.db.events
WHERE
  ts >= CAST('2026-12-19 00:00:00.000000' AS TIMESTAMP)
  AND ts < CAST('2026-12-27 00:00:00.000000' AS TIMESTAMP)
GROUP BY
  DATE_TRUNC('HOUR', CAST(ts AS TIMESTAMP)) - INTERVAL '1' HOUR * (
    HOUR(CAST(ts AS TIMESTAMP)) % 6
  )
LIMIT 10000

-- want: rollup
SELECT
  DATE_TRUNC('WEEK', CAST(ts AS TIMESTAMP) + INTERVAL '1' DAY) - INTERVAL '1' DAY AS ts,
  AVG(latency_ms) AS "AVG(latency_ms)",
  MAX(latency_ms) AS "MAX(latency_ms)"
FROM iceberg.db.events
WHERE
  ts >= CAST('2026-11-29 00:00:00.000000' AS TIMESTAMP)
  AND ts < CAST('2026-12-29 00:00:00.000000' AS TIMESTAMP)
GROUP BY
  DATE_TRUNC('WEEK', CAST(ts AS TIMESTAMP) + INTERVAL '1' DAY) - INTERVAL '1' DAY
LIMIT 10000

-- want: rollup
SELECT
  DATE_TRUNC('MONTH', CAST(ts AS TIMESTAMP)) AS ts,
  SUM(revenue) AS "SUM(revenue)"
FROM iceberg.db.events
GROUP BY
  DATE_TRUNC('MONTH', CAST(ts AS TIMESTAMP))
LIMIT 10000

-- want: rollup
SELECT
  DATE_TRUNC('DAY', CAST(ts AS TIMESTAMP)) AS ts,
  kind AS kind,
  COUNT(*) AS count
FROM iceberg.db.events
JOIN (
  SELECT
    kind AS kind__,
    COUNT(*) AS mme_inner__
  FROM iceberg.db.events
  WHERE
    ts >= CAST('2026-12-19 00:00:00.000000' AS TIMESTAMP)
    AND ts < CAST('2026-12-27 00:00:00.000000' AS TIMESTAMP)
  GROUP BY
    kind
  ORDER BY
    COUNT(*) DESC
  LIMIT 3
) AS series_limit
  ON kind = kind__
WHERE
  ts >= CAST('2026-12-19 00:00:00.000000' AS TIMESTAMP)
  AND ts < CAST('2026-12-27 00:00:00.000000' AS TIMESTAMP)
GROUP BY
  DATE_TRUNC('DAY', CAST(ts AS TIMESTAMP)),
  kind
LIMIT 10000

-- want: rollup
SELECT
  100.0 * COUNT_IF(kind = 'error') / COUNT(*) AS "error rate"
FROM iceberg.db.events
WHERE
  ts >= CAST('2026-12-23 00:00:00.000000' AS TIMESTAMP)
LIMIT 10000

-- want: rollup
SELECT
  context.country AS country,
  COUNT(*) AS count
FROM iceberg.db.events
WHERE
  ts >= CAST('2026-12-22 00:00:00.000000' AS TIMESTAMP)
  AND ts < CAST('2026-12-29 00:00:00.000000' AS TIMESTAMP)
GROUP BY
  context.country
ORDER BY
  count DESC
LIMIT 10000

-- want: rollup
SELECT
  kind AS kind,
  SUM(revenue) AS "SUM(revenue)",
  COUNT(*) AS count
FROM iceberg.db.events
WHERE
  ts >= CAST('2026-12-19 00:00:00.000000' AS TIMESTAMP)
  AND ts < CAST('2026-12-27 00:00:00.000000' AS TIMESTAMP)
GROUP BY
  kind
HAVING
  (
    COUNT(*) > 6
  )
LIMIT 10000

-- want: rollup
SELECT
  kind AS kind
FROM iceberg.db.events
GROUP BY
  kind
ORDER BY
  kind ASC
LIMIT 10000

-- want: nothing
SELECT
  DATE_TRUNC('DAY', CAST(ts AS TIMESTAMP)) AS ts,
  COUNT(DISTINCT user_id) AS "COUNT_DISTINCT(user_id)"
FROM iceberg.db.events
WHERE
  ts >= CAST('2026-12-19 00:00:00.000000' AS TIMESTAMP)
  AND ts < CAST('2026-12-27 00:00:00.000000' AS TIMESTAMP)
GROUP BY
  DATE_TRUNC('DAY', CAST(ts AS TIMESTAMP))
LIMIT 10000

-- want: rollup
SELECT
  DATE_TRUNC('DAY', CAST(ts AS TIMESTAMP)) AS ts,
  country AS country,
  SUM(net) AS "SUM(net)"
FROM (
  SELECT
    ts,
    context.country AS country,
    quantity * revenue AS net
  FROM events
  WHERE
    kind = 'purchase'
) AS virtual_table
WHERE
  ts >= CAST('2026-12-22 00:00:00.000000' AS TIMESTAMP)
  AND ts < CAST('2026-12-29 00:00:00.000000' AS TIMESTAMP)
GROUP BY
  DATE_TRUNC('DAY', CAST(ts AS TIMESTAMP)),
  country
LIMIT 10000

-- want: rollup
SELECT
  DATE_TRUNC('QUARTER', CAST(ts AS TIMESTAMP)) AS ts,
  SUM(net) AS "SUM(net)",
  COUNT(*) AS count
FROM (
  SELECT
    ts,
    context.country AS country,
    quantity * revenue AS net
  FROM events
  WHERE
    kind = 'purchase'
) AS virtual_table
WHERE
  ts >= CAST('2025-12-29 00:00:00.000000' AS TIMESTAMP)
  AND ts < CAST('2026-12-29 00:00:00.000000' AS TIMESTAMP)
GROUP BY
  DATE_TRUNC('QUARTER', CAST(ts AS TIMESTAMP))
LIMIT 10000

-- want: rollup
SELECT
  DATE_TRUNC('WEEK', CAST(ts AS TIMESTAMP)) AS ts,
  plan AS plan,
  SUM(revenue) AS "SUM(revenue)"
FROM (
  SELECT
    e.ts,
    e.kind,
    e.revenue,
    t.plan
  FROM events AS e
  LEFT JOIN tenants AS t
    ON e.tenant_id = t.id
) AS virtual_table
WHERE
  ts >= CAST('2026-12-19 00:00:00.000000' AS TIMESTAMP)
  AND ts < CAST('2026-12-27 00:00:00.000000' AS TIMESTAMP)
  AND kind IN ('purchase')
GROUP BY
  DATE_TRUNC('WEEK', CAST(ts AS TIMESTAMP)),
  plan
LIMIT 10000

-- want: index
SELECT
  ts AS ts,
  kind AS kind
FROM iceberg.db.events
WHERE
  (
    LOWER(email) = '62f0b8830e1060fc@mail.example'
  )
LIMIT 10000

-- want: index
SELECT
  ts AS ts,
  kind AS kind
FROM iceberg.db.events
WHERE
  (
    ELEMENT_AT(tags, 'request') = '91734ab3d453ea3ec0ca2674bdc6ec79'
  )
LIMIT 10000

-- want: index
SELECT
  ts AS ts,
  kind AS kind
FROM iceberg.db.events
WHERE
  (
    JSON_EXTRACT_SCALAR(payload, '$.order') = 'ff406ad1dc456d104ae4161ee02f00cd'
  )
LIMIT 10000

-- want: top-n
SELECT
  ts AS ts
FROM iceberg.db.events
ORDER BY
  ts DESC
LIMIT 100

-- want: rollup
/* {"app": "dbt", "dbt_version": "1.11.17", "profile_name": "shop", "target_name": "test", "node_id": "test.shop.source_accepted_values_raw_events_kind__view__click__search__purchase__error.19cf46ae14"} */
    select
      count(*) as failures,
      count(*) != 0 as should_warn,
      count(*) != 0 as should_error
    from (
with all_values as (
    select
        kind as value_field,
        count(*) as n_records
    from "iceberg"."db"."events"
    group by kind
)
select *
from all_values
where value_field not in (
    'view','click','search','purchase','error'
)
    ) dbt_internal_test

-- want: rollup
/* {"app": "dbt", "dbt_version": "1.11.17", "profile_name": "shop", "target_name": "test", "node_id": "test.shop.source_not_null_raw_events_kind.222ed24c34"} */
    select
      count(*) as failures,
      count(*) != 0 as should_warn,
      count(*) != 0 as should_error
    from (
select kind
from "iceberg"."db"."events"
where kind is null
    ) dbt_internal_test

-- want: rollup
/* {"app": "dbt", "dbt_version": "1.11.17", "profile_name": "shop", "target_name": "test", "node_id": "model.shop.recent_errors"} */
    create table "iceberg"."db"."recent_errors__dbt_tmp"
    as (
select date(ts) as day, count_if(kind = 'error') as errors
from "iceberg"."db"."events"
 where ts >= date_add('day', -6, current_date)
group by 1
    )

-- want: rollup
/* {"app": "dbt", "dbt_version": "1.11.17", "profile_name": "shop", "target_name": "test", "node_id": "model.shop.plan_sales"} */
    create table "iceberg"."db"."plan_sales__dbt_tmp"
    as (
      with  __dbt__cte__int_purchases as (
select ts, tenant_id, quantity * revenue as net from "iceberg"."db"."events" where kind = 'purchase'
), monthly as (
    select date_trunc('month', p.ts) as month, t.plan, sum(p.net) as net
    from __dbt__cte__int_purchases p left join "iceberg"."db"."tenants" t on p.tenant_id = t.id
    group by 1, 2
)
select *, sum(net) over (partition by plan order by month) as running from monthly
    )

-- want: rollup
/* {"app": "dbt", "dbt_version": "1.11.17", "profile_name": "shop", "target_name": "test", "node_id": "model.shop.daily_kinds"} */
    create table "iceberg"."db"."daily_kinds__dbt_tmp"
    as (
      select event_date, event_kind, count(*) as events, sum(coalesce(revenue, 0)) as revenue
from "memory"."db"."stg_events"
where event_date >= date '2026-12-19'
group by 1, 2
    )
