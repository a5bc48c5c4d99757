//! Recurring grants, default grants and caps. The expected figures are worked out by hand.

use serde_json::json;

use super::{figures, site, spend, year};
use crate::controller::scenario::scenarios;
use crate::support::workspace::Workspace;
use crate::support::{number, policy};

fn on(workspace: &Workspace, day: &str) -> serde_json::Value {
    workspace.balance(&format!("-A a --at 2026-{day}"))
}

/// Whether a job that costs so much is accepted.
fn accepts(workspace: &Workspace, options: &str, day: &str, cost: u32) -> bool {
    workspace.bursar(&format!("quote --json --at 2026-{day} {options} -t {cost}:00:00")).json()["verdict"] == "accept"
}

#[test]
fn a_quarter_is_given_at_most_half_a_budget_by_the_one_before_and_no_debt() {
    let workspace =
        site(&year("a", "budget = 1000; every = 'quarter'; carry_over = '50%'; overdraft = '25%'; id = 'P-17'"));
    spend(&workspace, "-A a", "02-01", 200);
    let budgets = || ["03-31", "04-01", "09-30", "10-01"].map(|day| number(&on(&workspace, day), "budget"));
    assert_eq!(budgets(), [1000.0, 1500.0, 1500.0, 1500.0]);
    let row = on(&workspace, "05-05");
    assert_eq!(
        figures(&row, ["carried", "overdraft", "used", "available", "quota"]),
        [500.0, 250.0, 0.0, 1750.0, 500.0]
    );
    let texts = ["start", "end", "grant_end", "every", "id", "status"].map(|field| row[field].clone());
    assert_eq!(json!(texts), json!(["2026-04-01", "2026-06-30", "2026-12-31", "quarter", "P-17", "live"]));
    assert!(accepts(&workspace, "-A a", "05-05", 1750) && !accepts(&workspace, "-A a", "05-05", 1751));

    spend(&workspace, "-A a", "06-30", 1400);
    spend(&workspace, "-A a", "07-01", 1300);
    assert_eq!(budgets(), [1000.0, 1500.0, 1100.0, 1000.0]);
    assert_eq!(number(&on(&workspace, "09-30"), "available"), 50.0);
    assert_eq!(workspace.balance("-A a --at 2027-01-01")["status"], "expired");
    workspace.bursar("quote --at 2026-09-30 -A a -t 60:00:00").exits(1).says("The budget is renewed on 2026-10-01");
}

#[test]
fn periods_that_were_not_used_add_up_to_the_most_that_may_be_carried() {
    let workspace = site(&year("a", "budget = 100; every = 'month'; carry_over = 250"));
    spend(&workspace, "-A a", "01-10", 70);
    let budgets = ["02-01", "03-01", "04-01", "05-01", "12-31"].map(|day| number(&on(&workspace, day), "budget"));
    assert_eq!(budgets, [130.0, 230.0, 330.0, 350.0, 350.0]);
}

#[test]
fn periods_are_counted_from_the_start_and_the_last_may_be_short() {
    let workspace =
        site("[[grant]]\naccount = 'a'\nstart = 2026-01-31\nend = 2026-05-10\nbudget = 100\nevery = 'month'");
    spend(&workspace, "-A a", "02-01", 1);
    for (day, start, end) in [
        ("01-01", "01-31", "02-27"),
        ("02-28", "02-28", "03-30"),
        ("03-31", "03-31", "04-29"),
        ("06-01", "04-30", "05-10"),
    ] {
        let row = on(&workspace, day);
        assert_eq!(
            json!([row["start"], row["end"], row["budget"]]),
            json!([format!("2026-{start}"), format!("2026-{end}"), 100.0])
        );
    }
}

#[test]
fn a_months_allowance_pays_before_a_top_up_that_lasts_longer() {
    let workspace = site(&(year("a", "budget = 600; id = 'extra'") + &year("a", "budget = 100; every = 'month'")));
    spend(&workspace, "-A a", "01-10", 150);
    spend(&workspace, "-A a", "02-10", 130);
    let rows = workspace.bursar("balance --json --at 2026-02-20").rows();
    let [extra, monthly] = [0, 1].map(|at| figures(&rows[at], ["used", "quota", "quota_used"]));
    assert_eq!((extra, monthly), ([80.0, 50.0, 30.0], [100.0, 100.0, 100.0]));
    // 130 of 150 are used.
    assert_eq!(rows[0]["site_factor"], 1333);
    assert!(accepts(&workspace, "-A a", "03-01", 620) && !accepts(&workspace, "-A a", "03-01", 621));
}

