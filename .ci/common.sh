# shellcheck shell=bash
# What ./run and .ci/run share.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/rondo
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
# Large translation units, so that Asio is parsed a few times rather than once a file.
unity=(-DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=24 -DRONDO_PRECOMPILE=OFF)
# shellcheck disable=SC2034 # Those who source this file use them.
readonly cache jobs unity

say() { echo "$*" >&2; }

# step NAME COMMAND...
step() {
  local start=$SECONDS
  say "==> $1"
  "${@:2}"
  say "<== $1: $((SECONDS - start)) s"
}

# Debian 12 or later, or a derivative of one. Ubuntu 22.04, which calls itself bookworm/sid, is too old.
uses_apt() {
  [[ ${PACKAGES_FROM:-apt} == apt && -e /etc/debian_version ]] &&
    ! grep -qE '^([0-9]|10|11)\.|^(stretch|buster|bullseye|bookworm)/' /etc/debian_version
}

find_conda() { type -P micromamba || type -P mamba || type -P "${CONDA_EXE:-conda}"; }

missing_packages() {
  local package
  for package; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || echo "$package"
  done
}

install_packages() {
  # Stages that run side by side take turns.
  local missing apt=(flock /var/lib/dpkg env DEBIAN_FRONTEND=noninteractive apt-get --quiet --yes)
  if ! uses_apt; then
    say "Nothing is installed with apt here. You need your system's equivalents of: $*"
    return
  fi
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]} > 0)) || return 0
  say "Installing Debian packages: ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || { say "That takes root or sudo." && return 1; }
    apt=(sudo "${apt[@]}")
  fi
  "${apt[@]}" update
  "${apt[@]}" install --no-install-recommends --no-remove "${missing[@]}" || {
    say "Nothing that you have is ever removed. If a package conflicts with these, remove it and try again."
    return 1
  }
}

# conda_forge NAME [PACKAGES...] prints the folder of an environment that holds these packages, or else NAME itself.
conda_forge() {
  local folder=$cache/$1
  if [[ ! -e $folder/complete ]]; then
    rm -rf "$folder"
    (($# == 1)) || { shift && say "Installing conda-forge packages in $folder: $*"; }
    "$(find_conda)" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@" >&2 || return
    touch "$folder/complete"
  fi
  echo "$folder"
}
