#!/usr/bin/env bash
# Run by `make test-deb`, in a clean Debian root under systemd. It installs the packages on a cluster that has jobs
# already, runs the commands of the manual as they stand there, runs the units, updates Slurm, and uninstalls. Then it
# upgrades from the last release.
set -euo pipefail
[[ -d /built/debian ]] || { echo "This changes the whole machine. Run it with: make test-deb" >&2 && exit 2; }
export DEBIAN_FRONTEND=noninteractive
passed=0

# Usage: check WHAT CONDITION
# The condition may take two minutes to come true.
check() {
    local deadline=$((SECONDS + 120))
    until eval "$2" >/tmp/said 2>&1; do
        if ((SECONDS > deadline)); then
            tail -n 25 /tmp/said /var/log/slurm/*.log || true
            journalctl --no-pager -n 25 || true
            printf 'FAILED: %s\n%d passed, 1 failed\n' "$1" "$passed"
            exit 1
        fi
        sleep 0.5
    done
    echo "ok: $1"
    passed=$((passed + 1))
}

# Usage: follow PAGE HEADING
follow() {
    awk -v heading="$2" '/^#+ / && !code { within = index($0, heading) } /^```/ { code = $0 == "```sh"; next } within && code' \
        "/bursar/docs/$1" >/tmp/steps
    [[ -s /tmp/steps ]] || { echo "$1 has no commands under $2" >&2 && exit 1; }
    timeout 300 bash -eux /tmp/steps
}

submit() { runuser -u user1 -- sbatch --parsable -o /dev/null -D /tmp "$@"; }
job() { squeue -h -t all -j "$1" -o "%$2"; }
main_process() { systemctl show --value --property=MainPID "$1"; }
is_enforcing() { (submit -A fusion -n36 -t 10-0 --wrap true || true) 2>&1 | grep "3800 are available"; }
used() { bursar balance --json -A "$1" | jq '.[0].used'; }

if (($# == 0)); then
    mkdir -p target/debian
    cp /built/debian/*.deb target/debian
    printf '#!/bin/sh\nexit 101\n' | install /dev/stdin /usr/sbin/policy-rc.d
    apt-get -qq update
    apt-get -qq install --no-install-recommends ./target/debian/slurm-bursar-client_*.deb >/dev/null
    check "a login node gets the command without Slurm" 'saldo --help && ! command -v slurmctld && ! dpkg -s slurm-client'
    apt-get -qq purge slurm-bursar-client >/dev/null
    scripts/packages slurmctld slurmd slurmdbd munge mariadb-server iproute2 jq man-db gcc libc6-dev \
        systemd-sysv dbus procps curl dpkg-dev exim4-daemon-light
    (cd /var/cache && apt-get -qq -o APT::Sandbox::User=root download slurmctld)
    rm /usr/sbin/policy-rc.d /etc/apt/sources.list
    echo localhost >/etc/hostname
    # From here on there is only loopback.
    exec scripts/boot "$PWD/$0" "$passed"
fi
passed=$1
mkdir -p /tmp/checkout
ln -sfn /bursar/target /tmp/checkout/target
cd /tmp/checkout
trap 'echo "FAILED: line $LINENO: $BASH_COMMAND"' ERR

ip address add 127.0.0.2/8 dev lo
useradd --create-home user1
cat >/etc/slurm/slurm.conf <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmctldLogFile=/var/log/slurm/slurmctld.log
ProctrackType=proctrack/linuxproc
MailProg=/bin/true
MessageTimeout=60
MinJobAge=2
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageEnforce=associations
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName=localhost CPUs=36 Sockets=1 CoresPerSocket=36 RealMemory=64000
PartitionName=main Nodes=localhost Default=YES MaxTime=30-0
END
echo "CgroupPlugin=$(slurmd -V | grep -q ' 22\.' && echo cgroup/v1 || echo disabled)" >/etc/slurm/cgroup.conf
install -o slurm -m 600 /dev/stdin /etc/slurm/slurmdbd.conf <<END
DbdHost=localhost
SlurmUser=slurm
LogFile=/var/log/slurm/slurmdbd.log
StorageType=accounting_storage/mysql
StorageUser=slurm
END
systemctl start munge mariadb
mariadb -e 'CREATE DATABASE slurm_acct_db; CREATE USER slurm@localhost; GRANT ALL ON slurm_acct_db.* TO slurm@localhost'
systemctl start slurmdbd
check "slurmdbd answers" 'sacctmgr -n show cluster'
sacctmgr -iQ add cluster test
sacctmgr -iQ add account climate,fusion,lapsed
sacctmgr -iQ add user user1 account=climate,fusion,lapsed
systemctl start slurmctld slurmd
check "the node is idle" 'sinfo -h -o %t | grep -x idle'

past=$(submit -A climate -n36 -t 10 --wrap 'sleep 2')
check "a job has ended, and only sacct knows of it" "sacct -nXP -j $past -o State | grep -x COMPLETED && squeue -h -t all | wc -l | grep -x 0"
running=$(submit -A climate -n36 -t 60 --wrap 'until [ -e /tmp/finish ]; do sleep 1; done')
check "a job runs" "job $running T | grep -x RUNNING"
queued=$(submit -A climate -n36 -t 60 --wrap 'sleep 1')
ungranted=$(submit -A lapsed -n36 -t 60 --wrap true)
held=$(submit -A climate -t 60 --hold --wrap true)

follow go-live.md "1. Install"
check "the links are links" "find /usr/lib -name '*_bursar.so' -lname libbursar-shim.so | wc -l | grep -x 3"
check "the man pages are there" 'man -w bursar && man -w saldo && man -w 5 bursar.toml'
for step in "2. Write" "3. Enter" "4. Load" "From Slurm's history"; do
    follow go-live.md "$step"
done
check "the earlier job is charged" "bursar statement --json -A climate | jq -e 'any(.job == \"$past\" and .amount > 0)'"
follow recipes.md "Start from opening balances"
check "the opening balance counts" 'used fusion | grep -Ex "1200(\.0)?"'
doubtful=$(submit -A fusion -n36 -t 10-0 --wrap true)
check "shadow mode takes a job that it would refuse" 'bursar shadow | grep "fusion.*exhausted"'
follow go-live.md "6. Watch"
check "shadow mode parks nothing" 'squeue -h -o %r >/tmp/reasons && ! grep bursar /tmp/reasons'

follow go-live.md "7. Enforce"
check "the job without a grant is parked" "job $ungranted r | grep '^bursar: .*no grant'"
check "the job without funds is parked" "job $doubtful r | grep '^bursar: .*funds'"
# 36 CPUs for 240 hours, against 5000 - 1200.
check "a job is refused" '(submit -A fusion -n36 -t 10-0 --wrap true || true) 2>&1 | grep "may cost 8640 core-hours and 3800 are available"'
touch /tmp/finish
check "the queued job runs" "sacct -nXP -j $queued -o State | grep -x COMPLETED"
# 36 CPUs cost a hundredth of a core-hour a second.
seconds=$(sacct -nXP -j "$running" -o ElapsedRaw)
check "the job that was running is charged from its start" \
    "bursar statement --json -A climate | jq -e 'any(.job == \"$running\" and (.amount * 100 | round) == $seconds)'"
follow go-live.md "8. Reconcile"
check "doctor finds no problem" 'bursar doctor'

policy=$(cksum /etc/slurm/bursar.toml)
apt-get -qq install --reinstall ./target/debian/*.deb >/dev/null
check "installing again keeps the policy" "cksum /etc/slurm/bursar.toml | grep -Fx '$policy'"
check "the package is not removed while Slurm needs it" '! dpkg -r slurm-bursar && bursar doctor'

# shellcheck source=tests/suite/installation/deb-units.sh
. /bursar/tests/suite/installation/deb-units.sh
# shellcheck source=tests/suite/installation/deb-slurm-update.sh
. /bursar/tests/suite/installation/deb-slurm-update.sh

cp /usr/bin/bursar /tmp/bursar
follow install.md "Uninstall"
check "nothing of the packages is left" "find /usr -name '*bursar*' -o -name 'saldo*' | wc -l | grep -x 0"
check "no unit is left running or enabled" "! pgrep -x bursar && find /etc/systemd -type l -name 'bursar*' | wc -l | grep -x 0"
check "the ledger is kept" '/tmp/bursar statement --json -A climate | jq -e "length >= 4"'
check "a user's own hold has stood" "job $held r | grep -x JobHeldUser"
scontrol release "$held"
for id in "$past" "$running" "$queued" "$ungranted" "$doubtful" "$held"; do
    check "job $id has run, once" "sacct -nXDP -j $id -o State | paste -s | grep -x COMPLETED"
done

# shellcheck source=tests/suite/installation/deb-upgrade.sh
. /bursar/tests/suite/installation/deb-upgrade.sh
echo "$passed passed, 0 failed"