#[test]
fn a_quota_for_several_periods_counts_what_is_carried_between_them_once() {
    let grant = year("a", "budget = 100; every = 'month'; carry_over = '100%'");
    let workspace = Workspace::new(&policy("pacing.period = 'quarter'", &format!("[partition.p]\nrate = 1\n{grant}")));
    spend(&workspace, "-A a", "04-10", 40);
    spend(&workspace, "-A a", "05-10", 60);
    // March leaves 100 to April.
    assert_eq!(figures(&on(&workspace, "05-20"), ["quota", "quota_used", "site_factor"]), [400.0, 100.0, 7500.0]);
    let saldo = workspace.bursar("saldo -b --json --at 2026-05-20").rows();
    assert_eq!(figures(&saldo[0], ["total", "consumed", "month_total", "month_consumed"]), [200.0, 60.0, 200.0, 60.0]);
    let april = workspace.bursar("saldo -b --json --month 2026-04").rows();
    assert_eq!(figures(&april[0], ["total", "consumed"]), [200.0, 40.0]);
}

#[test]
fn each_account_without_a_grant_or_a_funded_parent_has_its_own_copy_of_the_default() {
    let accounts = "[account.child]\nparent = 'own'\n[account.group]\n[account.member]\nparent = 'group'\n";
    let workspace =
        site(&format!("{accounts}{}{}", year("*", "budget = 100; every = 'month'"), year("own", "budget = 7")));
    for (account, amount) in [("new", 30), ("other", 100), ("member", 60), ("child", 2)] {
        spend(&workspace, &format!("-A {account}"), "03-05", amount);
    }
    let rows = workspace.bursar("balance --json --at 2026-03-20").rows();
    let listed: Vec<_> = rows.iter().map(|row| json!([row["account"], row["available"], row["is_default"]])).collect();
    let expected = json!([
        ["group", 100.0, true],
        ["member", 40.0, true],
        ["new", 70.0, true],
        ["other", 0.0, true],
        ["own", 5.0, false]
    ]);
    assert_eq!(json!(listed), expected);
    for (account, most) in [("new", 70), ("unheard_of", 100), ("member", 40), ("group", 100), ("child", 5)] {
        let options = format!("-A {account}");
        assert!(
            accepts(&workspace, &options, "03-20", most) && !accepts(&workspace, &options, "03-20", most + 1),
            "{account}"
        );
    }
    assert_eq!(number(&workspace.balance("-A unheard_of --at 2026-03-20"), "available"), 100.0);
    workspace.bursar("quote --at 2026-03-20 -A other -t 60").exits(1).says("other has exhausted its budget");
    workspace.bursar("check").exits(0).says("2 grants");
    workspace.bursar("transfer --from new --to other --amount 70 --date 2026-03-20 --reason gift").exits(0);
    assert!(accepts(&workspace, "-A other", "03-20", 70) && !accepts(&workspace, "-A new", "03-20", 1));
}

#[test]
fn capacity_counts_each_period_and_each_known_account_of_a_default_grant() {
    let grants = year("*", "budget = 100; every = 'month'")
        + &year("own", "budget = 900; every = 'quarter'; carry_over = '100%'");
    let workspace = site(&grants);
    for account in ["one", "two"] {
        spend(&workspace, &format!("-A {account}"), "01-05", 1);
    }
    workspace.write(
        "capacity.toml",
        "version = 1\nstart = 2026-01-01\nyears = 1\nretirement.last_age = 5\npurchase = { cores = 1, price = 1 }",
    );
    let months = &workspace.bursar("capacity --json capacity.toml").exits(0).json()["months"];
    assert_eq!([0, 4, 11].map(|month| number(&months[month], "promised")), [500.0; 3]);
}

const COURSE: &str = "
[account.a]
caps = { '*' = '5%', user2 = 500, user3 = { gpu = 100 } }
[[grant]]
account = 'a'
pool = 'gpu'
start = 2020-01-01
end = 2099-12-31
budget = 640
every = 'month'
[[grant]]
account = 'a'
pool = 'cpu'
start = 2020-01-01
end = 2099-12-31
budget = 1000
";

const THIS_YEAR_AND_NEXT: &str = "
[[grant]]
account = 'a'
pool = 'cpu'
start = 2026-01-01
end = 2026-12-31
budget = 10
[[grant]]
account = 'a'
pool = 'cpu'
start = 2027-01-01
end = 2027-12-31
budget = 100
[[grant]]
account = 'b'
pool = 'cpu'
start = 2026-09-01
end = 2026-12-31
budget = 100
[[grant]]
account = 'c'
pool = 'cpu'
start = 2026-01-01
end = 2026-12-31
budget = 100
every = 'month'
carry_over = 50
";

