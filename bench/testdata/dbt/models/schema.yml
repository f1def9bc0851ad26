sources:
  - name: raw
    schema: "{{ env_var('TRINO_SCHEMA') }}"
    tables:
      - name: tenants
      - name: events
        columns:
          - name: kind
            data_tests:
              - not_null
              - accepted_values: {arguments: {values: [view, click, search, purchase, error]}}
