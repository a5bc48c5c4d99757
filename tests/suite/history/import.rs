//! Which rows are runs, and that each run is charged once.

use std::fs::File;

use super::{HEADER, charge, column, counts, plain_workspace, run, used, workspace};
use crate::support::workspace::Workspace;
use crate::support::{Said, TARIFFS, policy};

const WITH_SUBMIT: &str = "JobID|Account|Partition|Submit|Start|End|Elapsed|State|AllocTRES\n";

fn imported(workspace: &Workspace, text: &str) -> String {
    workspace.write("sacct.txt", text);
    counts(&workspace.bursar("import --json sacct.txt").json())
}

#[test]
fn each_run_of_a_requeued_job_is_charged_and_no_step_is() {
    let workspace = plain_workspace();
    let rows = format!(
        "{WITH_SUBMIT}7|a|p|2026-06-01T08:00:00|2026-06-01T09:00:00|2026-06-01T10:00:00|01:00:00|REQUEUED|cpu=4\n\
         7.batch|a||2026-06-01T09:00:00|2026-06-01T09:00:00|2026-06-01T10:00:00|01:00:00|CANCELLED|cpu=4\n\
         7|a|p|2026-06-01T10:00:00|2026-06-01T10:00:00|2026-06-01T12:00:00|02:00:00|COMPLETED|cpu=4\n\
         7.0|a|p|2026-06-01T10:00:00|2026-06-01T10:00:00|2026-06-01T12:00:00|02:00:00|COMPLETED|cpu=4\n"
    );
    assert_eq!(imported(&workspace, &rows), "added 2, steps 2");
    assert_eq!(used(&workspace, ""), 12.0);
    assert_eq!(imported(&workspace, &rows), "known 2, steps 2");
    assert_eq!(used(&workspace, ""), 12.0);
}

#[test]
fn an_id_that_came_round_again_is_another_run() {
    let workspace = plain_workspace();
    charge(
        &workspace,
        &[run("7", "a", "01-01T09:00", "01-01T10:00", 1), run("7", "a", "11-01T09:00", "11-01T10:00", 2)],
    );
    assert_eq!(column(&workspace, "statement -A a", "amount"), [1.0, 2.0]);
}

#[test]
fn a_bad_row_is_set_aside_with_its_line_and_the_others_are_charged() {
    let good = run("2", "a", "06-01T09:00", "06-01T10:00", 4);
    let cases = [
        ("cpu=4", "cpu=four", "AllocTRES `cpu=four`"),
        ("2026-06-01T09:00", "01/06/2026 09:00", "Start `01/06/2026 09:00` is not a time"),
        ("2026-06-01T09:00", "1969-06-01T09:00:00+02:00", "is not a time"),
        ("T10:00", "T08:00", "it ends before it starts"),
        ("2026-06-01T10", "2062-06-01T10", "over ten years"),
        ("|p|", "|pp|", "job 2: partition `pp` has no tariff in the policy; did you mean `p`?"),
        ("|a|", "||", "Account is empty"),
        ("|COMPLETED|cpu=4", "", "it has 6 fields, and the header 8"),
        ("cpu=4", "cpu=9999999999999", "over 1e12"),
    ];
    for (right, wrong, cause) in cases {
        let workspace = plain_workspace();
        let rows = [
            HEADER.into(),
            run("1", "a", "06-01T09:00", "06-01T10:00", 1),
            good.replace(right, wrong),
            run("3", "a", "06-01T09:00", "06-01T10:00", 2),
        ];
        workspace.import(&rows.concat()).exits(1).says("sacct.txt: line 3 is set aside").says(cause);
        assert_eq!(used(&workspace, ""), 3.0);
    }
}

