//! The site factor. Each is weight x (1 - used / quota), worked out by hand.

use super::scenario::scenarios;
use super::this_year;
use crate::support::{dated_grant, grant};

scenarios! {
    // The quota is 1200 / 12 = 100, and ten CPUs use 10 an hour.
    stub a_year_of_months_gives_the_factors_worked_out_by_hand("", [dated_grant("a", "gpu", "2027-01-01", "2027-12-31", 1200.0)]) "
        tick     |     | 2027-01-01T00:00:00Z   |
        submit   | q   | -p booster -t 1        |
        priority | q   |                        | 10000
        submit   | jan | -p booster -n10 -t 900 |
        priority | q   |                        | 10000
        start    | jan |                        |
        tick     |     | 150m                   |
        priority | q   |                        | 7500
        tick     |     | 450m                   |
        priority | q   |                        | 0
        tick     |     | 5h                     |
        end      | jan |                        |
        submit   |     | -p booster -t 1        |
        tick     |     | 2027-01-31T23:59:59Z   |
        priority | q   |                        | 0
        tick     |     | 1s                     |
        priority | q   |                        | 10000

        # Three hours of February, and one of March.
        tick     |     | 2027-02-28T21:00:00Z   |
        submit   | feb | -p booster -n10 -t 900 |
        start    | feb |                        |
        tick     |     | 2h                     |
        priority | q   |                        | 8000
        tick     |     | 2h                     |
        end      | feb |                        |
        priority | q   |                        | 9000

        # An idle April leaves nothing over for May.
        tick     |   | 2027-04-15T00:00:00Z                  |
        priority | q |                                       | 10000
        tick     |   | 2027-05-15T00:00:00Z                  |
        bursar   |   | adjust -A a --amount 100 --reason May |
        priority | q |                                       | 0
        tick     |   | 2027-06-15T00:00:00Z                  |
        bursar   |   | adjust -A a --amount 33.333 --reason June |
        priority | q |                                       | 6667
        tick     |   | 2027-07-15T00:00:00Z                  |
        bursar   |   | adjust -A a --amount 99 --reason July |
        priority | q |                                       | 100
        tick     |   | 2027-08-15T00:00:00Z                  |
        bursar   |   | adjust -A a --amount 250 --reason August |
        priority | q |                                       | 0
        tick     |   | 2027-09-15T00:00:00Z                  |
        bursar   |   | adjust -A a --amount 50 --reason September |
        priority | q |                                       | 5000
        tick     |   | 2027-10-15T00:00:00Z                  |
        bursar   |   | adjust -A a --amount 177.667 --reason October |
        priority | q |                                       | 0
        tick     |   | 2027-11-15T00:00:00Z                  |
        expect   | a |                                       | used 900
        bursar   |   | adjust -A a --amount 10 --reason November |
        priority | q |                                       | 9000
        tick     |   | 2027-12-31T23:59:59Z                  |
        priority | q |                                       | 10000
        tick     |   | 1s                                    |
        queue    | q |                                       | expired
    "

    // 960 months, so the quota is 100.
    both queued_jobs_follow_spending_and_top_ups("", [grant("a", "gpu", 96_000.0), grant("b", "gpu", 96_000.0)]) "
        submit   | x | -A a -p booster -t 60 |
        submit   | y | -A b -p booster -t 60 |
        submit   | z | -A a -p serial -t 60  |
        submit   | h | -A a -p booster -t 60 --hold |
        priority | x |                       | 10000
        bursar   |   | adjust -A a --amount 75 --reason test |
        priority | x |                       | 2500
        priority | y |                       | 10000
        priority | z |                       | 10000
        queue    | h |                       | JobHeldUser
        policy   |   | budget = 96000        | budget = 288000
        priority | x |                       | 7500
        update   | h | release               |
        priority | h |                       | 7500
    "

    // 15 of June's 30 days of each: 550 / 5.5 months / 2, and 1300 / 6.5 months / 2.
    stub grants_that_meet_within_a_month_add_their_quotas("", [
        dated_grant("a", "gpu", "2026-01-01", "2026-06-15", 550.0),
        dated_grant("a", "gpu", "2026-06-16", "2026-12-31", 1300.0),
    ]) "
        submit   | x | -p booster -t 1                       |
        bursar   |   | adjust -A a --amount 30 --reason test |
        expect   | a |                                       | quota 150
        priority | x |                                       | 8000
    "

    // It is June. The quarter has 300, May to July have 300, and the grant has 1200.
    stub each_period_counts_its_own_days("pacing.period = 'month'", [this_year("a", 1200.0)]) "
        submit   | x | -p booster -t 1 |
        bursar   |   | adjust -A a --amount 120 --date 2026-03-31 --reason test |
        bursar   |   | adjust -A a --amount 90 --date 2026-04-01 --reason test  |
        bursar   |   | adjust -A a --amount 45 --date 2026-05-01 --reason test  |
        bursar   |   | adjust -A a --amount 30 --reason test                    |
        priority | x |                 | 7000
        policy   |   | 'month'         | 'quarter'
        priority | x |                 | 4500
        policy   |   | 'quarter'       | 'grant'
        priority | x |                 | 7625
        policy   |   | 'grant'         | 'three-months'
        priority | x |                 | 7500
    "

    stub the_lowest_factor_along_the_parents_counts("account.a.parent = 'uni'\naccount.b.parent = 'uni'", [
        this_year("uni", 2400.0), this_year("a", 1200.0),
    ]) "
        submit   | x | -A a -p booster -t 1                   |
        bursar   |   | adjust -A a --amount 20 --reason test  |
        priority | x |                                        | 8000
        bursar   |   | adjust -A b --amount 80 --reason test  |
        priority | x |                                        | 5000
    "

    stub a_huge_grant_does_not_overflow("", [this_year("a", 6e10)]) "
        submit   | x | -p booster -t 1 |
        bursar   |   | adjust -A a --amount 20000000000 --date 2026-01-01 --reason test |
        bursar   |   | adjust -A a --amount 1000000000 --reason test |
        priority | x |                 | 8000
        expect   | a |                 | used 21000000000
    "
}
