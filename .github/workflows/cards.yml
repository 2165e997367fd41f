# docs/regressions.md says how to set this up, and how to add a card.
name: Cards

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  gate:
    # A fork's code must never run on these machines.
    if: >-
      github.event_name == 'push' ||
      (github.event_name == 'pull_request' &&
      github.event.pull_request.head.repo.full_name == github.repository)
    strategy:
      fail-fast: false
      matrix:
        machine: [m1-max, rtx-5060-ti]
    runs-on: [self-hosted, "${{ matrix.machine }}"]
    concurrency:
      group: card-${{ matrix.machine }}
      cancel-in-progress: false
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          clean: false # Keeps target/, and so the built dependencies.
          persist-credentials: false
      - run: make regress DEVICE=gpu SUMMARY="$GITHUB_STEP_SUMMARY"
        env:
          MACHINE: ${{ matrix.machine }}
          # A first or a forced push has no earlier commit to go back to.
          BASE: >-
            ${{ github.event.pull_request.base.sha ||
            ((github.event.created || github.event.forced) && 'HEAD^') || github.event.before }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: records-${{ matrix.machine }}
          path: target/regress/records/new/results
          overwrite: true

  nightly:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    strategy:
      fail-fast: false
      matrix:
        machine: [m1-max, rtx-5060-ti]
    runs-on: [self-hosted, "${{ matrix.machine }}"]
    concurrency:
      group: card-${{ matrix.machine }}
      cancel-in-progress: false
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # Brings the results branch too.
          clean: false
          persist-credentials: false
      - run: make nightly DEVICE=gpu SUMMARY="$GITHUB_STEP_SUMMARY"
        env:
          MACHINE: ${{ matrix.machine }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: records-${{ matrix.machine }}
          path: target/nightly/results
          overwrite: true

  publish:
    # A regression's records belong in the history too.
    if: ${{ !cancelled() && github.event_name != 'pull_request' && github.ref == 'refs/heads/main' }}
    needs: [gate, nightly]
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: write
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v8
        with:
          pattern: records-*
          merge-multiple: true
          path: incoming
      - run: make publish RECORDS=incoming
      - uses: actions/upload-pages-artifact@v5
        with:
          path: target/publish/reports
      - uses: actions/deploy-pages@v5
        id: pages
