//! Reading traces.

use std::io::Write;

use serde_json::json;

use super::{account, totals};
use crate::support::workspace::Workspace;
use crate::support::{Said, dated_grant, number, policy};

/// The trace begins on 2026-03-01. Group 7 runs 4 x 1 and 8 x 2 core-hours, and group 9 runs 2 x 0.5.
const SWF: &str = "\
; Version: 2.2
; UnixStartTime: 1772323200
;
1    0  60 3600  4    -1 -1  4 7200 -1 1 3 7 -1 -1 1 -1 -1
2  100   0 7200  8 12.75 -1 -1   -1 -1 0 3 7 -1 -1 1 -1 -1
3  200  50    0 -1    -1 -1 16  600 -1 5 4 7 -1 -1 1 -1 -1
4  300  -1 1800  2    -1 -1  1 1800 -1 1 5 9 -1 -1 -1 -1 -1
4  300   0  900  2    -1 -1  1 1800 -1 2 5 9 -1 -1 -1 -1 -1
5  400  -1   -1  2    -1 -1  2 1800 -1 5 5 9 -1 -1 1 -1 -1
";
const TOTALS: [f64; 5] = [5.0, 3.0, 0.0, 2.0, 21.0];

fn replay_under(tables: &str, trace: impl AsRef<[u8]>) -> Said {
    let grants = ["7", "9"].map(|group| dated_grant(group, "default", "2026-01-01", "2026-12-31", 1000.0)).concat();
    let workspace = Workspace::new(&policy("", &format!("{tables}\n{grants}")));
    workspace.write("trace", trace);
    workspace.bursar("replay --json trace")
}

fn replay(trace: impl AsRef<[u8]>) -> Said {
    replay_under("[partition.'*']\nrate = 'cpus'", trace)
}

fn gzipped(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn the_group_is_the_account_and_allocated_processors_are_charged() {
    let replay = replay(SWF).exits(0).json();
    assert_eq!((totals(&replay), &replay["first_day"]), (TOTALS, &json!("2026-03-01")));
    assert_eq!(["7", "9"].map(|group| number(account(&replay, group), "charged")), [20.0, 1.0]);
}

#[test]
fn a_missing_request_is_what_was_used() {
    let rule =
        "[partition.'*']\nrate = 'cpus'\n[[rule]]\nname = 'x'\nwhen = 'cpus == 8 && time_limit == 2h'\nreject = 'no'";
    for trace in [SWF.to_owned(), SWF.replace("-1 -1   -1", "-1 0 2147483647")] {
        assert_eq!(totals(&replay_under(rule, trace).json()), [5.0, 2.0, 1.0, 2.0, 5.0]);
    }
}

#[test]
fn queues_are_qos_partitions_go_by_number_and_memory_is_for_each_processor() {
    // 2 processors with 8 GiB each are a quarter of the node, so the charge is 4 x 1 hour x 3.
    let tariffs = "[partition.2]\nnode = { cpus = 16, memory = '64G' }\n[qos.5]\nfactor = 3";
    let trace = "; UnixStartTime: 1772323200\n1 0 0 3600 2 -1 100 2 3600 8388608 1 3 7 -1 5 2 -1 -1\n";
    assert_eq!(number(&replay_under(tariffs, trace).json(), "charged"), 12.0);
}

#[test]
fn a_trace_reads_the_same_however_it_was_saved() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let spellings = [
        gzipped(SWF),
        format!("\u{feff}\n{}", SWF.replace('\n', " \r\n\r\n")).into_bytes(),
        SWF.replace(' ', "\t").trim_end().to_lowercase().into_bytes(),
        utf16(&format!("\u{feff}{SWF}")),
    ];
    for bytes in spellings {
        assert_eq!(totals(&replay(bytes).exits(0).json()), TOTALS);
    }
}

#[test]
fn a_bad_line_is_set_aside_by_its_number_and_cause() {
    let cases = [
        ("6 0 0 60 1", "a job has 18 fields with spaces between them, and this line has 5"),
        ("6 0 0 60 1 -1 -1 1 60 -1 1 3 7 -1 -1 1 -1 -1 0", "a job has 18 fields"),
        ("6 0 0 60 1.024 -1 -1 1 60 -1 1 3 7 -1 -1 1 -1 -1", "field 5 (allocated processors) is `1.024`"),
        (
            "6 0 0 999999999 1 -1 -1 1 60 -1 1 3 7 -1 -1 1 -1 -1",
            "field 4 (run time) is `999999999`, and may be at most",
        ),
        ("6 -1 0 60 1 -1 -1 1 60 -1 1 3 7 -1 -1 1 -1 -1", "it ran, but has no submit time"),
    ];
    let said = replay(cases.iter().fold(SWF.to_owned(), |text, (line, _)| text + line + "\n")).exits(1);
    assert_eq!((totals(&said.json()), number(&said.json(), "set_aside")), (TOTALS, 5.0));
    for (line, (_, cause)) in (10..).zip(cases) {
        said.clone().says(&format!("trace: line {line} is set aside: {cause}"));
    }
}

#[test]
fn a_file_that_cannot_be_read_whole_gives_no_figures() {
    let zipped = gzipped(SWF);
    let cases = [
        (zipped[..zipped.len() - 20].to_vec(), "trace:1"),
        (SWF.replace("1772323200", "March").into(), "trace:2: UnixStartTime `March`"),
        (SWF.replace('\n', "\r").into(), "carriage return"),
        (SWF.replace("2  100", "2 9000000000").into(), "trace:5: this job is over 50 years away"),
        (format!("{SWF}{}", "1".repeat(70_000)).into(), "trace:10: a line has at most 64 KiB"),
        (b"a shopping list\n".to_vec(), "sacct"),
        (Vec::new(), "it is empty"),
    ];
    for (bytes, cause) in cases {
        assert_eq!(replay(bytes).exits(2).says(cause).out, "");
    }
}

#[test]
fn a_trace_without_a_start_time_says_so() {
    replay(SWF.replace("UnixStartTime", "Note")).says("begins in 1970").says("not_started");
}

#[test]
fn of_saccts_rows_each_ended_run_counts_once() {
    let rows = "JobID|Account|Partition|AllocTRES|Timelimit|Start|End|State
1|7|p|cpu=4,node=1|UNLIMITED|2026-03-01T00:00:00|2026-03-01T02:00:00|COMPLETED
1.batch|7||cpu=4,node=1||2026-03-01T00:00:00|2026-03-01T02:00:00|COMPLETED
1|7|p|cpu=4,node=1|UNLIMITED|2026-03-01T00:00:00|2026-03-01T02:00:00|COMPLETED
2|7|p||01:00:00|None|2026-03-01T02:00:00|CANCELLED by 0
3|7|p|cpu=4,node=1|01:00:00|2026-03-01T00:00:00|Unknown|RUNNING
";
    let said = replay(gzipped(rows)).exits(0).says("1 row repeated").says("1 job had no time limit");
    assert_eq!(totals(&said.json()), [3.0, 1.0, 0.0, 2.0, 8.0]);
}
