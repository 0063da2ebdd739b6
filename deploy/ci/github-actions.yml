# Save as .github/workflows/flight-recorder.yml. It needs, in the repository's settings:
#   variable FLIGHT_RECORDER_PACKAGE  what pip installs, such as git+https://HOST/flight-recorder@COMMIT
#   variable FLIGHT_RECORDER_URL      the recorder's address
#   secret   FLIGHT_RECORDER_TOKEN    from `flight-recorder token create ci --role audit`
name: Flight Recorder

on: pull_request

permissions:
  contents: read
  pull-requests: write
  security-events: write

concurrency:
  group: flight-recorder-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"

      # Before the checkout, so that nothing in the branch can take part.
      - name: Install
        env:
          PACKAGE: ${{ vars.FLIGHT_RECORDER_PACKAGE }}
        run: pip install "$PACKAGE"

      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false

      - name: Check
        id: check
        env:
          FLIGHT_RECORDER_URL: ${{ vars.FLIGHT_RECORDER_URL }}
          FLIGHT_RECORDER_TOKEN: ${{ secrets.FLIGHT_RECORDER_TOKEN }}
          RULES: suspect,secret_exposure,unverified_trailer
          RANGE: origin/${{ github.base_ref }}..HEAD
        run: |
          check() { flight-recorder check "$RANGE" --url "$FLIGHT_RECORDER_URL" --fail-on "$RULES" --format "$1"; }
          status=0
          check markdown >"$RUNNER_TEMP/check.md" || status=$?
          if [ -s "$RUNNER_TEMP/check.md" ]; then
            cat "$RUNNER_TEMP/check.md" >>"$GITHUB_STEP_SUMMARY"
            check sarif >"$RUNNER_TEMP/check.sarif" || status=$?
            echo "answered=true" >>"$GITHUB_OUTPUT"
          fi
          exit "$status"

      - name: Comment
        if: ${{ !cancelled() && steps.check.outputs.answered }}
        env:
          GH_TOKEN: ${{ github.token }}
          ISSUES: repos/${{ github.repository }}/issues
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith("### Flight Recorder"))) | .id'
          earlier=$(gh api --paginate "$ISSUES/$NUMBER/comments" --jq "$ours" | tail -n 1)
          if [ -n "$earlier" ]; then
            gh api --silent --method PATCH "$ISSUES/comments/$earlier" --field "body=@$RUNNER_TEMP/check.md"
          else
            gh api --silent "$ISSUES/$NUMBER/comments" --field "body=@$RUNNER_TEMP/check.md"
          fi

      - name: Mark the lines
        if: ${{ !cancelled() && steps.check.outputs.answered }}
        # Code scanning may be off for the repository.
        continue-on-error: true
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: ${{ runner.temp }}/check.sarif
          category: flight-recorder
          ref: refs/pull/${{ github.event.pull_request.number }}/head
          sha: ${{ github.event.pull_request.head.sha }}
