shop:
  target: test
  outputs:
    test:
      type: trino
      user: dbt
      host: 127.0.0.1
      port: "{{ env_var('TRINO_PORT') | int }}"
      database: iceberg
      schema: "{{ env_var('TRINO_SCHEMA') }}"
      threads: 1
