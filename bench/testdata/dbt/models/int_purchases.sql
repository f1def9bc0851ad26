{{ config(materialized='ephemeral') }}
select ts, tenant_id, quantity * revenue as net from {{ source('raw', 'events') }} where kind = 'purchase'
