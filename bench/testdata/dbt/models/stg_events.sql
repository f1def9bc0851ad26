{{ config(materialized='view', database='memory') }}
with source as (select * from {{ source('raw', 'events') }})
select ts as happened_at, cast(ts as date) as event_date, kind as event_kind, context.country, revenue from source
