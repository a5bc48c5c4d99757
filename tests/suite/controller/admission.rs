//! Verdicts at submission and on `scontrol update`.

use super::scenario::scenarios;
use super::{cpu_policy, this_year};
use crate::support::cluster::{Cluster, NODES, Setup};
use crate::support::{dated_grant, grant, policy, wait_for};

scenarios! {
    both each_refusal_gives_its_own_cause_and_figures("contact = 'help@example.org'", [
        grant("a", "gpu", 100.0),
        grant("a", "cpu", 0.0),
        dated_grant("b", "gpu", "2020-01-01", "2020-12-31", 100.0),
        dated_grant("c", "cpu", "2098-01-01", "2098-12-31", 100.0),
    ]) "
        # The grant.
        submit | | -A typo -p booster -t 60          | refused: typo is not known & help@example.org
        submit | | -A b -p dcgp -t 60                | refused: no grant in the pool cpu & it has one in gpu & booster
        submit | | -A c -p dcgp -t 60                | refused: has not started & 2098-01-01
        submit | | -A b -p booster -t 60             | refused: has expired & 2020-12-31 & serial is free
        submit | | -A a -p dcgp -t 60                | refused: has exhausted its budget & top-up
        submit | | -A b -p serial -t 60              |
        bursar | | report --by account --json        | []

        # The partition.
        submit | | -p boster -t 60                   | refused: no partition called boster & Did you mean booster
        submit | | -p booster -t 0                   | refused: unlimited time & at most 1-00:00:00
        submit | | -p serial -t 241                  | refused: asks for 4:01:00 & at most 4:00:00
        submit | | -p booster -t 1 -N3               | refused: needs 3 nodes & only 2
        submit | | -p booster -t 1 -c33              | refused: needs 33 CPUs & 2 nodes with 32 CPUs
        submit | | -p booster -t 1 --gres=gpu:5      | refused: 5 gpu & 4 gpu
        submit | | -p booster -t 1 --mem=512001      | refused: No node of booster can hold this job

        # The price, with Slurm's defaults: account a, and 24 hours.
        submit | | -p booster -n5                    | refused: may cost 120 core-hours and 100 are available
        submit | | -p booster -N2 --exclusive -t 120 | refused: may cost 128 & --time=1:33:00 or less
        submit | | -p booster -n10 -t 60 --array=0-99%5 | refused: 100 array tasks & may cost 1000

        # Holds. One pool's want does not touch the other.
        submit | x as user2 | -A A -p booster -n32 -t 180 |
        submit | | -p booster -n5 -t 60              | refused: may cost 5 core-hours and 4 are available & budget 100, used 0, held 96 by 1 queued or running job & job {x} holds 96
        expect | a |                                 | held 96, available 4
        submit | | -p booster -n4 -t 60              |
        end    | x |                                 |
        submit | | -p booster -n32 -t 180            |
    "

    both a_job_that_slurm_drops_holds_nothing("", [grant("a", "gpu", 100.0)]) "
        submit |   | -p booster -n30 -t 120 -q nonesuch | refused
        submit |   | -p booster -n30 -t 120 --test-only |
        submit |   | -p booster -n30 -t 120 --test-only |
        submit |   | -p booster -n30 -t 120 --test-only |
        submit |   | -p booster -n30 -t 120 --test-only |
        submit |   | -p booster -n30 -t 120 --test-only |
        submit |   | -p booster -n30 -t 120 --test-only |
        submit |   | -p booster -n30 -t 120 --test-only |
        submit |   | -p booster -n30 -t 120 --test-only |
        submit |   | -p booster -n30 -t 120 --test-only |
        submit |   | -p booster -n30 -t 120 --test-only |
        submit | x | -p booster -n30 -t 120 --hold      |
        submit |   | -p booster -n30 -t 120             | refused: job {x} holds 60
        expect | a |                                    | held 60
    "

    both an_edit_is_checked_on_the_merged_job("", [grant("a", "gpu", 20.0), grant("b", "gpu", 16.0), grant("c", "gpu", 1.0)]) "
        submit | x | -p booster -n8 -t 60 |
        expect | a |                      | held 8
        update | x | TimeLimit=120        |
        submit |   | -p booster -n5 -t 60 | refused: 4 are available
        expect | a |                      | held 16
        update | x | TimeLimit=180        | refused
        update | x | Account=c            | refused
        update | x | Partition=dcgp       | refused
        update | x | Account=b            |
        expect | a |                      | held 0
        expect | b |                      | held 16

        # With the grant overdrawn, an edit that costs no more still passes.
        bursar |   | adjust -A b --amount 30 --reason test |
        queue  | x |                      | bursar: waiting for funds of b
        update | x | Comment=hello        |
        update | x | TimeLimit=60         |
        update | x | TimeLimit=61         | refused
        update | x | Account=a            |
        queue  | x |                      | None

        # A running job's limit can be raised only as far as the funds go.
        start  | x         |               |
        update | x as root | TimeLimit=180 | refused
        update | x as root | TimeLimit=120 |
        expect | a         |               | used+held 16
    "

    stub a_grant_covers_its_days_to_the_second("timezone = 'Europe/Rome'", [dated_grant("a", "gpu", "2027-05-01", "2027-05-31", 100.0)]) "
        tick   | | 2027-04-30T23:59:59+02:00 |
        submit | | -p booster -t 1           | refused: has not started
        tick   | | 1s                        |
        submit | | -p booster -t 1           |
        tick   | | 2027-05-31T23:59:59+02:00 |
        submit | | -p booster -t 1           |
        tick   | | 1s                        |
        submit | | -p booster -t 1           | refused: has expired
    "

    stub overdraft_and_top_ups_add_to_what_is_available("", [this_year("a", 100.0), "overdraft = 10\n".into(), this_year("a", 50.0)]) "
        submit |   | -p booster -n23 -t 420 | refused: may cost 161 core-hours and 160 are available & budget 150, overdraft 10
        submit |   | -p booster -n32 -t 300 |
        expect | a |                        | held 160, available 0
    "

    stub a_qos_factor_of_zero_still_needs_a_grant_in_credit("qos.low.factor = 0", [this_year("a", 1.0), this_year("b", 0.0)]) "
        submit | | -A a -q low -p booster -n32 -t 600 |
        submit | | -A b -q low -p booster -t 1        | refused: exhausted
    "

    stub what_the_policy_lacks_is_never_free_by_accident("", [this_year("a", 100.0)]) "
        policy | | [partition.serial]  | [partition.other]
        submit | | -p serial -t 1      | refused: serial has no tariff
        submit | | -A b -p booster -t 1 | refused: b is not known
        policy | | [partition.other]   | [account.'*']\\nmode = 'pace'\\n[partition.'*']
        submit | | -p serial -t 1      |
        submit | | -A b -p booster -t 1 |
    "

    stub warnings_tell_of_a_spent_quota_and_a_near_end("warnings = true", [this_year("a", 1200.0)]) "
        submit | | -p booster -t 1                        |
        bursar | | adjust -A a --amount 100 --reason test |
        submit | | -p booster -t 1                        | spent its quota & 100 of 100 core-hours
        tick   | | 2026-12-10T00:00:00Z                   |
        submit | | -p booster -t 1                        | ends on 2026-12-31, with 1100 core-hours left
    "
}