#[test]
fn no_second_of_a_resized_job_is_counted_twice() {
    let before = "7|a|p|2026-06-01T08:00:00|2026-06-01T09:00:00|2026-06-01T10:00:00|01:00:00|RESIZING|cpu=8\n";
    let keeps_start = "7|a|p|2026-06-01T10:00:00|2026-06-01T09:00:00|2026-06-01T12:00:00|03:00:00|COMPLETED|cpu=2\n";
    let starts_anew = "7|a|p|2026-06-01T10:00:00|2026-06-01T10:00:00|2026-06-01T12:00:00|02:00:00|COMPLETED|cpu=2\n";
    for rows in [[before, keeps_start], [before, starts_anew], [keeps_start, before]] {
        let workspace = plain_workspace();
        assert_eq!(imported(&workspace, &(WITH_SUBMIT.to_owned() + &rows.concat())), "added 2");
        assert_eq!(column(&workspace, "statement -A a", "amount"), [8.0, 4.0]);
        let without_submit = format!("{}{before}{keeps_start}", WITH_SUBMIT.replace("Submit", "Eligible"));
        assert_eq!(imported(&workspace, &without_submit), "known 2");
    }
}

#[test]
fn a_submit_time_after_the_end_does_not_make_a_run_free() {
    let workspace = plain_workspace();
    imported(
        &workspace,
        &format!(
            "{WITH_SUBMIT}7|a|p|2026-06-02T00:00:00|2026-06-01T09:00:00|2026-06-01T10:00:00|01:00:00|FAILED|cpu=8\n"
        ),
    );
    assert_eq!(used(&workspace, ""), 8.0);
}

#[test]
fn time_spent_suspended_is_not_charged() {
    let workspace = plain_workspace();
    for (job, heading, value) in [(1, "Elapsed", "01:00:00"), (2, "ElapsedRaw", "3600"), (3, "Suspended", "02:00:00")] {
        let header = HEADER.replace('\n', &format!("|{heading}\n"));
        imported(
            &workspace,
            &format!("{header}{job}|a|ann|p|2026-06-01T09:00:00|2026-06-01T12:00:00|CANCELLED by 0|cpu=4|{value}\n"),
        );
    }
    assert_eq!(column(&workspace, "statement -A a", "amount"), [4.0; 3]);
}

#[test]
fn the_first_end_of_a_run_stands() {
    let workspace = plain_workspace();
    charge(&workspace, &[run("7", "a", "06-01T09:00", "06-01T10:00", 4)]);
    assert_eq!(imported(&workspace, &(HEADER.to_owned() + &run("7", "a", "06-01T09:00", "06-01T15:00", 4))), "known 1");
    assert_eq!(used(&workspace, ""), 4.0);
}

#[test]
fn jobs_that_never_ran_or_have_not_ended_cost_nothing_even_with_a_minimum() {
    let workspace = workspace("", "minimum_charge = 1\n");
    let rows = "JobID|Account|Partition|Start|End|Elapsed|State|AllocTRES|NodeList\n\
                1|a|p|2026-06-01T09:00:00|Unknown|01:00:00|RUNNING|cpu=4|n1\n\
                2_[1-3%2]|a|p|Unknown|Unknown|00:00:00|PENDING||None assigned\n\
                3|a|p,q|None|2026-06-01T09:00:00|00:00:00|CANCELLED by 5||None assigned\n\
                4|a|p|2026-06-01T09:00:00|2026-06-01T09:00:00|00:00:00|CANCELLED by 5||None assigned\n\
                5|a|p|2026-06-01T09:00:00|2026-06-01T09:00:00|00:00:00|CANCELLED by 5|cpu=4|None assigned\n\
                6|a|p|2026-06-01T09:00:00|2026-06-01T09:00:00|00:00:00|COMPLETED|cpu=4|n1\n";
    assert_eq!(imported(&workspace, rows), "added 1, unfinished 2, never_ran 3");
    assert_eq!(used(&workspace, ""), 1.0);
}

#[test]
fn a_run_is_the_same_with_or_without_its_raw_id_and_cluster() {
    let short = HEADER.to_owned()
        + &run("7_3", "a", "06-01T09:00", "06-01T10:00", 4)
        + &run("20+1", "a", "06-01T09:00", "06-01T10:00", 1);
    let long =
        format!("JobIDRaw|Cluster|{}", short.replace("\n7_3", "\n11|Leo|7_3").replace("\n20+1", "\n21|Leo|20+1"));
    for [first, second] in [[&short, &long], [&long, &short]] {
        let workspace = plain_workspace();
        assert_eq!([imported(&workspace, first), imported(&workspace, second)], ["added 2", "known 2"]);
    }
}

