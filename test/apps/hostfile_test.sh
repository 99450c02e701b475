#!/usr/bin/env bash
# Where rondo-run puts ranks, for host lists as people write them. A stand-in for ssh runs the agents here.
# shellcheck disable=SC2016 # The ranks expand what is in single quotes.
set -euo pipefail
run=$(realpath "$1/rondo-run")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export RONDO_SOCKET_IFNAME=lo

cat >ssh <<'END'
#!/bin/bash
for word; do [[ $word != -oPort=* ]] || port=/${word#*=}; done
WHERE=${*: -2:1}$port exec sh -c "${*: -1}"
END
chmod +x ssh

# places EXPECTED OPTIONS... compares the ranks' hosts, in rank order, or the refusal.
places() {
  local found
  found=$("$run" --ssh ./ssh "${@:2}" sh -c 'echo $WHERE' 2>&1 | sort | cut -d' ' -f2- | paste -sd' ') || true
  [[ $found == "$1" ]] || { echo "line ${BASH_LINENO[-2]}: got '$found', expected '$1'" && exit 1; }
}
file_places() {
  printf '%b' "$2" >hosts
  places "$1" --hostfile hosts "${@:3}"
}

places 'a b b' --hosts a,b:2
places 'a b b' --hosts ' a, b : 2,'
places 'a a b' -host a,b,a
places 'a a b' -np 3 --hosts a:2,b:2,c:2
places 'a a a b b' --hosts a,b -np 5
places 'me@a fe80::1 ::1 ::1' --hosts 'me@a,fe80::1,[::1]:2'
places "4 ranks do not fit in the hosts' 3 slots" -n 4 --hosts a,b:2
places '--hosts names no host' --hosts ,
places "--hosts: \`-oProxyCommand\` is not a host's name" --hosts a,-oProxyCommand
places "--hosts: \`a;b\` is not a host's name" --hosts 'a;b'
places "--hosts: \`n[1-4]\` is not a host's name; write a range out in full" --hosts 'n[1-4]'
places 'the hosts have 4097 slots, and a job at most 4096 ranks' --hosts a:4096,b

file_places 'a a b' '# Open MPI\na slots=2 max_slots=4\n\nb  # the head node\n'
file_places 'a a b' '\xef\xbb\xbfa\tSlots = 2\r\nb\xc2\xa0\r\n\r\n'
file_places 'a a b' 'a\ra\rb'
file_places 'a a b' 'a:2 binding=user:0,1 ifhn=a-ib\nc:0\nb\n'
file_places 'me@a/2222 you@b' 'a user=me port=2222\nb username=you'
file_places "hosts, line 2: slots must be a number from 0 to 4096, not \`two\`" 'a\nb slots=two\n'
file_places "hosts, line 1: \`4\` is not a host's name; a count is HOST:4" 'a 4\n'
file_places "hosts, line 1: \`slot\` is unknown; a host may have slots, port and user" 'a slot=2\n'
file_places 'hosts, line 1: a has two counts, 2 and 3' 'a:2 slots=3\n'
file_places 'hosts is not plain text; if it is UTF-16, save it as UTF-8' '\xff\xfea\0\n\0'
file_places 'hosts names no host' '# none\n'
places 'cannot read absent: No such file or directory' --hostfile absent
places '/dev/zero is larger than 1 MiB' --hostfile /dev/zero
