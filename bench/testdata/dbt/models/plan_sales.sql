with monthly as (
    select {{ dbt.date_trunc('month', 'p.ts') }} as month, t.plan, sum(p.net) as net
    from {{ ref('int_purchases') }} p left join {{ source('raw', 'tenants') }} t on p.tenant_id = t.id
    group by 1, 2
)
select *, sum(net) over (partition by plan order by month) as running from monthly
