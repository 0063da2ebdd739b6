# Add to .gitlab-ci.yml, or include it. It needs these CI/CD variables:
#   FLIGHT_RECORDER_PACKAGE  what pip installs, such as git+https://HOST/flight-recorder@COMMIT
#   FLIGHT_RECORDER_URL      the recorder's address
#   FLIGHT_RECORDER_TOKEN    masked; from `flight-recorder token create ci --role audit`
flight-recorder:
  image: python:3.13
  needs: []
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
    RULES: suspect,secret_exposure,unverified_trailer
  before_script:
    # Outside the checkout, so that nothing in the branch can take part.
    - (cd / && pip install "$FLIGHT_RECORDER_PACKAGE")
  script:
    # In a merged results pipeline, HEAD has the target branch's commits too.
    - RANGE="$CI_MERGE_REQUEST_DIFF_BASE_SHA..${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-HEAD}"
    - rm -f flight-recorder.md
    - status=0
    - flight-recorder check "$RANGE" --url "$FLIGHT_RECORDER_URL" --fail-on "$RULES" --format markdown >flight-recorder.md || status=$?
    - cat flight-recorder.md
    - exit "$status"
  artifacts:
    when: always
    expose_as: Flight Recorder
    paths: [flight-recorder.md]