#[test]
fn nothing_tells_a_user_of_the_books_of_an_account_that_they_are_not_in() {
    let rules = "warnings = true\nrule = [
        { when = 'name == \"refuse\"', reject = '{available} left' },
        { when = 'name == \"warn\"', warn = '{available} left' },
    ]";
    let policy = cpu_policy(rules, 100.0) + &grant("other", "cpu", 7777.0);
    let accounting = ["add account other", "add user user2 account=other"];
    let cluster =
        Cluster::start_with(&policy, &Setup { accounting: &accounting, with_nodes: false, ..Setup::default() });
    cluster.await_ledger();
    cluster.bursar("adjust -A other --amount 4444 --reason test").exits(0);
    wait_for("the member's warning", || cluster.sbatch_as("user2", "-A other -t 1 --test-only").err.contains("4444"));
    for options in ["-t 1", "-t 1 -J refuse", "-t 1 -J warn", "-t 1440 -N2 --exclusive"] {
        let told = cluster.sbatch(&format!("-A other {options}")).exits(1).err;
        let quoted = cluster.bursar(&format!("quote --json --user user1 -A other {options}")).json();
        for text in [&told, quoted["message"].as_str().unwrap()] {
            assert!(!text.contains(|letter: char| letter.is_ascii_digit()), "{options}: {text}");
        }
    }
}

#[test]
fn a_refusal_for_size_names_the_partitions_limit_on_the_cpus_of_a_node() {
    let nodes = &format!("{NODES}\nPartitionName=narrow Nodes=c1 MaxCPUsPerNode=6");
    let policy = policy("", &(grant("a", "default", 100.0) + "[partition.'*']\nrate = 'cpus'\n"));
    let cluster = Cluster::start_with(&policy, &Setup { nodes, with_nodes: false, ..Setup::default() });
    cluster
        .sbatch("-p narrow -t 1 -c7")
        .exits(1)
        .says("it needs 7 CPUs")
        .says("narrow may use at most 6 CPUs of each node");
    cluster.submit("-p narrow -t 1 -c6");
}
