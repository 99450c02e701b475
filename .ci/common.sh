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

on_debian() { grep -qsx 'ID=debian' /etc/os-release; }

missing_packages() {
  local package
  for package; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || echo "$package"
  done
}

install_packages() {
  # Stages that run side by side take turns.
  local missing apt=(flock /var/lib/dpkg env DEBIAN_FRONTEND=noninteractive apt-get --quiet --yes)
  if ! on_debian; then
    say "This is not Debian, so nothing is installed. You need your system's equivalents of: $*"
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

# Prints the folder of an environment that holds the conda-forge package $1.
conda_forge() {
  local folder=$cache/$1
  if [[ ! -e $folder/complete ]]; then
    rm -rf "$folder"
    micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$1" >&2 || return
    touch "$folder/complete"
  fi
  echo "$folder"
}
