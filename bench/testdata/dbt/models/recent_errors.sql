{{ config(materialized='incremental', incremental_strategy='delete+insert', unique_key='day', views_enabled=false) }}
select date(ts) as day, count_if(kind = 'error') as errors
from {{ source('raw', 'events') }}
{% if is_incremental() %} where ts >= {{ dbt.dateadd('day', -var('days'), 'current_date') }} {% endif %}
group by 1
