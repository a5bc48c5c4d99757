# shellcheck shell=bash disable=SC2016
# Part of deb.sh: the released packages are upgraded to these, on a cluster with running, queued and parked jobs.

# Otherwise the new ledger would be charged for them, if one has lasted a second.
check "Slurm has forgotten the earlier jobs" 'squeue -h -t all | wc -l | grep -x 0'
rm -rf /var/lib/bursar /etc/slurm/{bursar.toml,grants.csv}* /var/lib/slurm/slurmctld/bursar.* /tmp/finish
# The released package depends on this exact version of Slurm.
pack_slurmctld "${slurm_version:?}"
update_slurm "$slurm_version"
apt-get -qq install /built/released/target/debian/*.deb >/dev/null
check "the released plugin is one file" "find /usr/lib -name '*_bursar.so' -lname libbursar.so | wc -l | grep -x 3"
for step in "2. Write" "3. Enter" "4. Load" "7. Enforce"; do
    follow go-live.md "$step"
done

# These print what must outlast the upgrade.
entries() { bursar statement --json -A "$1" | jq -c 'map([.kind, .job, .amount])'; }
# The new plugin adds figures to the reason of a park, after a second colon.
queue() { squeue -h --sort=i -o '%i %T %r' | cut -d: -f1,2; }
parked_jobs() { bursar status --json | jq -c '[.parked[].job] | sort'; }
# As a job runs, its held funds become used funds, so only their sum is constant.
used_and_held() { bursar balance --json -A "$1" | jq '.[0] | .used + .held | floor'; }

ended=$(submit -A climate -n36 -t 10 --wrap 'sleep 2')
check "the released plugin charges a job" "bursar statement --json -A climate | jq -e 'any(.job == \"$ended\" and .amount > 0)'"
running=$(submit -A climate -n36 -t 60 --wrap 'until [ -e /tmp/finish ]; do sleep 1; done')
check "a job runs" "job $running T | grep -x RUNNING"
queued=$(submit -A climate -n36 -t 120 --wrap 'sleep 1')
held=$(submit -A climate -n1 -t 60 --hold --wrap true)
parked=$(submit -A fusion -n36 -t 600 --wrap 'sleep 1')
# The job may cost 36 x 10 = 360, and this leaves 100 of the 5000.
bursar adjust -A fusion --amount 4900 --reason spent
check "the released plugin parks a job" "job $parked r | grep '^bursar: .*funds' && parked_jobs | grep -Fx '[$parked]'"
check "the queued job waits for the node" "job $queued r | grep -Ex 'Resources|Priority'"
# The running job may cost 36 x 1 hour, the queued one 36 x 2, and the held one 1. The ended one cost less than 1.
check "the released plugin holds funds" 'used_and_held climate | grep -x 109'
state() { entries climate && entries fusion && queue && parked_jobs && used_and_held climate && cksum /etc/slurm/bursar.toml; }
state >/tmp/before
systemctl enable --now bursar-server.service bursar-reconcile.timer
check "the released server answers" 'as_user balance | grep climate'

apt-get -qq install --reinstall ./target/debian/*.deb >/dev/null
check "the new files are installed" "find /usr/lib -name '*_bursar.so' -lname libbursar-shim.so | wc -l | grep -x 3"
check "the package has restarted the server, which answers from the old ledger" \
    'cmp /usr/bin/bursar "/proc/$(main_process bursar-server)/exe" && as_user jobs | grep -w "$parked"'
check "the timer is still set" 'systemctl is-active bursar-reconcile.timer'
check "the old controller goes on meanwhile" 'state | diff /tmp/before -'
systemctl restart slurmctld
check "the new controller has the shim" 'grep libbursar-shim.so "/proc/$(main_process slurmctld)/maps"'
# The new controller refuses this only after it has read the ledger, and the job takes no funds.
check "it knows the balance" '(submit -A fusion -n36 -t 600 --wrap true || true) 2>&1 | grep "may cost 360 core-hours and 100 are available"'
probe=$(submit -A climate -n1 -t 600 --begin=now+1day --wrap true)
check "it writes to the ledger" 'used_and_held climate | grep -x 119'
scancel "$probe"
check "the entries, the queue, the parks, the held funds and the policy are as before" 'state | diff /tmp/before -'
check "doctor finds no problem after the upgrade" 'bursar doctor'

touch /tmp/finish
check "the queued job runs" "sacct -nXP -j $queued -o State | grep -x COMPLETED"
seconds=$(sacct -nXP -j "$running" -o ElapsedRaw)
check "the job that ran through the upgrade is charged once, from its start" \
    "bursar statement --json -A climate | jq -e 'map(select(.job == \"$running\") | .amount * 100 | round) == [$seconds]'"
check "the parked job has not started on the idle node" "job $parked r | grep '^bursar: .*funds'"
bursar adjust -A fusion --amount=-1000 --reason 'topped up'
check "the new plugin releases the old one's park, and charges the job" \
    "bursar statement --json -A fusion | jq -e 'any(.job == \"$parked\")' && parked_jobs | grep -Fx '[]'"
check "the user's own hold has stood" "job $held r | grep -x JobHeldUser"
check "reconcile runs after the upgrade" 'run_service bursar-reconcile'
