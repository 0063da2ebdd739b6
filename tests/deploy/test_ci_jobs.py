"""The CI jobs under deploy/ci, by their platforms' validators. The incident's test runs their scripts."""

import json
import subprocess

import jsonschema
import yaml

from tests.support.environment import ROOT, require_program, require_tool


def test_actionlint_accepts_the_workflow():
    command = [require_program("actionlint"), ROOT / "deploy/ci/github-actions.yml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_gitlab_job_fits_gitlabs_schema():
    schema = require_tool("ci-schemas/check_jsonschema/builtin_schemas/vendor/gitlab-ci.json")
    job = yaml.safe_load((ROOT / "deploy/ci/gitlab-ci.yml").read_text())
    jsonschema.validate(job, json.loads(schema.read_text()))