/// It has one period, since a job on real Slurm begins a day later and must not fall into the next.
const DEFAULT: &str = "[[grant]]\naccount = '*'\npool = 'cpu'\nstart = 2020-01-01\nend = 2099-12-31\nbudget = 100\n";

scenarios! {
    both a_cap_for_everybody_binds_each_user_who_has_none_of_their_own_in_the_pool("", [COURSE]) "
        submit | one          | -p booster --gres=gpu:4 -t 60 |
        submit | more         | -p booster -t 1               | refused: user1, whose share of a is capped & cap 32
        submit | tutor as user2 | -p booster --gres=gpu:4 -t 600 |
        submit | named as user3 | -p booster --gres=gpu:4 -t 180 |
        submit | more as user3 | -p booster --gres=gpu:4 -t 60 | refused: cap 100
        submit | cpu as user3 | -n50 -t 60                    |
        submit | more as user3 | -t 1                         | refused: cap 50
        submit | cpu          | -n50 -t 60                    |
        end    | one          |                               |
        submit | again        | -p booster --gres=gpu:4 -t 60 |
    "

    both accounts_that_the_policy_does_not_name_do_not_share_a_default_grant("short_of_funds = 'park'", [DEFAULT]) "
        submit | one   | -A a -n60 -t 60  |
        submit | two   | -A b -n100 -t 60 |
        submit | three | -A a -n60 -t 60  |
        submit | four  | -A c -n101 -t 60 | refused: c cannot afford
        queue  | three |                  | waiting for funds of its account
        expect | a     |                  | held 60, available 40
        expect | c     |                  | held 0, available 100
        end    | one   |                  |
        queue  | three |                  | None
    "

    stub each_period_of_a_default_grant_pays_for_the_jobs_that_begin_in_it("", [DEFAULT, "every = 'year'\n"]) "
        submit | now   | -A a -n60 -t 60                     |
        submit | next  | -A a -n60 -t 60 --begin=@2027-01-01 |
        submit | more  | -A a -n60 -t 60 --begin=@2026-12-31 | refused: held 60
        submit | later | -A a -n60 -t 60 --begin=@2027-12-31 | refused: on 2027-12-31, when it begins & held 60
    "

    stub a_job_that_begins_in_a_later_grant_is_judged_against_it("", [THIS_YEAR_AND_NEXT]) "
        submit | now   | -A b -t 60                        | refused: has not started & --begin=2026-09-01
        submit | early | -A b -t 60 --begin=@2026-08-31    | refused: has not started
        submit | late  | -A b -n80 -t 60 --begin=@2026-09-01 |
        submit | more  | -A b -n21 -t 60 --begin=@2026-11-01 | refused: on 2026-11-01, when it begins: budget 100, used 0, held 80 by 1
        expect | b     |                                   | held 80
        queue  | late  |                                   | BeginTime
        # It cannot be made to start before its grant.
        update | late  | StartTime=@2026-06-10             |
        queue  | late  |                                   | the grant of b starts on 2026-09-01
        update | late  | StartTime=@2026-09-02             |
        queue  | late  |                                   | BeginTime
        # It takes nothing from this year's grant.
        submit | next  | -A a -n100 -t 60 --begin=@2027-01-02 |
        submit | today | -A a -n10 -t 60                   |
        submit | more  | -A a -t 60 --begin=@2027-06-01    | refused: budget 100
        bursar |       | quote -A a -t 60 --begin=2027-06-01 --json | exhausted
        crash  |       |                                   |
        expect | a     |                                   | held 110
        queue  | today |                                   | None
        tick   |       | 2026-09-03T00:00:00Z              |
        queue  | late  |                                   | None
        expect | b     |                                   | held 80, available 20
    "

    stub a_job_for_next_month_counts_on_no_carry_over_and_a_run_is_split_at_the_turn("", [THIS_YEAR_AND_NEXT]) "
        expect | c    |                                      | budget 150
        submit | more | -A c -n101 -t 60 --begin=@2026-07-01 | refused: budget 100
        submit | july | -A c -n100 -t 60 --begin=@2026-07-02 |
        submit | run  | -A c -n6 -t 24:00:00                 |
        tick   |      | 2026-06-30T04:00:00Z                 |
        start  | run  |                                      |
        tick   |      | 2026-07-01T02:00:00Z                 |
        # June leaves 150 - 120. The run has used 12 in July, and may use 12 more.
        expect | c    |                                      | budget 130, used 12, held 112
        queue  | july |                                      | BeginTime
    "
}
