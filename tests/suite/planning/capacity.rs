//! Capacity forecasts. Each expected figure is SLAC's, or is worked out by hand.

use serde_json::{Value, json};

use super::{figures, page_text};
use crate::support::workspace::Workspace;
use crate::support::{Said, assert_near, dated_grant, number, policy, repository};

/// There are 1000 cores of factor 10, and the site owns half of them. A new core has factor 20 and costs 100.
const PLAN: &str = "version = 1
start = 2026-01-01
years = 6
[purchase]
cores = 10
price = 1000
cpu_factor = 20
[[hardware]]
bought = 2024-01-01
cores = 1000
cpu_factor = 10
owned = 0.5
";
const CUT: &str = "[retirement]\nlast_age = 3\n";
const NEED: &str = "[[need]]\nunits = 6000\n";

fn capacity(policy: &str, file: &str) -> Said {
    let workspace = Workspace::new(policy);
    workspace.write("plan.toml", file);
    workspace.bursar("capacity --json plan.toml")
}

fn column(plan: &Value, rows: &str, field: &str) -> Vec<f64> {
    plan[rows].as_array().unwrap().iter().map(|row| (number(row, field) * 1e6).round() / 1e6).collect()
}

#[test]
fn slacs_published_figures_come_out_to_their_own_rounding_under_both_models() {
    let example = std::fs::read_to_string(repository("conf/capacity.toml")).unwrap();
    let age_cut = example.replace("last_age = 10\nsurvival", "last_age = 5\n# survival");
    let plans = [example, age_cut].map(|file| capacity("no policy is read", &file).exits(0).json());
    for plan in &plans {
        let first = &plan["years"][0];
        let to_the_nearest = |field, step: f64| (number(first, field) / step).round() * step;
        assert_eq!([to_the_nearest("need", 1e3), to_the_nearest("shortfall", 1e2)], [109_000.0, 18_500.0]);
        assert_eq!([to_the_nearest("cores", 1e2), to_the_nearest("cost", 1e5)], [1300.0, 500_000.0]);
    }
    // With the age cut, only the bullet nodes last beyond 2014, and in 2019 no hardware is left.
    let inventory = column(&plans[1], "years", "inventory");
    assert_eq!([inventory[2], inventory[6]], [2960.0 * 14.0, 0.0]);
}

