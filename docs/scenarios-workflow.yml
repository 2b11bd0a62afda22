# Copy this to .github/workflows/ to run the scenario files in scenarios/ on every change, and new
# seeds every night. Set the repository variable RECONVOY_GIT to Reconvoy's git URL.
# For scenarios that name programs of your own, build and run your own binary instead.
name: Scenarios
on:
  push:
  pull_request:
  schedule:
    - cron: "17 3 * * *"
permissions:
  contents: read
jobs:
  simulate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [0, 1, 2, 3]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ~/reconvoy
          key: reconvoy-${{ runner.os }}-${{ github.run_id }}
          restore-keys: reconvoy-${{ runner.os }}-
      - name: Install Reconvoy, unless the cached one is current
        run: cargo install --locked --root ~/reconvoy --git "$SOURCE" reconvoy-cli
        env:
          SOURCE: ${{ vars.RECONVOY_GIT }}
      - name: Run the scenarios
        run: |
          first=1
          if [ "$GITHUB_EVENT_NAME" = schedule ]; then first=$((GITHUB_RUN_NUMBER * 1000)); fi
          ~/reconvoy/bin/reconvoy sim run scenarios/*.yaml --seed "$first" --seeds 1000 \
            --shard "${{ matrix.shard }}/4" --junit junit.xml --html timeline.html
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: shard-${{ matrix.shard }}
          path: |
            junit.xml
            timeline.html
