//! Holds and charges through a job's life.

use super::scenario::scenarios;
use super::this_year;
use crate::support::{dated_grant, grant};

scenarios! {
    stub cinecas_example_holds_96_and_is_charged_64("", [this_year("a", 1000.0)]) "
        submit | x | -A a -p booster -n4 --gres=gpu:4 -t 3:00:00 |
        expect | a |    | used 0, held 96, available 904
        start  | x |    |
        tick   |   | 1h |
        expect | a |    | used 32, held 64, available 904
        tick   |   | 1h |
        end    | x |    |
        expect | a |    | used 64, held 0, available 936
    "

    both each_run_is_charged_the_seconds_that_it_ran("", [grant("a", "gpu", 1000.0)]) "
        # Suspended and resumed; killed while suspended.
        submit  | x | -p booster -n4 -t 60 |
        submit  | y | -p booster -n2 -t 60 |
        start   | x |    |
        start   | y |    |
        tick    |   | 2s |
        suspend | x |    |
        suspend | y |    |
        tick    |   | 2s |
        resume  | x |    |
        tick    |   | 1s |
        end     | x |    |
        end     | y |    |
        charged | x | a  | 4
        charged | y | a  | 2

        # Requeued while it runs, and again when it is over; then cancelled with its old allocation on record.
        submit  | z | -p booster -n8 -t 60 |
        start   | z |    |
        tick    |   | 2s |
        requeue | z |    |
        expect  | a |    | held 8
        tick    |   | 1s |
        start   | z |    |
        tick    |   | 1s |
        end     | z |    |
        charged | z | a  | 8, 8
        expect  | a |    | held 0
    "

    stub a_finished_job_that_is_requeued_keeps_its_first_end("", [this_year("a", 1000.0)]) "
        submit  | x | -p booster -n8 -t 120 |
        start   | x |    |
        tick    |   | 1h |
        end     | x |    |
        tick    |   | 4m |
        requeue | x |    |
        expect  | a |    | used 8, held 16
        tick    |   | 1m |
        end     | x |    |
        expect  | a |    | used 8, held 0
        restart
        expect  | a |    | used 8, held 0
    "

    stub a_resized_job_pays_for_each_size("", [this_year("a", 1000.0)]) "
        submit  | x | -p booster -N2 --exclusive -t 180 |
        start   | x |     |
        tick    |   | 1h  |
        suspend | x |     |
        tick    |   | 5h  |
        resume  | x |     |
        resize  | x | 1   |
        expect  | a |     | used 64, held 64
        tick    |   | 30m |
        restart
        tick    |   | 30m |
        end     | x |     |
        charged | x | a   | 64, 32
        expect  | a |     | used 96, held 0
    "

    both a_list_of_partitions_is_held_at_the_dearest_and_charged_where_it_ran("", [grant("a", "gpu", 1000.0)]) "
        policy  |   | pool = \"cpu\"            | pool = 'gpu'\\nrate = '3 * cpus'
        submit  | x | -p booster,dcgp -t 60 -n1 |
        expect  | a |    | held 3
        start   | x |    |
        expect  | a |    | used+held 1
        tick    |   | 1s |
        end     | x |    |
        charged | x | a  | 1
    "

    both restarts_lose_no_charge_and_leave_no_hold("qos.normal.factor = 1", [grant("a", "gpu", 100.0)]) "
        submit  | x | -p booster -n30 -t 60 |
        submit  | y | -p booster -n30 -t 60 |
        submit  | z | -p booster -n2 -t 60  |
        start   | x |    |
        start   | z |    |
        tick    |   | 1s |
        expect  | a |    | used+held 62
        restart
        submit  |   | -p booster -n39 -t 60 | refused: 38 are available
        policy  |   | cpus = 32, gpus = 4   | cpus = 64, gpus = 4
        end     | z |    |
        crash
        end     | x |    |
        end     | y |    |

        # Their rates were fixed when they started.
        charged | x | a  | 30
        charged | z | a  | 2
        expect  | a |    | held 0
    "

    stub a_dear_qos_that_ends_early_holds_exactly_nothing("qos.high.factor = 2", [this_year("a", 1000.0)]) "
        submit | x | -p booster -q high -n7 -t 600 |
        expect | a |       | held 140
        start  | x |       |
        tick   |   | 1800s |
        end    | x |       |
        expect | a |       | used 7, held 0
    "

    stub a_job_that_overruns_pays_for_what_it_ran("", [this_year("a", 10.0)]) "
        submit | x | -p booster -n10 -t 60 |
        start  | x |     |
        tick   |   | 90m |
        expect | a |     | used 15, held 0, available -5
        queue  | x |     | None
    "

    stub a_run_across_a_month_end_and_a_clock_change_is_shared_out("timezone = 'Europe/Rome'", [
        dated_grant("a", "gpu", "2027-01-01", "2027-12-31", 12_000.0),
    ]) "
        # 31 October 2027 has 25 hours in Rome.
        tick   |   | 2027-10-31T01:00:00+02:00 |
        submit | x | -p booster -t 24:00:00    |
        start  | x |     |
        tick   |   | 26h |
        end    | x |     |
        expect | a |     | used 26, quota_used 2
    "

    both queued_jobs_are_parked_and_released_without_touching_other_holds("", [grant("a", "gpu", 100.0)]) "
        submit | w | -p booster -n10 -t 60 |
        submit | x | -p booster -n10 -t 60 |
        submit | y | -p booster -n10 -t 60 |
        submit | z | -p booster -n10 -t 60 --hold |
        policy |   | end = 2099-12-31 | end = 2020-12-31
        queue  | w |                  | bursar: the grant of a expired on 2020-12-31
        queue  | y |                  | bursar: the grant of a expired
        queue  | z |                  | JobHeldUser
        bursar |   | status           | the grant of a expired on 2020-12-31
        update | w | release          | refused
        update | x | hold             |
        update | y as root | hold     |
        queue  | y |                  | JobHeldAdmin
        restart
        queue  | w |                  | bursar: the grant of a expired
        update | z | release          |
        queue  | z |                  | bursar: the grant of a expired
        policy |   | end = 2020-12-31 | end = 2099-12-31
        queue  | w |                  | None
        queue  | z |                  | None
        queue  | x |                  | JobHeldUser
        queue  | y |                  | JobHeldAdmin
        update | x | release          |
        queue  | x |                  | None

        # A requeue passes no hook.
        start   | w |    |
        tick    |   | 1s |
        end     | w |    |
        bursar  |   | adjust -A a --amount 100 --reason test |
        queue   | x |    | bursar: waiting for funds of a
        requeue | w |    |
        queue   | w |    | bursar: waiting for funds of a
        bursar  |   | adjust -A a --amount=-100 --reason test |
        queue   | w |    | None
    "

    stub a_job_that_outlives_its_grant_is_parked_until_the_grant_is_extended("", [this_year("a", 100.0)]) "
        tick   |   | 2026-12-31T23:00:00Z |
        submit | x | -p booster -t 120    |
        submit | y | -p booster -t 120    |
        submit | z | -p serial -t 120     |
        start  | y |                      |
        tick   |   | 1h                   |
        queue  | x |                      | bursar: the grant of a expired on 2026-12-31
        queue  | y |                      | None
        queue  | z |                      | None
        policy |   | end = 2026-12-31     | end = 2027-01-31
        queue  | x |                      | None
    "

    // Only `queue` and `expect` let the stub's bookkeeper do a round.
    stub a_release_before_the_next_pass_starts_no_unfunded_job("short_of_funds = 'park'", [this_year("a", 100.0)]) "
        submit | x | -p booster -n30 -t 120        |
        submit | y | -p booster -n30 -t 120        |
        update | y | release                       | refused
        submit | z | -p booster -n30 -t 120 --hold |
        update | z | release                       |
        update | z | release                       | refused
        end    | x |                               |
        queue  | y |                               | None
        queue  | z |                               | bursar: waiting for funds of a
    "

    stub an_update_before_the_next_pass_starts_no_unfunded_job_that_was_requeued("", [this_year("a", 100.0)]) "
        submit  | x | -p booster -n30 -t 120 |
        start   | x |    |
        tick    |   | 2h |
        end     | x |    |
        expect  | a |    | available 40
        requeue | x |    |
        update  | x | Comment=soon |
        # Only a job that is parked already refuses this.
        update  | x | release      | refused
    "

    stub a_requeued_job_that_is_held_takes_no_funds_from_others("", [this_year("a", 100.0)]) "
        submit  | x | -p booster -n30 -t 120 |
        start   | x |      |
        tick    |   | 1h   |
        end     | x |      |
        submit  | y | -p booster -n30 -t 120 |
        tick    |   | 1s   |
        requeue | x |      |
        update  | x | hold |
        queue   | y |      | None
    "

    both a_requeued_job_keeps_its_turn("throttle = [{ per = 'user', queued_jobs = 2 }]", [grant("a", "gpu", 1000.0)]) "
        submit  | x | -p booster -t 60 |
        start   | x |    |
        submit  | y | -p booster -t 60 |
        submit  | z | -p booster -t 60 |
        tick    |   | 2s |
        requeue | x |    |
        queue   | z |    | throttled
        queue   | y |    | None
        start   | x |    |
        queue   | z |    | None
    "

    both a_job_that_fits_but_for_holds_can_be_parked("short_of_funds = 'park'", [grant("a", "gpu", 100.0)]) "
        submit | x | -p booster -n30 -t 120 |
        submit | y | -p booster -n30 -t 120 |
        submit | z | -p booster -n30 -t 120 |
        submit |   | -p booster -n30 -t 240 | refused: cannot afford
        queue  | y |         | bursar: waiting for funds of a
        update | y | release | refused
        expect | a |         | held 60
        end    | x |         |
        queue  | y |         | None
        queue  | z |         | bursar: waiting for funds of a
    "
}
