#!/usr/bin/env bash
# rondo-run across hosts, over a real sshd.
# shellcheck disable=SC2016 # The ranks expand what is in single quotes.
source "$(dirname "$0")/common.sh"
require python3 ssh ssh-keygen sshd
((EUID == 0)) || skip "sshd needs root"
source "$(dirname "$0")/../run_checks.bash"
programs=$(realpath "$1/../test")
isolate "$@"
add_second_host
cd "$scratch"

mount -t tmpfs none /run
mkdir /run/sshd bin
ssh-keygen -q -t ed25519 -N '' -f key
# Login scripts often print something, so this one does.
./on_node1 "$(command -v sshd)" -f /dev/null -h "$scratch/key" -E "$scratch/sshd.log" -o "PidFile=$scratch/sshd.pid" \
  -o "AuthorizedKeysFile=$scratch/key.pub" -o StrictModes=no -o UsePAM=yes -o PermitUserRC=no -o "SetEnv=HOME=$scratch" \
  -o 'ForceCommand=printf Welcome; eval "$SSH_ORIGINAL_COMMAND"'
cat >config <<END
Host second
  HostName 10.0.0.2
Host *
  IdentityFile $scratch/key
  IdentityAgent none
  UserKnownHostsFile $scratch/known_hosts
  StrictHostKeyChecking no
  LogLevel error
END
printf '#!/bin/sh\nexec %s -F %s/config "$@"\n' "$(command -v ssh)" "$scratch" >bin/ssh
chmod +x bin/ssh
PATH=$scratch/bin:$PATH

says() { grep -qE "$1" err || fail "nothing matches $1"; }
# These are the only processes of this namespace with such names.
none_left() { ! grep -qsE '^[0-9]+ \((tail|rondo-run|ssh)\) [^Z]' /proc/[0-9]*/stat; }
family='setsid tail -f /dev/null & echo >>ready; wait'
start_family() {
  rm -f ready
  "$run" --hosts node1:2,second sh -c "$family" >out 2>err &
  eventually has_lines 3 ready
}
eventually test -s sshd.pid

echo "a job whose rank 0 is on a host that only ssh knows by that name"
exits 0 --hosts second:2,node0 "$programs/tutorial_awaiting"
same "$(<out)" '[0] 0 10 20 has the maximum 20'
same "$(<err)" 'rondo-run: second: Welcome'

echo "arguments, folder, variables and streams"
mkdir "it's here"
cd "it's here"
words=('' 'a  b' '$HOME `id` "*" \n' "'" $'\xff\t' -np)
exits 0 --hosts node1 --no-tag printf '%s|' "${words[@]}"
same "$(<out)" "$(printf '%s|' "${words[@]}")"
RONDO_SITE='a "b"' KEPT=kept PRIVATE=private exits 0 --hosts node0,node1 -x KEPT -x 'GIVEN=a b' sh -c \
  '[ $RONDO_RANK = 0 ] || echo "$(uname -n) $RONDO_SIZE $RONDO_SITE $KEPT $GIVEN $PRIVATE ${PWD##*/}"; echo trouble >&2'
same "$(<out)" "[1] node1 2 a \"b\" kept a b  it's here"
says '^\[1] trouble$'
cd ..
head -c 3000000 /dev/urandom >input
exits 0 --hosts node1:2 sh -c 'cmp -s - input && echo same || echo other' <input
same "$(sort out | xargs)" '[0] same [1] other'

echo "the secret is on no command line"
exits 0 --hosts node1,node0 --no-tag sh -c 'printenv RONDO_SECRET; cat /proc/[0-9]*/cmdline >>commands 2>&1 || true'
[[ $(uniq out) =~ ^[0-9a-f]{64}$ ]] || fail "the ranks do not share a secret"
grep -qa -- --agent commands
if grep -qa "$(uniq out)" commands; then fail "it is"; fi

echo "hosts that cannot be used"
exits 125 --hosts node1,nowhere touch started
says 'cannot start ranks on nowhere'
echo 'node1 port=23' >hostfile
exits 125 --hostfile hostfile touch started
says 'node1: ssh: .*Connection refused'
[[ ! -e started ]] || fail "a rank started"
exits 125 --hosts node1 --remote-path /absent true
says 'give --remote-path'
exits 127 --hosts node1 ./absent
says '^rondo-run: node1: cannot run ./absent: No such file'

echo "failures"
exits 7 --hosts node0,node1 --grace 0 sh -c '[ $RONDO_RANK = 1 ] && exit 7; exec tail -f /dev/null'
says 'rank 1 \(node1\) exited with status 7'
eventually none_left
exits 137 --hosts node0,node1:2 --keep-going "$programs/tutorial_surviving"
same "$(grep -c 'finished as rank . of 2' out)" 2

echo "Ctrl-C on a terminal"
python3 - "$run" >out 2>err <<'END' || fail "Ctrl-C did not reach each rank once"
import os, pty, signal, sys

pid, terminal = pty.fork()
if pid == 0:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # The shell runs its trap only once its child has ended too.
    rank = "trap 'echo caught; exit 130' INT; sh -c 'echo ready; exec tail -f /dev/null'"
    os.execv(sys.argv[1], [sys.argv[1], "--hosts", "node0,node1", "sh", "-c", rank])
seen = b""
while seen.count(b"ready") < 2:
    seen += os.read(terminal, 1000)
os.write(terminal, b"\x03")
while seen.count(b"caught") < 2:
    seen += os.read(terminal, 1000)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) != 130)
END
eventually none_left

echo "rondo-run is killed"
start_family
kill -KILL $!
wait $! 2>/dev/null || true
eventually none_left

echo "the cable is pulled"
RONDO_UNREACHABLE_TIMEOUT=4s start_family
ip link set eth0 down
status=0
wait $! || status=$?
same "$status" 125
says 'lost the connection to (node1|second)'
eventually none_left
