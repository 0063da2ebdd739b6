#!/usr/bin/env bash
# Chromium, which Playwright drives in the console's tests.
set -euo pipefail

command -v chromium >/dev/null || apt_install chromium
