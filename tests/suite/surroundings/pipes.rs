//! A reader that has gone away does not change what a command does, or its exit status.

use std::io::PipeWriter;

use crate::support::workspace::Workspace;
use crate::support::{TARIFFS, grant, policy};

fn closed_pipe() -> PipeWriter {
    std::io::pipe().unwrap().1
}

#[test]
fn the_exit_status_is_the_answer_even_if_nobody_reads_the_output() {
    let example = "[[example]]\nsubmit = '-A a -p dcgp -n1 -t 60'\nexpect.cost = 7\n";
    let site = Workspace::new(&policy("", &format!("{TARIFFS}{}", grant("a", "cpu", 100.0))));
    site.write("failing.toml", site.read("bursar.toml") + example);
    let row = |job, partition| format!("{job}|a|{partition}|1767265200|1767268800|cpu=3\n");
    site.write("rows", "JobID|Account|Partition|Start|End|AllocTRES\n".to_owned() + &row(1, "gone") + &row(2, "dcgp"));
    let cases = [
        ("import rows", 1),
        ("check --json --policy failing.toml", 1),
        ("check --policy failing.toml", 1),
        ("quote -A a -p dcgp -n112 -t 600", 1),
        ("status", 1),
        ("balance --csv", 0),
        ("export runs", 0),
        ("import nothing", 2),
    ];
    for (line, code) in cases {
        let status = site.command(line).stdout(closed_pipe()).stderr(closed_pipe()).status().unwrap();
        assert_eq!(status.code(), Some(code), "{line}");
    }
    assert_eq!(site.figure("a", "used"), 3.0);
}
