select event_date, event_kind, count(*) as events, sum(coalesce(revenue, 0)) as revenue
from {{ ref('stg_events') }}
where event_date >= date '{{ var("from") }}'
group by 1, 2
