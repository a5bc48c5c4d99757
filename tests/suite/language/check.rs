//! `bursar check`: errors, warnings, includes and examples.

use std::fs;

use crate::support::workspace::Workspace;
use crate::support::{TARIFFS, dated_grant, grant, policy, repository};

/// Lists the errors or the warnings, each as `file:line:column: cause`.
fn found(workspace: &Workspace, kind: &str) -> Vec<String> {
    let report = workspace.bursar("check --json").json();
    let line = |problem: &serde_json::Value| {
        let file = problem["file"].as_str().unwrap().strip_prefix(workspace.path("").to_str().unwrap()).unwrap();
        format!("{file}:{}:{}: {}", problem["line"], problem["column"], problem["message"].as_str().unwrap())
    };
    report[kind].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
fn assert_begin_with(lines: &[String], expected: &[&str]) {
    let agree =
        lines.len() == expected.len() && lines.iter().zip(expected).all(|(line, start)| line.starts_with(start));
    assert!(agree, "{lines:#?}");
}

#[test]
fn the_starter_is_valid_and_draws_no_warning() {
    let starter = fs::read_to_string(repository("conf/bursar.toml")).unwrap();
    let said = Workspace::new(&format!("ledger.path = 'ledger.db'\n{starter}")).bursar("check").exits(0);
    assert_eq!(said.says("2 partitions, 1 grant, 1 rule, 2 examples; mode shadow").err, "");
}

#[test]
fn a_rule_that_slurm_could_not_obey_is_an_error() {
    let cases = [
        ("set.nice = 3e9", "`nice` takes a whole number from -2147483645 to 2147483645"),
        ("set.cpus_per_gpu = 0", "`cpus_per_gpu` takes a whole number from 1 to"),
        ("clamp.core_spec.max = 0.5", "`core_spec` takes a whole number from 0 to"),
        ("set.time_limit = -1", "`time_limit` cannot be below 0"),
        ("set.gpu_type = 'gpu:a100'", "expected one type alone"),
        ("set.mail_type = 'END,DONE'", "`DONE` is not NONE, ALL or one of the events"),
        ("set.hold = 1", "expected a condition, but this is a number"),
        ("set.groups = 'staff'", "a rule cannot change `groups`"),
        ("freeze = ['hold']", "a rule cannot freeze `hold`"),
        ("set = { cpus_per_gpu = 2, cpus_per_task = 2 }", "`cpus_per_gpu` and `cpus_per_task` replace each other"),
        ("warn = '{groups == \"staff\"}'", "`groups` is a list; test it as in `\"staff\" in groups`"),
        ("warn = '{\"a,b\" in groups}'", "name one group"),
        ("warn = '{\"ALL\" in mail_type}'", "ALL stands for BEGIN,END"),
        ("warn = '{begin > 1d}'", "expected a date, but this is a duration"),
        ("prune = ['account']", "`account`"),
        ("prune = []", "`prune` needs"),
        ("drop = 'qos'", "`drop` needs a `when`"),
        ("stop = true\ncode = 'try_again'", "`try_again`"),
        ("stop = true\n[[discount]]\nfactor = 'nice / 100'", "a price cannot depend on `nice`"),
    ];
    for (rule, cause) in cases {
        let errors =
            found(&Workspace::new(&format!("version = 1\n[partition.p]\nfree = true\n[[rule]]\n{rule}")), "errors");
        assert!(
            errors.len() == 1 && errors[0].starts_with("bursar.toml:") && errors[0].contains(cause),
            "{rule}: {errors:?}"
        );
    }
}

#[test]
fn the_schema_file_is_current() {
    let shipped = fs::read_to_string(repository("conf/bursar.schema.json")).unwrap();
    assert!(
        Workspace::new("").bursar("schema").exits(0).out == shipped,
        "run `bursar schema >conf/bursar.schema.json`"
    );
}

#[test]
fn every_error_of_every_file_is_reported_at_once() {
    let workspace = Workspace::new(
        r#"version = 1
timezone = "Europe/Roma"
mode = "shadwo"
include = ["more/*.toml", "grants.csv", "gone.toml"]
[partition.booster]
pool = "gpu"
node = { cpus = 32, gpsu = 4 }
rate = "max(cpus, memory)"
[[grant]]
account = "a"
pool = "gpus"
start = 2026-01-01
end = 2026-12-31
budget = 10
[[grant]]
account = "a"
start = 2026-01-01
budget = "10"
"#,
    );
    workspace.write(
        "more/rules.toml",
        "[[rule]]\nwhen = \"cpus > 1 && gpsu > 0\"\nset = { partiton = 'x' }\nwarn = 'for {usr}'\n",
    );
    workspace.write("grants.csv", "account,start,end,budget\nb,2026-12-31,2026-01-01,5\n");
    assert_begin_with(
        &found(&workspace, "errors"),
        &[
            "bursar.toml:2:12: unknown time zone `Europe/Roma`; did you mean `Europe/Rome`?",
            "bursar.toml:3:8: unknown value `shadwo`; did you mean `shadow`?",
            "bursar.toml:4:41: cannot include",
            "bursar.toml:7:21: unknown key `gpsu`; did you mean `gpus`?",
            "bursar.toml:8:13: expected a size, but this is a number",
            "bursar.toml:9:0: no partition draws on the pool `gpus`; did you mean `gpu`?",
            "bursar.toml:15:1: the key `end` is missing",
            "bursar.toml:18:10: expected a number from 0 to 1e12, without quotes",
            "grants.csv:2:0: this grant ends on 2026-01-01, before it starts",
            "more/rules.toml:2:21: unknown name `gpsu`; did you mean `gpus`?",
            "more/rules.toml:3:9: a rule cannot change `partiton`; did you mean `partition`?",
            "more/rules.toml:4:14: unknown name `usr`; did you mean `user`?",
        ],
    );
    let said = workspace.bursar("check").exits(1).says("12 errors");
    said.says("    when = \"cpus > 1 && gpsu > 0\"\n                        ^\n");
}

#[test]
fn a_syntax_error_hides_no_other_error_and_causes_none() {
    let workspace = Workspace::new(
        r#"version = 1
contact = help@example.org
[partition.p]
rate = "cpu"
[[grant]]
account = "a
start = 2026-01-01
end = 2026-12-31
budget = 120,000
[[rule]
when = "cpus > 1"
rejcet = "no"
"#,
    );
    let expected = [
        "bursar.toml:2:",
        "bursar.toml:4:9: unknown name `cpu`",
        "bursar.toml:6:",
        "bursar.toml:9:",
        "bursar.toml:10:",
        "bursar.toml:12:1: unknown key `rejcet`",
    ];
    assert_begin_with(&found(&workspace, "errors"), &expected);
}

#[test]
fn a_bracket_or_a_string_that_is_left_open_is_one_mistake() {
    for open in ["set = { qos = 'a'", "freeze = ['qos',", "reject = \"\"\"no"] {
        let workspace =
            Workspace::new(&format!("version = 1\n[[rule]]\n{open}\n\n[[rule]]\nwhen = 'cpu > 1'\nstop = true\n"));
        assert_begin_with(&found(&workspace, "errors"), &["bursar.toml:3:", "bursar.toml:6:9: unknown name `cpu`"]);
    }
}

#[test]
fn each_kind_of_mistake_is_told_in_the_admins_words() {
    let family: String = (0..20).map(|at| format!("[account.a{at}]\nparent = 'a{}'\n", at + 1)).collect();
    let cases = [
        ("[pacing]\ncontact = 'x'", "it goes at the top of the file"),
        ("[rule]\nreject = 'x'", "[[like.this]]"),
        ("warnings = 'yes'", "true or false"),
        ("[[rule]]\nset.qos = 'if(gpus > 0, \"a\", \"b\")'", "an expression goes in braces"),
        ("[[rule]]\nset.time_limit = '4h30m'", "4h + 30m"),
        ("[[rule]]\nwhen = \"matches(name, '\\d')\"", "single quotes"),
        ("[[rule]]\nwhen = \"matches(name, '\\bx')\"", "backspace"),
        ("contact = “x”", "curly quotes"),
        ("contact\u{a0}= 'x'", "no-break space"),
        ("pacing = 5", "expected a table"),
        ("[partition.p]\npool = 'x'", "needs `node`, a `rate` or `free = true`"),
        ("[partition.p]\nfree = true\nrate = 1", "cannot have a rate"),
        ("[partition.p]\nrate = '-1'", "cannot be below 0"),
        ("[partition.p]\nrate = 'available'", "only a rule can use it"),
        ("[partition.p]\nrate = 1\npool = ''", "a pool needs a name"),
        ("[partition.'gpu*']\nrate = 1", "one partition by its name"),
        ("[partition.p]\nnode = { cpus = 4, memory = 256 }", "a size with its unit"),
        ("[qos.q]\nfree = true\nfactor = 2", "cannot have a factor"),
        ("[[discount]]\nwhen = 'state == \"NODEFAIL\"'\nfactor = 0", "did you mean `NODE_FAIL`?"),
        ("[[rule]]\nwhen = 'cpus > 1'", "this rule does nothing"),
        ("[[rule]]\nwhen = 'cpus'\nstop = true", "expected a condition"),
        ("[[rule]]\nreject = true", "expected a message"),
        ("[[rule]]\nset.cpus = 4", "cannot change `cpus`; it can change"),
        ("[[rule]]\nset.time_limit = '2G'", "expected a duration"),
        ("[[rule]]\nappend.qos = 'x'", "not a list"),
        ("[[rule]]\nclamp.qos.max = 1", "cannot be clamped"),
        ("[[rule]]\nfreeze = ['acount']", "did you mean `account`?"),
        ("[[rule]]\nwhen = 'user in list(\"gone\")'\nstop = true", "cannot read gone"),
        ("[[throttle]]\nper = 'user'", "needs `queued_jobs` or `queued_nodes`"),
        ("[account.a]\nparent = 'b'\n[account.b]\nparent = 'A'", "its own ancestor"),
        ("[account.a]\naliases = ['B']\n[account.b]", "already stands for account b"),
        ("[account.'a\u{200b}']", "has an invisible character"),
        ("[account.a]\naliases = ['b, c']", "cannot be the name of one Slurm account"),
        (&family, "parents nest at most 16 deep"),
        ("include = ['bursar.toml']", "part of the policy already"),
        ("include = ['grants.xlsx']", "saved as .csv"),
        ("include = ['bursar.toml/*.toml']", "cannot list"),
        ("[[example]]\nsubmit = ''\nexpect.verdict = 'acept'", "did you mean `accept`?"),
    ];
    let workspace = Workspace::new("");
    for (text, cause) in cases {
        workspace.write("bursar.toml", policy("", text));
        workspace.bursar("check").exits(1).says(cause);
    }
    for (text, cause) in [
        (&b""[..], "begins with `version = 1`"),
        (b"version = 2", "reads version 1"),
        (b"version = 1\ncontact = 'Jos\xe9'", "2:15: this is not UTF-8"),
    ] {
        workspace.write("bursar.toml", text);
        workspace.bursar("check").exits(1).says(cause);
    }
    workspace.bursar("check --policy gone.toml").exits(2);
}

#[test]
fn what_is_probably_not_intended_gets_a_warning() {
    let rules = "[[discount]]\nfactor = 25\n[account.a]\nparent = 'unii'\n[account.uni]\n\
                 [[rule]]\nwhen = 'partition == \"boster\"'\nreject = 'no'\nset.qos = 'x'\n[[rule]]\nstop = true\n[[rule]]\nwarn = 'late'\n";
    let workspace =
        Workspace::new(&policy("", &[TARIFFS, rules, &grant("a", "gpu", 1.0), &grant("A", "gpu", 1.0)].concat()));
    let said = workspace.bursar("check").exits(0).says("did you mean `uni`?").says("did you mean `booster`?");
    said.says("25 times as dear").says("same grant twice").says("have no effect").says("no job gets this far");
}

#[test]
fn what_can_never_work_gets_a_warning_if_an_earlier_release_loads_it() {
    let cases = [
        ("[qos.'gpu*']\nfactor = 2", 0, "this table never applies"),
        ("[qos.'hi,lo']\nfactor = 2", 0, "this table never applies"),
        ("[qos.hi]\nfactor = '-(2)'", 0, "so this counts as 0"),
        ("[[rule]]\nset.tasks = '-3'", 0, "`tasks` cannot be below 0"),
        ("[[rule]]\nclamp.time_limit = { min = '4h', max = '2h' }", 0, "`min` is above `max`"),
        ("[[rule]]\nwhen = '\"gpu:2\" in gres'\nwarn = 'x'", 0, "`gpu:2` is never found"),
        ("[[rule]]\nwhen = '\"n[1-2]\" in exclude'\nwarn = 'x'", 0, "`n[1-2]` is never found"),
        ("[[rule]]\nset.nice = -99999999999", 1, "`nice` takes a whole number from"),
    ];
    for (table, code, cause) in cases {
        Workspace::new(&policy("", &format!("{TARIFFS}{table}"))).bursar("check").exits(code).says(cause);
    }
    let sound = "[qos.'*']\nfactor = 2\n[[rule]]\nwhen = '\"gpu:a100\" in gres'\nset.nice = -5\n\
                 clamp.time_limit = { min = '2h', max = '2h' }";
    assert_eq!(found(&Workspace::new(&policy("", &format!("{TARIFFS}{sound}"))), "warnings"), [""; 0]);
}

#[test]
fn at_moves_the_examples_that_have_no_date_of_their_own() {
    let tables = "partition.p.rate = 'cpus'
        example = [{ submit = '-A a -t 60', expect.cost = 1 }, { submit = '-A a -t 60', at = 2030-06-01, expect.cost = 1 }]\n";
    let workspace = Workspace::new(&policy(
        "",
        &(tables.to_owned() + &dated_grant("a", "default", "2030-01-01", "2030-12-31", 9.0)),
    ));
    workspace.bursar("check --at 2030-12-31").exits(0);
    workspace.bursar("check --at 2031-01-01").exits(1).says("has expired").says("1 error");
}

#[test]
fn included_files_add_their_rules_in_order_with_paths_from_their_own_folder() {
    let rule = |letter: &str| format!("[[rule]]\nappend.licenses = '{letter}'\n");
    let workspace = Workspace::new(&policy(
        "include = ['d/*.toml', 'last.toml']",
        &format!("[partition.p]\nfree = true\n{}", rule("a")),
    ));
    workspace.write("d/2.toml", rule("d") + "when = 'user in list(\"staff\")'");
    workspace.write("d/staff", "\u{feff}# staff\r\nbob; ann\r\n");
    workspace.write("d/1.toml", format!("include = ['inner/x.toml']\n{}", rule("b")));
    workspace.write("d/inner/x.toml", rule("c"));
    workspace.write("d/.#1.toml", "an editor's lock");
    workspace.write("last.toml", format!("\u{feff}{}", rule("e").replace('\n', "\r\n")));
    assert_eq!(workspace.bursar("quote --json --user ann").json()["licenses"], "a,b,c,d,e");

    workspace.write("last.toml", "timezone = 'UTC'\n[partition.p]\nfree = true");
    assert_begin_with(
        &found(&workspace, "errors"),
        &["last.toml:1:12: this is already set at", "last.toml:2:12: partition p already"],
    );
    workspace.write("d/2.toml~", "");
    workspace.write("last.toml", "include = ['d/2.toml?']");
    workspace.bursar("check").exits(1).says("ends in .toml");
}

#[test]
fn includes_nest_eight_deep() {
    let workspace = Workspace::new(&policy("include = ['1.toml']", ""));
    for at in 1..8 {
        workspace.write(&format!("{at}.toml"), format!("include = ['{}.toml']", at + 1));
    }
    workspace.write("8.toml", "");
    workspace.bursar("check").exits(0);
    workspace.write("8.toml", "include = ['9.toml']");
    workspace.bursar("check").exits(1).says("at most 8 deep");
}

#[test]
fn each_example_that_fails_says_what_it_got_instead() {
    let examples = [
        ("-A a -p dcgp -n4 -t 60", "cost = 4, account = 'A', site_factor = 10000"),
        ("sbatch -A a -p dcgp -n4 -t 60", "cost = 5, partition = 'booster'"),
        ("-A a -p dcgp -n200 -t 60", "cost = 200"),
        ("-A a -p dcgp -t 60", "verdict = 'reject', message = 'sorry'"),
        ("-A a --time=soon", "cost = 1"),
    ];
    let tables =
        examples.map(|(submit, expect)| format!("[[example]]\nsubmit = '{submit}'\nexpect = {{ {expect} }}\n"));
    // Shadow mode changes nothing here, because examples are meant to test a policy before it goes live.
    for mode in ["enforce", "shadow"] {
        let workspace = Workspace::new(&policy(
            &format!("mode = '{mode}'\ninclude = ['e.toml']"),
            &(TARIFFS.to_owned() + &grant("a", "cpu", 100.0)),
        ));
        workspace.write("e.toml", tables.concat());
        // An example ignores what has been used.
        workspace.bursar("adjust -A a --pool cpu --amount 100 --reason spent").exits(0);
        workspace.bursar("check").exits(1);
        assert_begin_with(
            &found(&workspace, "errors"),
            &[
                "e.toml:4:0: the example `sbatch -A a -p dcgp -n4 -t 60` gives cost 4.0, not 5.0 and partition \"dcgp\", not \"booster\"",
                "e.toml:7:0: the example `-A a -p dcgp -n200 -t 60` gives a refusal: a cannot afford",
                "e.toml:10:0: the example `-A a -p dcgp -t 60` gives no message with \"sorry\" and verdict \"accept\", not \"reject\"",
                "e.toml:13:0: the example `-A a --time=soon` cannot be read",
            ],
        );
    }
}

#[test]
fn a_missing_folder_is_a_warning_and_an_account_in_shadow_has_its_examples_tried_as_if_enforced() {
    let tables = "partition.gpu.rate = 'cpus'\npartition.cpu.rate = 'cpus'\naccount.a.mode = 'shadow'
        rule = [{ set = { partition = 'gpu' } }]
        example = [{ submit = '-A a -n3 -t 60', expect = { partition = 'gpu', cost = 3 } }]\n";
    let grant = grant("a", "default", 10.0);
    let workspace = Workspace::new(&policy("include = ['grants.d/*.toml']", &(tables.to_owned() + &grant)));
    workspace.bursar("check").exits(0).says("no such folder");
    assert_eq!(workspace.bursar("quote --json -A a -n3 -t 60").exits(0).json()["cost"], 3.0);
}