#[test]
fn a_run_that_is_probably_wrong_is_charged_with_a_warning() {
    let workspace = Workspace::new(&policy("", &format!("{TARIFFS}[account.a]\n")));
    let rows = "JobID|Cluster|Account|Partition|Start|End|AllocCPUS\n\
                1|leo|a|booster|2026-06-01T09:00:00|2026-06-01T10:00:00|4\n\
                1|marconi|gone|dcgp|2026-06-01T09:00:00|2026-06-01T10:00:00|2\n";
    let said = workspace.import(rows).exits(0).says("Charged 6 core-hours");
    said.says("GRES, such as booster\n").says("does not list, such as gone\n").says("such as marconi\n");
    assert_eq!(workspace.import(rows).exits(0).err, "");
}

#[test]
fn a_file_made_in_another_zone_is_refused_where_it_would_charge_runs_again() {
    let workspace = plain_workspace();
    charge(
        &workspace,
        &[run("1", "a", "06-01T09:00", "06-01T09:10", 6), run("2", "a", "06-01T09:00", "06-01T14:00", 1)],
    );
    let in_utc =
        [HEADER.into(), run("1", "a", "06-01T07:00", "06-01T07:10", 6), run("2", "a", "06-01T07:00", "06-01T12:00", 1)];
    workspace.import(&in_utc.concat()).exits(2).says("sacct.txt:3").says("2:00:00 later").says("another zone");
    assert_eq!(used(&workspace, ""), 6.0);
}

#[test]
fn a_truncated_row_of_a_known_run_is_set_aside() {
    let workspace = plain_workspace();
    for job in ["1", "2_5"] {
        charge(&workspace, &[run(job, "a", "05-31T20:00", "06-01T04:00", 1)]);
        workspace
            .import(&(HEADER.to_owned() + &run(job, "a", "06-01T00:00", "06-01T04:00", 1)))
            .exits(1)
            .says("--truncate");
    }
    assert_eq!(used(&workspace, ""), 16.0);
}

#[test]
fn the_runs_of_a_retired_partition_are_still_known() {
    let workspace = plain_workspace();
    let rows = HEADER.to_owned() + &run("1", "a", "06-01T09:00", "06-01T10:00", 4);
    imported(&workspace, &rows);
    workspace.write("bursar.toml", workspace.read("bursar.toml").replace("partition.p", "partition.q"));
    assert_eq!(imported(&workspace, &rows), "known 1");
}

#[test]
fn a_dry_run_writes_nothing_and_standard_input_is_a_file_too() {
    let workspace = plain_workspace();
    workspace.write("rows", HEADER.to_owned() + &run("1", "a", "06-01T09:00", "06-01T10:00", 4));
    workspace.bursar("import --dry-run rows").exits(0).says("Would charge 4 core-hours for 1 new run.");
    workspace.bursar("import absent").exits(2).says("cannot read absent");
    workspace.bursar("balance").exits(2).says("no such file");

    workspace.import(HEADER).exits(0);
    workspace.bursar("import --dry-run rows").exits(0);
    assert_eq!(used(&workspace, ""), 0.0);
    let piped = Said::by(workspace.command("import -").stdin(File::open(workspace.path("rows")).unwrap()));
    assert_eq!((piped.err.as_str(), piped.out.as_str()), ("", "Charged 4 core-hours for 1 new run.\n"));
}

#[test]
fn a_file_that_breaks_off_keeps_its_whole_batches_and_can_be_imported_again() {
    let workspace = plain_workspace();
    let steps = "1.batch|a|||||FAILED|\n".repeat(65_536);
    let rows = [
        HEADER.into(),
        run("1", "a", "06-01T09:00", "06-01T10:00", 4),
        steps,
        run("2", "a", "06-01T09:00", "06-01T10:00", 1),
    ]
    .concat();
    let said = workspace.import(&(rows.clone() + &"x".repeat(5 << 20))).exits(2);
    said.says("sacct.txt:65540: a line has at most 4 MiB").says("before that were charged");
    assert_eq!(used(&workspace, ""), 4.0);
    assert_eq!(imported(&workspace, &rows), "added 1, known 1, steps 65536");
}
