#!/usr/bin/env bash
# An independent account of what commands open, and a sandbox that renames files.
set -euo pipefail

apt_install strace bubblewrap
