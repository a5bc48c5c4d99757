//! Parents, caps, aliases, modes and throttles.

use super::scenario::scenarios;
use super::this_year;
use crate::support::grant;

scenarios! {
    both a_job_must_fit_its_cap_its_account_and_its_parent("
        account.a = { parent = 'uni', caps = { user2 = 10 } }
        account.b = { parent = 'uni' }
        account.old = { aliases = ['c'] }
    ", [grant("uni", "gpu", 100.0), grant("a", "gpu", 60.0), grant("old", "gpu", 5.0)]) "
        submit | as user2 | -A a -p booster -n11 -t 60 | refused: user2, whose share of a is capped & 10 are available
        submit | as user2 | -A a -p booster -n10 -t 60 |
        submit |          | -A a -p booster -n51 -t 60 | refused: a cannot afford & 50 are available
        submit |          | -A b -p booster -n30 -t 120 |
        submit |          | -A a -p booster -n31 -t 60 | refused: uni, which funds a, & 30 are available
        bursar |          | balance -A a               | Jobs of a must also fit uni, which has only 30 available in pool gpu
        submit |          | -A c -p booster -n6 -t 60  | refused: 5 are available
        submit |          | -A c -p booster -n5 -t 60  |
        expect | old      |                            | held 5
    "

    stub the_order_of_partitions_does_not_decide_between_a_park_and_a_refusal("short_of_funds = 'park'", [
        this_year("a", 10.0),
    ]) "
        submit | | -p booster -n10 -t 60     |
        submit | | -p booster,dcgp -n5 -t 60 | refused: no grant in the pool cpu
        submit | | -p dcgp,booster -n5 -t 60 | refused: no grant in the pool cpu
        submit | | -p booster -n5 -t 60      |
    "

    both throttled_jobs_are_released_in_order("throttle = [{ per = 'user', queued_jobs = 2 }, { per = 'account', queued_nodes = 5 }]", [
        grant("a", "gpu", 1000.0),
    ]) "
        submit | v          | -p booster -t 60     |
        submit | w          | -p booster -t 60     |
        submit | x          | -p booster -t 60     |
        submit | y as user2 | -p booster -t 60 -N2 |
        submit | z as user2 | -p booster -t 60 -N2 |
        queue  | x |  | bursar: throttled to 2 jobs queued per user
        queue  | z |  | bursar: throttled to 5 nodes queued per account
        queue  | w |  | None
        queue  | y |  | None
        start  | v |  |
        queue  | x |  | None
        queue  | z |  | throttled
        end    | w |  |
        queue  | z |  | None
    "

    both shadow_mode_charges_and_counts_but_changes_no_job("mode = 'enforce'\nrule = [{ set = { time_limit = '1m' }, when = 'cpus == 2' }]", [
        grant("a", "gpu", 10.0),
    ]) "
        submit  | x | -p booster -n10 -t 60 |
        bursar  |   | adjust -A a --amount 10 --reason test |
        queue   | x |                  | waiting for funds
        policy  |   | mode = 'enforce' | mode = 'shadow'
        queue   | x |                  | None
        submit  | y | -p booster -n2 -t 60 |
        expect  | a |                  | held 12
        bursar  |   | shadow           | exhausted
        start   | y |                  |
        tick    |   | 1s               |
        end     | y |                  |
        charged | y | a                | 2
    "

    stub a_frozen_field_cannot_be_changed_by_moving_to_an_account_in_shadow("account.b.mode = 'shadow'\nrule = [{ freeze = ['time_limit'] }, { when = 'account == \"b\"', reject = 'no' }]", [
        this_year("a", 100.0), this_year("b", 100.0),
    ]) "
        submit | x | -A a -p booster -t 60     |
        update | x | Account=b TimeLimit=120   | refused
        update | x | Account=b                 |
    "

    both a_rule_that_moves_a_job_to_an_account_in_shadow_is_applied("account.b.mode = 'shadow'\nrule = [{ when = 'cpus == 30', set = { account = 'b' } }, { when = 'name == \"bad\"', reject = 'no' }]", [
        grant("a", "gpu", 1.0), grant("b", "gpu", 1.0),
    ]) "
        submit | x | -A a -p booster -n30 -t 60        |
        expect | b |                                   | held 30
        expect | a |                                   | held 0
        submit |   | -A a -p booster -n30 -t 60 -J bad | refused: no
        submit |   | -A a -p booster -n29 -t 60        | refused: cannot afford
        submit | y | -A b -p booster -n30 -t 60 -J bad |
    "

    stub a_paced_account_is_never_refused_and_one_in_shadow_is_left_alone("account.a.mode = 'pace'\naccount.b.mode = 'shadow'", [
        this_year("a", 12.0), this_year("b", 12.0), this_year("c", 12.0),
    ]) "
        submit   | x | -A a -p booster -n30 -t 60 |
        submit   | y | -A b -p booster -n30 -t 60 |
        submit   |   | -A c -p booster -n30 -t 60 | refused
        priority | x |                            | 10000
        bursar   |   | adjust -A a --amount 50 --reason test |
        priority | x |                            | 0
        queue    | x |                            | None
        queue    | y |                            | None
    "
}
