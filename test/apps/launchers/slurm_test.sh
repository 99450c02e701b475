#!/bin/bash
# ring_demo under srun, on a cluster of two nodes that the test sets up.
# shellcheck source=test/apps/launchers/common.sh
source "$(dirname "$0")/common.sh"
require munged slurmctld slurmd srun sinfo
[[ $EUID == 0 ]] || skip "slurmd needs root"
isolate "$@"
add_second_host

chmod 755 "$scratch"
(umask 077 && head -c 128 /dev/urandom > "$scratch/munge.key")
munged --force --key-file="$scratch/munge.key" --socket="$scratch/munge" --pid-file="$scratch/munge.pid" \
  --log-file="$scratch/munge.log" --seed-file="$scratch/munge.seed"

export SLURM_CONF=$scratch/slurm.conf
mkdir "$scratch"/{state,node0,node1}
cat > "$SLURM_CONF" << EOF
ClusterName=test
SlurmctldHost=node0
AuthInfo=socket=$scratch/munge
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/%n
TmpFS=$scratch/%n
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/%n.pid
SlurmctldLogFile=$scratch/slurmctld.log
SlurmdLogFile=$scratch/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SchedulerParameters=bf_interval=1
SlurmdParameters=config_overrides
NodeName=node[0-1] CPUs=2
PartitionName=all Nodes=ALL Default=YES State=UP
EOF
slurmctld -D > /dev/null 2>&1 &
slurmd -D > /dev/null 2>&1 &
"$scratch/on_node1" slurmd -D > /dev/null 2>&1 &
until [[ $(sinfo --noheader --format '%D %t' 2> /dev/null) == '2 idle' ]]; do
  ((SECONDS < 120)) || { tail "$scratch"/*.log && exit 1; }
  sleep 0.2
done

expect_job 4 srun --nodes 2 --ntasks 4 "$ring_demo"
expect_job 2 srun --nodelist node1 --ntasks 2 "$ring_demo"
expect_job 4 srun --mpi pmi2 --nodes 2 --ntasks 4 "$ring_demo"
expect_job 4 srun --mpi pmi2 --nodes 2 --ntasks 4 env -u PMI_FD "$ring_demo"
expect_job 3 srun --nodelist node1 --ntasks 1 "$ring_demo" : --nodelist node0 --ntasks 2 "$ring_demo"
srun --mpi pmix true || skip "the rest passed, but Slurm cannot load PMIx, for which Debian needs libpmix-dev"
expect_job 4 srun --mpi pmix --nodes 2 --ntasks 4 "$ring_demo"
if grep 'set RONDO_SECRET' "$scratch/output"; then exit 1; fi

echo "under PMIx, a process joins twice"
LAUNCHED_PLAN=jj timeout 240 srun --mpi pmix --nodes 2 --ntasks 2 "${ring_demo%/apps/*}/test/net_tests" \
  --run_test=as_a_launched_rank --report_level=no

echo "under PMIx, the death of a rank leaves the others running"
: > "$scratch/output"
srun --unbuffered --mpi pmix --nodes 2 --ntasks 3 bash -c \
  "echo \$\$ > '$scratch/rank'\$SLURM_PROCID; exec '${ring_demo%/*}/elastic_training' --until-ranks 5 --pause 5" \
  >> "$scratch/output" 2>&1 &
await_output() {
  local deadline=$((SECONDS + 120))
  until grep -q "$1" "$scratch/output"; do
    ((SECONDS < deadline)) || { cat "$scratch/output" && exit 1; }
    sleep 0.05
  done
}
await_output 'rank 0 of 3'
kill -KILL "$(< "$scratch/rank2")"
await_output 'rank 0 of 2'
# Slurm would take a moment to end the step.
sleep 2
kill -0 "$(< "$scratch/rank0")"