#[test]
fn earlier_purchases_count_and_retire_in_their_turn() {
    let plan = capacity("", &[PLAN, CUT, NEED].concat()).exits(0).json();
    assert_eq!(column(&plan, "years", "inventory"), [5000.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    assert_eq!(column(&plan, "years", "shortfall"), [1000.0, 5000.0, 0.0, 1000.0, 5000.0, 0.0]);
    assert_eq!(column(&plan, "years", "cores"), [50.0, 250.0, 0.0, 50.0, 250.0, 0.0]);
    assert_eq!(figures(&plan, ["cores", "cost"]), [600.0, 60_000.0]);
}

#[test]
fn a_survival_curve_thins_what_works_today_until_the_last_age() {
    let curve = "[retirement]\nlast_age = 4\nsurvival = [1, 0.9, 0.8, 0.4, 0.2]\n";
    let plan = capacity("", &[PLAN, curve, NEED].concat()).exits(0).json();
    assert_eq!(column(&plan, "years", "inventory")[..3], [5000.0, 2500.0, 0.0]);
    // 1000 are bought, then 2600: 2500 + 900, and then 800 + 2340.
    assert_eq!(column(&plan, "years", "capacity")[..3], [5000.0, 3400.0, 3140.0]);
}

#[test]
fn needs_add_up_within_their_years_and_cores_come_in_lots() {
    let needs = "[[need]]\nunits = 4000\nuntil = 2027\n[[need]]\nunits = 1000\nfrom = 2027\n";
    let ordered = "[[hardware]]\nbought = 2027-06-01\nretired = 2029-01-01\ncores = 10\ncpu_factor = 30\n";
    let file = [PLAN, ordered, CUT, needs].concat().replace("[purchase]", "headroom = 0.5\n[purchase]\nlot = 64");
    let plan = capacity("", &file).exits(0).json();
    assert_eq!(column(&plan, "years", "need")[..3], [6000.0, 7500.0, 1500.0]);
    assert_eq!(column(&plan, "years", "inventory")[..4], [5000.0, 0.0, 300.0, 0.0]);
    // 1000 / 20 is one lot, and (7500 - 1280) / 20 is five.
    assert_eq!(column(&plan, "years", "cores")[..3], [64.0, 320.0, 0.0]);
}

#[test]
fn the_topmost_grants_of_the_pool_are_the_need_and_each_months_promise() {
    let grant = |account, pool, budget| dated_grant(account, pool, "2026-01-01", "2026-12-31", budget);
    let tables = "[partition.c]\npool = 'cpu'\nrate = 'cpus'\n[partition.g]\npool = 'gpu'\nrate = 'gpus'\n\
                  [account.child]\nparent = 'uni'\ncaps = { ann = 5 }\n[pacing]\nperiod = 'grant'\n";
    let grants =
        [grant("uni", "cpu", 4e6), grant("child", "cpu", 3e6), grant("b", "cpu", 38e4), grant("b", "gpu", 1e6)];
    let policy = policy("", &(tables.to_owned() + &grants.concat()));
    let file = [PLAN, CUT, "[grants]\npool = 'CPU'\ncpu_factor = 10\n"].concat();

    // 4,380,000 core-hours in 8760 hours keep 500 cores busy, and a month's quotas are 365,000.
    let plan = capacity(&policy, &file).exits(0).json();
    assert_eq!(column(&plan, "years", "need")[..2], [5000.0, 0.0]);
    assert_near(number(&plan["months"][1], "promised"), 365_000.0);
    assert_eq!(column(&plan, "months", "deliverable")[..2], [500.0 * 744.0, 500.0 * 672.0]);
    let months = plan["months"].as_array().unwrap().iter().filter(|month| month["overcommitted"] == true);
    let months: Vec<&Value> = months.map(|month| &month["month"]).collect();
    assert_eq!(months, ["2026-02", "2026-04", "2026-06", "2026-09", "2026-11"]);

    let workspace = Workspace::new(&policy);
    workspace.write("<plan>.toml", file.clone() + NEED);
    let said = workspace.bursar("capacity <plan>.toml --html page.html").exits(0);
    said.says("in 5 months, first in 2026-02; with the purchases, in 0").says("takes 600 cores, for 60000.");
    let page = workspace.read("page.html");
    assert!(page.contains("<title>shortfall, 2027: 5k</title>") && page.contains("quotas, 2026-02-01: 365k"), "{page}");
    assert!(!page.contains("<plan>"));

    capacity(&policy, &file.replace("pool = 'CPU'", "")).exits(1).says("needs the `pool` of this hardware: cpu or gpu");
    capacity(&policy, &file.replace("CPU", "fpga")).exits(1).says("no pool fpga");
}

const PLAIN_CORES: &str =
    "version = 1\nstart = 2026-01-01\nyears = 1\nretirement.last_age = 5\npurchase = { cores = 1, price = 1 }
    hardware = [{ bought = 2021-03-01, cores = 320 }]\n";

#[test]
fn hardware_that_retires_between_purchases_leaves_a_gap() {
    let plan = |units: u32| capacity("", &format!("{PLAIN_CORES}need = [{{ units = {units} }}]")).exits(0).json();
    assert_eq!((&plan(200)["cores"], &plan(200)["first_gap"]), (&0.into(), &"2026-03-01".into()));
    assert_eq!(plan(0)["first_gap"], Value::Null);
}

#[test]
fn a_gap_is_named_on_whatever_day_it_begins() {
    let plan = |hardware: &str| {
        let file =
            PLAIN_CORES.replace("2026-01-01", "2026-01-15").replace("{ bought = 2021-03-01, cores = 320 }", hardware);
        capacity("", &format!("{file}need = [{{ units = 200 }}]")).exits(0).json()
    };
    let retired = |day: &str| format!("{{ bought = 2025-01-01, retired = {day}, cores = 320 }}");
    let replaced =
        retired("2026-06-05") + ", { bought = 2026-06-20, cores = 200 }, { bought = 2025-01-01, cores = 30 }";
    // The plan year ends on 14 January.
    let cases = [
        (retired("2026-12-05"), "2026-12-05", 27 + 14, 0.0),
        (retired("2027-01-14"), "2027-01-14", 1, 0.0),
        (replaced, "2026-06-05", 15, 30.0),
    ];
    for (hardware, from, days, least) in cases {
        let plan = plan(&hardware);
        assert_eq!(plan["first_gap"], from);
        assert_eq!(plan["years"][0]["gap"], json!({ "from": from, "days": days, "least_capacity": least }));
    }
    assert_eq!(plan(&retired("2027-01-15"))["first_gap"], Value::Null);
}

#[test]
fn the_need_from_grants_is_that_of_the_plan_years_own_days() {
    // 876,000 core-hours in 8760 hours keep 100 cores busy.
    let grant = dated_grant("a", "default", "2026-01-15", "2027-01-14", 876_000.0);
    let file = PLAIN_CORES.replace("2026-01-01\nyears = 1", "2026-01-15\nyears = 2");
    let plan = capacity(&policy("", &format!("[partition.p]\nrate = 'cpus'\n{grant}")), &file).exits(0).json();
    assert_eq!(column(&plan, "years", "average_need"), [100.0, 0.0]);
}

#[test]
fn the_page_and_the_text_say_what_the_plan_rests_on() {
    let grant = dated_grant("a", "cpu", "2026-01-01", "2026-12-31", 1000.0);
    let workspace = Workspace::new(&policy("", &format!("[partition.p]\npool = 'cpu'\nrate = 'cpus'\n{grant}")));
    let says = |file: &str, parts: &[&str]| {
        workspace.write("plan.toml", file);
        for said in [page_text(&workspace, "capacity plan.toml"), workspace.bursar("capacity plan.toml")] {
            parts.iter().fold(said, |said, part| said.says(part));
        }
    };
    says(
        PLAIN_CORES,
        &["the need comes from the grants of pool cpu in bursar.toml", "on 2026-03-01 too little is left"],
    );
    let file =
        "version = 1\nstart = 2026-08-01\nyears = 3\nretirement.last_age = 5\npurchase = { cores = 1, price = 1 }
        hardware = [{ name = 'old', bought = 2021-08-01, cores = 64 }, { bought = 2026-01-01, cores = 80640 }]
        need = [{ name = 'physics', units = 7, from = 2027, until = 2027 }, { units = 9, until = 2025 }]";
    let parts = [
        "`from` and `until` are plan years",
        "The need of 7 (physics) counts from 2027-08-01 to 2028-07-31.",
        "The need of 9 counts in no year of the plan.",
        "counts as 0, because by `last_age` or `survival` none of it works on 2026-08-01: old (64 cores bought on 2021-08-01).",
    ];
    says(file, &parts);
    page_text(&workspace, "capacity plan.toml").says("2026-08-01 0 0 0 0 80,640 80,640");
}

#[test]
fn a_unit_other_than_core_hours_needs_its_worth_in_cores() {
    let policy = policy("unit = 'node-hours'", "partition.p.rate = 'nodes'");
    capacity(&policy, PLAIN_CORES).exits(1).says("counts in node-hours");
    let plan = capacity(&policy, &format!("{PLAIN_CORES}grants.cpu_factor = 32")).exits(0).json();
    assert_eq!(column(&plan, "months", "deliverable")[0], 10.0 * 744.0);
}

#[test]
fn only_hours_of_a_core_are_taken_for_core_hours() {
    let in_unit = |unit: &str| policy(&format!("unit = '{unit}'"), "partition.p.rate = 'cpus'");
    for unit in ["core-minutes", "cpu-seconds", "CPU days", "hours"] {
        capacity(&in_unit(unit), PLAIN_CORES).exits(1).says("needs a `cpu_factor`");
    }
    for unit in ["CPU hours", "core-h", "cpu-core-hours"] {
        capacity(&in_unit(unit), PLAIN_CORES).exits(0);
    }
}

#[test]
fn an_error_is_named_with_its_line() {
    let file = [PLAN, CUT, NEED].concat();
    let cases = [
        ("owned = 0.5", "owend = 0.5", "plan.toml:12:1: unknown key `owend`; did you mean `owned`?"),
        ("owned = 0.5", "owned = 50", "plan.toml:12:9: expected a share from 0 to 1"),
        ("years = 6", "years = 31", "plan.toml:3:9: a plan has 1 to 30 years"),
        ("cpu_factor = 10\n", "", "plan.toml:8:1: this hardware needs a `cpu_factor`"),
        ("cpu_factor = 20", "cpu_factor = 0", "plan.toml:7:14: expected a CPU factor"),
        ("2024-01-01", "'01/02/2024'", "plan.toml:9:10: expected a day"),
        ("owned = 0.5", "retired = 2023-01-01", "retired before it is bought"),
        ("last_age = 3", "last_age = 3\nsurvival = [1, 0.5]", "a share for each age from 0 to 3"),
        ("last_age = 3", "last_age = 2\nsurvival = [1, 0.5, 0.6]", "never rises"),
        ("units = 6000", "units = 6000\nfrom = 27", "plan.toml:17:8: expected a year"),
        (NEED, "", "[grants] needs a `cpu_factor`"),
    ];
    for (old, new, cause) in cases.iter() {
        capacity("", &file.replace(old, new)).exits(1).says(cause);
    }
}
