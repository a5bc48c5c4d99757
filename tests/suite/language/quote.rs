//! How `bursar quote` explains itself.

use crate::support::workspace::Workspace;
use crate::support::{TARIFFS, dated_grant, grant, policy};

const RULES: &str = r#"
[qos.high]
factor = 2
[[discount]]
name = "accurate"
when = "elapsed >= 0.75 * time_limit"
factor = 0.75
[account.a]
parent = "uni"
aliases = ["old"]
caps = { ann = 500 }
[[rule]]
name = "route"
when = "gpus > 0 && !given(partition)"
set.partition = "booster"
[[rule]]
name = "not for this job"
when = "nodes > 8"
set.qos = "big"
[[rule]]
name = "cap the time"
when = "time_limit > 3h"
clamp.time_limit.max = "3h"
warn = "cut from {time_limit}"
[[rule]]
name = "CPUs per GPU"
when = 'partition == "booster" && cpus > 8 * gpus'
reject = "too many CPUs"
"#;

fn workspace(settings: &str) -> Workspace {
    let year = |account, budget| dated_grant(account, "gpu", "2026-01-01", "2026-12-31", budget);
    let workspace =
        Workspace::new(&policy(settings, &[TARIFFS, RULES, &year("a", 12_000.0), &year("uni", 6000.0)].concat()));
    workspace.bursar("adjust -A a --pool gpu --amount 100 --date 2026-06-01 --reason spent").exits(0);
    workspace
}

const QUOTE: &str = "quote --at 2026-06-15 --user ann -A OLD -q high -t 5:00:00";

#[test]
fn a_quote_tells_which_rule_did_what_and_each_part_of_the_price_and_the_priority() {
    let expected = "\
rule      \"route\" sets partition to booster
rule      \"cap the time\" sets time_limit to 3:00:00, warns
request   1 node with 4 CPUs, 64000M of memory, 4 gpu on booster, for 3:00:00
price     32 an hour x 3:00:00 x 2 (QOS) = 192 core-hours at most
price     how it runs may yet earn: accurate
funds     a has 11900 available until 2026-12-31: 12000 less 100 used and 0 held
funds     ann's cap in a has 500 available until 2026-12-31: 500 less 0 used and 0 held
funds     uni has 5900 available until 2026-12-31: 6000 less 100 used and 0 held
priority  a: 10000 x (1 - 100 used / 1000 quota), at least 0, gives 9000
priority  uni: 10000 x (1 - 100 used / 500 quota), at least 0, gives 8000
priority  the site factor is 8000
verdict   accepted, at a cost of up to 192 core-hours
          cut from 5:00:00";
    assert_eq!(workspace("").bursar(&format!("{QUOTE} -n4 --gres=gpu:4")).ok(), expected);
}

#[test]
fn a_step_shows_the_value_that_was_written_and_no_clamp_gives_all_the_memory() {
    for (action, step, field, written) in [
        ("clamp.memory.max = 'gpus * 100G'", "sets memory to 1M", "memory_mb", 1),
        ("clamp.memory_per_cpu.max = 'gpus * 100G'", "sets memory_per_cpu to 1M", "memory_mb", 2),
        ("set.memory_per_node = 0", "sets memory_per_node to 0M", "memory_mb", 512_000),
        ("set.time_limit = 'time_limit - 2h'", "sets time_limit to 0:01:00", "minutes", 1),
        ("set.time_limit = '90s'", "sets time_limit to 0:02:00", "minutes", 2),
        ("set.tasks = 'tasks - 5'", "sets tasks to 1", "cpus", 1),
        ("set.cpus_per_task = 'tasks * 1.25'", "sets cpus_per_task to 3", "cpus", 6),
    ] {
        let workspace = Workspace::new(&policy("", &format!("{TARIFFS}{}[[rule]]\n{action}", grant("a", "cpu", 1e3))));
        let said = workspace.bursar("quote --json -A a -p dcgp -t 60 -n2 --mem=1G").exits(0).says(&format!("{step}\""));
        assert_eq!(said.json()[field], written, "{action}");
    }
}

#[test]
fn a_refusal_names_its_rule_after_the_changes_that_led_to_it() {
    let workspace = workspace("contact = 'help@example.org'");
    let said = workspace.bursar(&format!("{QUOTE} -n9 -G1")).exits(1);
    said.says("\"route\" sets partition to booster").says("\"CPUs per GPU\" refuses the job");
    let quote = workspace.bursar(&format!("{QUOTE} -n9 -G1 --json")).exits(1).json();
    assert_eq!([&quote["verdict"], &quote["reason"], &quote["rule"]], ["reject", "rule", "CPUs per GPU"]);
    assert_eq!(quote["message"], "too many CPUs\n  For help, write to help@example.org.");
}

#[test]
fn in_shadow_mode_a_quote_accepts_and_says_what_would_have_happened() {
    let quote = workspace("mode = 'shadow'").bursar(&format!("{QUOTE} -p booster -n9 -G1 --json")).exits(0).json();
    assert_eq!([&quote["verdict"], &quote["shadow_reason"]], ["accept", "rule"]);
    assert_eq!([&quote["site_factor"], &quote["minutes"]], [0, 300]);
}

#[test]
fn the_commands_own_options_may_follow_a_script_or_a_pasted_sbatch() {
    let workspace = workspace("");
    workspace.write("job.sh", "#!/bin/sh\n#SBATCH -A a -G1 -t 60\n");
    for line in ["job.sh --json --at 2026-06-15", "sbatch -n2 job.sh input --at=2026-06-15 --json"] {
        assert_eq!(workspace.bursar(&format!("quote {line}")).exits(0).json()["cost"], 8.0);
    }
}

#[test]
fn a_script_that_sbatch_would_not_take_is_named_with_the_line_and_the_cause() {
    let workspace = workspace("");
    let scripts = [
        ("#!/bin/sh\n#SBATCH -n1\n#SBATCH --time=2h\n", "job.sh: line 3: --time=2h is not valid"),
        ("#!/bin/sh\n#SBATCH --tiem=2\n", "job.sh: line 2: unexpected argument '--tiem'"),
        ("#!/bin/sh\r\n#SBATCH -n1\r\n", "DOS line breaks"),
        ("#SBATCH -n1\n", "begins with #!"),
        ("#!/bin/sh\n#PBS -l nodes=2\n", "line 2: sbatch reads #PBS lines"),
    ];
    for (script, cause) in scripts {
        workspace.write("job.sh", script);
        workspace.bursar("quote job.sh").exits(2).says(cause);
    }
}
