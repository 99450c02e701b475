#!/usr/bin/env bash
# shellcheck source=test/apps/launchers/common.sh
source "$(dirname "$0")/launchers/common.sh"
require python3
isolate "$@"
for link in shm tcp; do
  RONDO_TRANSPORT=$link python3 "$(dirname "$0")/search_drill.py" "$(realpath "$1")/search_server"
done
