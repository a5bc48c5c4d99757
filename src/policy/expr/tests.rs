use super::*;
use crate::calendar::Calendar;
use crate::job::{Sizing, SizingContext, Submission, Text, TimeLimit, sbatch};

fn compile(source: &str) -> Result<Template, Error> {
    template(&format!("{{{source}}}"))
}

fn template(text: &str) -> Result<Template, Error> {
    let mut list = |_: &str| Ok("# staff\r\nann, Bob\n".to_owned());
    let mut context =
        Context { scope: Scope::Rule, needs: Needs::default(), partitions: &[], warnings: Vec::new(), list: &mut list };
    Template::compile(text, &mut context)
}

fn value(source: &str) -> String {
    let options = "-N2 -n8 --mem=3G --gres=gpu:A100:2 -C 'ib&(xe|xk)' -L matlab:3,idl -D /work/p7/x \
                   -w n[01-02] -x n[05,07]";
    let template = compile(source).unwrap_or_else(|error| panic!("{source}: {error:?}"));
    render(&sbatch::from_line(options).unwrap()[0], |facts| template.value(facts))
}

fn render(job: &Submission<'_>, fill_in: impl Fn(&Facts<'_>) -> String) -> String {
    let sizing = Sizing::of(job, &SizingContext::default(), &|_| 0);
    let facts = Facts {
        job,
        account: "proj_a",
        user: "ann",
        partition: "booster",
        qos: "normal",
        resources: &sizing.resources,
        tasks: sizing.tasks,
        time_limit: TimeLimit::Minutes(90),
        preemptible: false,
        billing: crate::job::Billing::Known(12),
        usage_factor: 0.5,
        time: 1_782_858_600, // 2026-06-30 22:30 UTC
        calendar: &Calendar { zone: jiff::tz::TimeZone::get("Europe/Rome").unwrap() },
        is_update: false,
        by_root: false,
        funds: Funds::default(),
        groups: None,
        outcome: None,
    };
    fill_in(&facts)
}

#[test]
fn expressions_have_the_values_worked_out_by_hand() {
    let cases = [
        ("1 + 2 * 3 - -4", "11"),
        ("max(cpus, ceil(memory / 512M))", "12"),
        ("ceil(0.1 * 3 * 10)", "3"),
        ("memory_per_cpu", "768M"),
        ("time_limit / 2 + 30s", "0:45:30"),
        ("gpus + gres('gpu:a100') + gres('gpu:v100')", "8"),
        ("gpu_type", "a100"),
        ("gpu_type == 'A100' && gpu_type in ['A100'] && 'A100' in gpu_type && 'NORMAL' in qos", "true"),
        ("'gpu:a100' in gres && 'GPU:A100' in gres", "true"),
        ("'gpu:v100' in gres || 'gpu:a1' in gres || 'a100' in gres", "false"),
        ("'n02' in nodelist && 'n07' in exclude", "true"),
        ("'n' in exclude || 'n06' in exclude || 'n03' in nodelist", "false"),
        ("min(3, -2, 1) + max(1, - -4) + -(1h) / 30m", "0"),
        ("license('matlab') + license('idl')", "4"),
        ("'xk' in features && !('x' in features)", "true"),
        ("account in ['PROJ_A', 'b'] && nodes in [1, 2] && user in list('staff')", "true"),
        ("given(memory) && !given(partition) && given(gpus_per_node) && !given(gpus_per_task)", "true"),
        ("if(cpus % 8 == 0, capture(work_dir, '^/work/([^/]{2})'), 'none')", "p7"),
        ("date", "2026-07-01"),
        ("now + time_limit == 2026-07-01T02:00", "true"),
        ("now", "2026-07-01T00:30:00"),
        ("'gpu' in gres && 'gpu' in 'gres:gpu:2' && 'gpu' in 'gres/gpu=2' && (account) == 'PROJ_A'", "true"),
        ("matches(user, '^a.n$') && length(user) == 3 && memory > 0", "true"),
    ];
    for (source, expected) in cases {
        assert_eq!(value(source), expected, "{source}");
    }
}

#[test]
fn a_jobs_text_does_not_lead_out_of_the_folder_that_a_path_begins_with() {
    let last = "/logs/{capture(work_dir, '([^/]+)$')}/%j";
    let cases = [
        (last, "/home/ann/run", "/logs/run/%j"),
        (last, "/home/ann/..", "/logs/_/%j"),
        ("/logs{work_dir}/%j", "/a/../../etc/..x", "/logs/a/_/_/etc/..x/%j"),
        ("/logs/{output}", "../\\%j.out", "/logs/_/_%j.out"),
        ("{work_dir}/%j", "/a\\b\n%u", "/a_b_%%u/%j"),
        ("{work_dir}/%j", "/home/ann/../bob", "/home/ann/../bob/%j"),
        ("{output}.err", "../%j", "../%j.err"),
    ];
    for (source, given, expected) in cases {
        let mut job = Submission::default();
        job[Text::WorkDir] = Some(given.into());
        job[Text::Output] = Some(given.into());
        assert_eq!(render(&job, |facts| template(source).unwrap().path(facts)), expected, "{source}");
    }
}

#[test]
fn dividing_by_zero_gives_zero_and_overflow_saturates() {
    assert_eq!(value("cpus / (nodes - 2) + cpus % (nodes - 2)"), "0");
    assert_eq!(value("1e18 * 1e18 * 1e18 == 1e18 && 1e999 - 1e999 == 0"), "true");
}

#[test]
fn an_error_is_placed_and_explained() {
    let cases = [
        ("cpus > 1 && gpsu > 0", 12, "did you mean `gpus`?"),
        ("memory > 4h", 9, "expected a size, but this is a duration"),
        ("time_limit > 60", 13, "write it as 30m"),
        ("partition = 'a'", 10, "did you mean `==`?"),
        ("elapsed > 1h", 0, "only a discount"),
        ("matches(name, '(')", 14, "not a regular expression"),
        ("date < 2026-02-30", 7, "not a day"),
        ("min()", 0, "takes 2 to 8"),
        ("celi(1)", 0, "did you mean `ceil`?"),
        ("1 < cpus < 3", 0, "has no order"),
        ("cpus == '4'", 8, "expected a number"),
        ("(gpus > 0 and cpus > 0)", 10, "`&&`"),
        ("not given(qos)", 0, "`!`"),
        ("user not in ['a']", 5, "`!`"),
        ("qos ~= 'a'", 4, "`!=`"),
    ];
    for (source, offset, cause) in cases {
        let error = compile(source).unwrap_err();
        assert!(error.offset == offset + 1 && error.cause.contains(cause), "{source}: {error:?}");
    }
}

#[test]
fn size_and_nesting_are_bounded() {
    let cause = |source: String| compile(&source).unwrap_err().cause;
    assert!(cause("(".repeat(10_000)).contains("32 deep"));
    assert!(cause("!".repeat(10_000)).contains("32 deep"));
    assert!(cause("1+".repeat(10_000)).contains("256 operators"));
    assert!(cause(" ".repeat(70_000)).contains("65536 bytes"));
    assert_eq!(value(&format!("{}1", "1+".repeat(256))), "257");
}

#[test]
fn the_reference_lists_every_name_and_function() {
    let reference = include_str!("../../../docs/expressions.md");
    for variable in VARIABLES {
        assert!(reference.contains(&format!("`{}`", variable.name)), "{}", variable.name);
    }
    for function in functions::FUNCTIONS {
        assert!(reference.contains(&format!("`{function}(")), "{function}");
    }
}
