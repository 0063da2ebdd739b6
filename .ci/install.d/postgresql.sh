#!/usr/bin/env bash
set -euo pipefail

apt_install postgresql
