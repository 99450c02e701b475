# shellcheck shell=bash

declared_in() { sed -nE 's/^ *(ncclResult_t|const char\*|void) +(p?nccl[A-Za-z0-9]+)\(.*/\2/p' "$1"; }

exported_by() { nm --dynamic --defined-only --just-symbols "$1" | sort; }

# Reads names, of which there must be some, and fails if the library $1 lacks any.
require_exported_by() {
  local wanted missing
  wanted=$(sort -u)
  missing=$(comm -23 <(echo "$wanted") <(exported_by "$1"))
  echo "$(wc -w <<<"$wanted") names, missing: ${missing:-none}"
  [[ -n $wanted && -z $missing ]]
}
