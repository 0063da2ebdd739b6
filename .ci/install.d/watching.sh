#!/usr/bin/env bash
# An independent account of what commands open.
set -euo pipefail

apt_install strace
