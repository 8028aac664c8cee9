name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}
jobs:
  # The runner has a Docker engine, so the tests start Kafka and the registry with testcontainers.
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0 # tests/upgrade runs the last release from the history
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run

  contracts:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - uses: ./deploy/action

  compose:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: docker compose up --build --wait --wait-timeout 300
      - name: The enforcer is not root, and cannot write to its image
        run: docker compose exec -T enforcer sh -c 'test "$(id -u)" = 10001 && grep -q " / [^ ]* ro[, ]" /proc/mounts'
      - name: Orders flow, a breach reaches Alertmanager, and Grafana has the dashboard
        run: |
          shows() {
            for _ in $(seq 60); do
              curl --fail --silent --globoff "$1" | grep --quiet "$2" && return
              sleep 3
            done
            echo "::error::$1 never showed $2"
            return 1
          }
          shows 'http://127.0.0.1:9090/api/v1/query?query=enforcer_records_total>0' forwarded
          shows 'http://127.0.0.1:9090/api/v1/query?query=enforcer_records_total>0' quarantined
          shows http://127.0.0.1:9093/api/v2/alerts team-payments
          shows http://127.0.0.1:3000/api/dashboards/uid/enforcer 'Violations by rule'
      - if: failure()
        run: docker compose logs --tail 200
