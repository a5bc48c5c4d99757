//! The next step that a refusal gives is one that works.

use crate::support::workspace::Workspace;
use crate::support::{dated_grant, grant, policy};

const TARIFFS: &str = r#"
pool.gpu.unit = "GPU-hours"
partition.cpu = { pool = "cpu", rate = "cpus" }
partition.long = { pool = "cpu", rate = "cpus * if(time_limit > 24h, 0.5, 1)" }
partition.gpu = { pool = "gpu", rate = "0.25 * cpus" }
partition."*" = { pool = "other", rate = "cpus" }
rule = [{ when = 'name == "batch" && array_tasks < 20', reject = "too few" }]
"#;

fn refusal(settings: &str, options: &str) -> String {
    let grants = [
        grant("a", "cpu", 10.0),
        grant("a", "gpu", 100.0),
        grant("b", "other", 100.0),
        dated_grant("old", "cpu", "2020-01-01", "2020-12-31", 100.0),
    ];
    let workspace = Workspace::new(&policy(settings, &(TARIFFS.to_owned() + &grants.concat())));
    workspace.bursar(&format!("quote --json {options}")).exits(1).json()["message"].as_str().unwrap().into()
}

#[test]
fn a_shorter_time_or_a_smaller_array_is_suggested_only_if_it_would_be_accepted() {
    for (options, advice) in [
        ("-p cpu -t 48:00:00", "It fits with --time=10:00:00 or less. "),
        // At this job's rate the funds last 20 hours, but a job of 20 hours has twice the rate.
        ("-p long -t 48:00:00", "Ask for fewer resources. "),
        ("-p cpu -t 48:00:00 --time-min=11:00:00", "Ask for fewer resources. "),
        ("-p cpu -t 60 -a 1-30", "It fits with --time=0:20:00 or less, or with at most 10 tasks. "),
        ("-p cpu -t 60 -a 1-30 -J batch", "It fits with --time=0:20:00 or less. "),
    ] {
        let message = refusal("", &format!("-A a {options}"));
        assert!(message.ends_with(&format!("\n  {advice}See `bursar balance`.")), "{options}: {message}");
    }
}

#[test]
fn a_cheaper_partition_is_priced_in_the_unit_of_its_own_pool() {
    let message = refusal("", "-A a -p cpu,gpu -t 20:00:00");
    assert!(message.contains("With --partition=gpu it fits, at 5 GPU-hours."), "{message}");
}

#[test]
fn the_last_line_reads_well_with_and_without_a_contact_and_names_no_wildcard() {
    let expired = "-A old -p cpu -t 1";
    for (settings, options, line) in [
        ("", expired, "Use another --account, or ask for an extension."),
        (
            "contact = 'x@example.org'",
            expired,
            "Use another --account, ask for an extension, or write to x@example.org.",
        ),
        ("", "-A b -p cpu -t 1", "Choose another --partition."),
        ("", "-A a -t 1", "Choose one with --partition: cpu, gpu, long."),
    ] {
        assert_eq!(refusal(settings, options).lines().last().unwrap().trim(), line);
    }
}
