//! sacct's output as its releases print it, and as people save it.

use std::io::Write;

use serde_json::{Value, json};

use super::{counts, plain_workspace, used};
use crate::support::Said;

/// The two runs cost 8 and 3 core-hours.
const CLEAN: &str = "JobID|Account|Partition|Start|End|State|AllocTRES\n\
                     1|a|p|2026-06-01T09:00:00|2026-06-01T11:00:00|COMPLETED|cpu=4,mem=62.50G,node=1\n\
                     2|a|p|2026-06-02T09:00:00|2026-06-02T10:00:00|CANCELLED by 1001|cpu=3,node=1\n";

/// Imports into an empty ledger, and returns the output and the amount charged.
fn import(bytes: impl AsRef<[u8]>) -> (Said, f64) {
    let workspace = plain_workspace();
    workspace.write("file", bytes);
    let said = workspace.bursar("import --json file");
    (said, if workspace.path("ledger").exists() { used(&workspace, "") } else { 0.0 })
}

#[track_caller]
fn assert_reads(bytes: impl AsRef<[u8]>, rows: &str, charged: f64) {
    let (said, got) = import(&bytes);
    let shown = String::from_utf8_lossy(bytes.as_ref());
    assert_eq!((counts(&said.json()).as_str(), got), (rows, charged), "{:.500}\n{shown:.500}", said.err);
}

fn each_line(edit: impl Fn(&str) -> String) -> String {
    CLEAN.lines().map(|line| edit(line) + "\n").collect()
}

#[test]
fn any_delimiter_order_or_way_of_saving_reads_alike() {
    let header = CLEAN.lines().next().unwrap();
    let texts = [
        CLEAN.into(),
        CLEAN.replace('|', "|#"),
        CLEAN.replace('|', "\t"),
        CLEAN.replace('|', ","),
        CLEAN.replace('|', " ; "),
        CLEAN.replace('\n', "|\n"),
        CLEAN.replace('\n', "\r\n\r\n"),
        CLEAN.replace("T09", " 09").replace("2026-06-02 ", "2026/06/02 "),
        CLEAN.replace(header, &header.to_uppercase()).replace("|a|", "|A|"),
        CLEAN.replace("JobID", "JobIDRaw").replace("\n2|", &format!("\n{header}\n||||||\n2|")),
        CLEAN.trim_end().into(),
        format!("\u{feff}Jobs of June\n$ sacct -P -o JobID,Account,Start\n\n{CLEAN}"),
        each_line(|line| line.rsplit('|').collect::<Vec<&str>>().join("|")),
        each_line(|line| format!("\"{}\"", line.replace('|', "\",\""))),
    ];
    for text in texts.iter() {
        assert_reads(text, "added 2", 11.0);
    }

    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_reads(utf16, "added 2", 11.0);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(CLEAN.as_bytes()).unwrap();
    let gzip = gzip.finish().unwrap();
    assert_reads(&gzip, "added 2", 11.0);
    let (cut_short, charged) = import(&gzip[..gzip.len() - 12]);
    assert_eq!((cut_short.code, charged), (2, 0.0));
}

#[test]
fn joined_files_may_each_have_their_own_header() {
    let other = "Start,End,AllocCPUS,Partition,Account,JobID\n2026-06-03T09:00:00,2026-06-03T10:00:00,5,p,a,3\n";
    assert_reads(CLEAN.to_owned() + other, "added 3", 16.0);
}

#[test]
fn a_users_text_may_hold_the_delimiter_a_line_break_or_any_bytes() {
    let texts: [&[u8]; 7] =
        [b"a|b", b"x || y|", b"two\nlines", b"cat <<E\n12\n\nE | wc", b"\"open", b"caf\xe9", b"a|p\nb"];
    for text in texts {
        for (header, before, after) in [
            (
                "JobID|JobName|Account|Partition|Start|End|AllocCPUS",
                "1|",
                "|a|p|2026-06-01T09:00:00|2026-06-01T11:00:00|4",
            ),
            (
                "JobID|Account|Partition|Start|End|AllocCPUS|SubmitLine",
                "1|a|p|2026-06-01T09:00:00|2026-06-01T11:00:00|4|",
                "",
            ),
            (
                "JobID|Account|Partition|Start|End|AllocCPUS|SubmitLine|",
                "1|a|p|2026-06-01T09:00:00|2026-06-01T11:00:00|4|",
                "|",
            ),
        ] {
            let row = |id: &str| [before.replacen('1', id, 1).as_bytes(), text, after.as_bytes(), b"\n"].concat();
            assert_reads([format!("{header}\n").into_bytes(), row("1"), row("2")].concat(), "added 2", 16.0);
        }
    }
}

#[test]
fn texts_in_several_columns_shift_no_other_cell() {
    let texts = ["x", "", "a|b", "a||b|", "two\nlines", "echo a | wc\nls"];
    let mut rows =
        "JobID|Constraints|Start|JobName|End|Comment|State|Account|Partition|AllocCPUS|SubmitLine\n".to_owned();
    for job in 0..6_usize.pow(4) {
        let [first, second, third, fourth] = [1, 6, 36, 216].map(|place| texts[job / place % 6]);
        rows +=
            &format!("{job}|{first}|2026-06-01T09:00:00|{second}|2026-06-01T11:00:00|{third}|FAILED|a|p|4|{fourth}\n");
    }
    assert_reads(rows, "added 1296", 1296.0 * 8.0);
}

#[test]
fn a_row_that_is_cut_short_does_not_take_in_the_next() {
    let row = |job: u32| format!("{job}|two\nlines|a|p|2026-06-01T09:00:00|2026-06-01T11:00:00|4\n");
    let text = format!("JobID|JobName|Account|Partition|Start|End|AllocCPUS\n{}2|cut\n{}", row(1), row(3));
    assert_reads(&text, "added 2, set_aside 1", 16.0);
    import(text).0.says("line 4 is set aside");
}

#[test]
fn lists_keep_their_commas_where_that_is_the_delimiter() {
    let header = "JobID,Account,Partition,Start,End,ReqTRES,AllocTRES,Flags\n";
    let row = "1,a,p,2026-06-01T09:00:00,2026-06-01T11:00:00,cpu=1,node=1,billing=9,cpu=4,gres/gpu=1,node=1,SchedMain,StartRecieved\n";
    assert_reads([header, row].concat(), "added 1", 8.0);
}

#[test]
fn a_row_that_reads_in_two_ways_is_set_aside() {
    for middle in ["x|b|a|y", "x|b|a|b|y"] {
        let text = format!(
            "JobID|JobName|Account|Comment|Partition|Start|End|AllocCPUS\n1|{middle}|p|2026-06-01T09:00:00|2026-06-01T11:00:00|4\n"
        );
        import(text).0.exits(1).says("line 2").says("more than one way");
    }
}

#[test]
fn old_releases_give_counts_and_memory_in_other_columns() {
    let workspace = super::workspace("", "[partition.n]\nnode = { cpus = 32, gpus = 4, memory = '512000M' }\n");
    let rows = "JobID|Account|Partition|Start|Elapsed|State|ReqNodes|NNodes|NCPUS|ReqMem|AllocGRES|AllocTRES|Timelimit\n\
                1|a|n|2026-06-01T00:00:00|01:00:00|TIMEOUT|0.00K|1|2|32000Mc|||125-00:00:00\n\
                2|a|n|2026-06-02T00:00:00|01:00:00|PREEMPTED|0.00K|2|2|125Gn|||UNLIMITED\n\
                3|a|n|2026-06-03T00:00:00|1-00:00:00|NODE_FAIL|0.00K|1|1|2252800K|gpu:1||Partition_Limit\n\
                4|a|n|2026-06-05T00:00:00|30:00|FAILED|0.00K|48|1.50K|0n|||\n";
    workspace.import(rows).exits(0);
    assert_eq!(super::column(&workspace, "statement -A a", "amount"), [4.0, 16.0, 192.0, 768.0]);
}

#[test]
fn rows_with_one_raw_id_and_start_are_one_run_whatever_their_array_form() {
    let rows = ["9_100", "9_[1-3]", "9_[9-11,20]"]
        .map(|id| format!("{id}|9|a|p|2026-06-01T09:00:00|2026-06-01T11:00:00|4|\n"));
    assert_reads(
        format!("JobID|JobIDRaw|Account|Partition|Start|End|NCPUS|AllocTRES\n{}", rows.concat()),
        "added 1, known 2",
        8.0,
    );
}

#[test]
fn ids_that_were_saved_as_fractions_do_not_pass_for_steps() {
    import(CLEAN.replace("\n1|", "\n1.0|").replace("\n2|", "\n2.0|"))
        .0
        .exits(1)
        .says("line 3")
        .says("saved as fractions");
    import(format!("JobIDRaw|{}", CLEAN.replace("\n1|", "\n5.0|1_1|").replace("\n2|", "\n6.0|1_2|")))
        .0
        .exits(1)
        .says("JobIDRaw `6.0`");
}

#[test]
fn a_file_that_cannot_be_charged_is_refused_with_the_command_that_makes_one() {
    let without_times = "JobID|JobName|Partition|Account|AllocCPUS|State\n18+0|echo|p||1|COMPLETED\n";
    import(without_times).0.exits(2).says("file:1: these columns are missing: Start, End").says("sacct --allusers");
    for text in ["", CLEAN.split_once('\n').unwrap().1, &CLEAN.replace('|', "   ")] {
        import(text).0.exits(2).says("no header").says("--parsable2");
    }
    import(CLEAN.replace('\n', "\r")).0.exits(2).says("carriage return");
}

#[test]
fn a_file_in_another_form_is_refused_with_the_name_of_that_form() {
    let forms: [(&[u8], &str); 8] = [
        (b"JobID    Account\n-------- --------\n1        a\n", "file:1: it has columns of fixed width"),
        (b"PK\x03\x04\x14\0", "file:1: it is a workbook or a zip file"),
        (b"\xfd7zXZ\0\0", "file:1: it is compressed with xz"),
        (b"SQLite format 3\0", "file:1: it is a binary file"),
        (b"[\n{}]", "file:1: it is a JSON list"),
        (b"JobId=1 Account=a Partition=p\n", "file:1: it is a job completion log"),
        (b"; Version: 2.2\n1 0 0 60\n", "file:1: it is a workload trace"),
        (br#"{"jobs": [{"job_id": 1, "job_state": "RUNNING"}]}"#, "file:1: it is the output of squeue"),
    ];
    for (bytes, cause) in forms {
        import(bytes).0.exits(2).says(cause);
    }
}

/// Gives the command `start`, and then `filler` without end. A reader without a limit would never answer.
fn read_endless(line: &str, start: &str, filler: &str) -> Said {
    let workspace = plain_workspace();
    let (reader, mut writer) = std::io::pipe().unwrap();
    let (start, block) = (start.to_owned(), filler.repeat(1 << 16));
    let feeder = std::thread::spawn(move || {
        writer.write_all(start.as_bytes()).unwrap();
        (0..1024).any(|_| writer.write_all(block.as_bytes()).is_err())
    });
    let said = Said::by(workspace.command(line).stdin(reader));
    assert!(feeder.join().unwrap(), "`{line}` read more than 64 MiB");
    said.exits(2)
}

#[test]
fn a_huge_value_or_line_is_refused_before_it_has_been_read() {
    for (start, filler) in [(r#"{"jobs": [{"name": ""#, "x"), (r#"{"jobs": [{"steps": ["#, "["), (r#"{""#, "x")] {
        read_endless("import -", &start.replace(' ', "\n"), filler).says("at most 8 MiB");
    }
    read_endless("import -", CLEAN, "x").says("-:4: a line has at most 4 MiB");
    read_endless("replay -", r#"{"errors": ""#, "x").says("at most 8 MiB");
    read_endless("replay -", "; Version: 2.2\n", "1").says("-:2: a line has at most 64 KiB");
    import(CLEAN.replacen("|a|", &format!("|{}|", "a".repeat(20_000)), 1)).0.exits(1).says("at most 16384 bytes");
}

#[test]
fn the_limit_of_json_is_on_each_job_and_step_and_not_on_their_sum() {
    let (mut job, large) = (old_job(), json!({"name": "x".repeat(3 << 20)}));
    job["steps"] = json!([large, large, large]);
    assert_reads(document(&[job]), "added 1", 8.0);
}

/// Makes task 7_0, which ran for two hours on 4 CPUs. `number` writes a number that may be unset, as one release does.
fn job(state: Value, number: fn(Option<u32>) -> Value) -> Value {
    json!({
        "job_id": 9, "account": "a", "partition": "p", "user": "ann", "name": "NAME", "state": {"current": state},
        "array": {"job_id": 7, "task_id": number(Some(0))}, "het": {"job_id": 0, "job_offset": number(None)},
        "time": {"submission": 1_780_000_000, "start": 1_780_000_000, "end": 1_780_007_500, "elapsed": 7200, "limit": number(None)},
        "tres": {"allocated": [{"type": "cpu", "name": null, "count": 4}, {"type": "energy", "name": "", "count": -2}]},
        "steps": [{"time": {"elapsed": 7200}}],
    })
}

fn old_job() -> Value {
    job(json!("REQUEUED"), |number| json!(number))
}

fn document(jobs: &[Value]) -> String {
    format!("{:#}", json!({"meta": {}, "jobs": jobs, "errors": []}))
}

#[test]
fn json_reads_alike_in_every_release() {
    let wrapped =
        |number: Option<u32>| json!({"set": number.is_some(), "infinite": false, "number": number.unwrap_or(0)});
    for job in [old_job(), job(json!("FAILED"), wrapped), job(json!(["PENDING", "REQUEUED"]), wrapped)] {
        let workspace = plain_workspace();
        workspace.import(&document(&[job])).exits(0).says("Charged 8 core-hours");
        assert_eq!(workspace.statement("a")[0]["job"], "7_0");
    }
    let mut running = job(json!(["RUNNING"]), wrapped);
    running["time"]["end"] = json!(0);
    assert_reads(document(&[running]), "unfinished 1", 0.0);
}

#[test]
fn json_may_have_numbers_as_floats_and_names_in_any_encoding() {
    let text = document(&[old_job()]);
    assert_reads(text.replace("\"job_id\": 9", "\"job_id\": 9.0").replace("7500", "7500.0"), "added 1", 8.0);
    let (before, after) = text.split_once("NAME").unwrap();
    assert_reads([before.as_bytes(), b"caf\xe9", after.as_bytes()].concat(), "added 1", 8.0);
}

#[test]
fn json_tells_tariffs_of_a_reservation_only_where_there_is_one() {
    for (name, charged) in [(json!(0), 8.0), (json!(""), 8.0), (json!("course"), 4.0)] {
        let workspace =
            super::workspace("", "[[discount]]\nname = 'reserved'\nwhen = 'reservation != \"\"'\nfactor = 0.5\n");
        let mut job = old_job();
        job["reservation"] = json!({"id": 0, "name": name});
        workspace.import(&document(&[job])).exits(0);
        assert_eq!(used(&workspace, ""), charged);
    }
}

#[test]
fn bad_json_is_told_with_its_line() {
    import(format!("{{\"jobs\": [\n{},\n{{\"job_id\": 3}}\n]}}", old_job()))
        .0
        .exits(1)
        .says("line 3")
        .says("time.start");
    let text = document(&[old_job()]);
    let (said, charged) = import(&text[..text.len() - 5]);
    assert_eq!((said.says("EOF").code, charged), (2, 0.0));
    import(r#"{"nodes": []}"#).0.exits(2).says("no `jobs`");
    import(r#"{"jobs": [], "errors": [{"error": "Unable to connect"}]}"#).0.exits(2).says("Unable to connect");
}

#[test]
fn a_write_that_fails_before_it_enters_anything_leaves_no_ledger() {
    let workspace = plain_workspace();
    let whole = document(&[old_job()]);
    for (text, code) in [("junk\n", 2), (&whole[..whole.len() - 5], 2), (&CLEAN.replace("|p|", "|gone|"), 1)] {
        workspace.import(text).exits(code);
        workspace.bursar("balance").exits(2);
    }
    assert_ne!(workspace.bursar("token add ''").code, 0);
    assert!(!workspace.path("ledger").exists());
    workspace.import(&CLEAN.replacen("|p|", "|gone|", 1)).exits(1);
    assert_eq!(used(&workspace, ""), 3.0);
}

#[test]
fn a_row_whose_time_is_lost_does_not_replace_an_estimate_in_any_form() {
    let mut job = old_job();
    job["time"]["elapsed"] = json!(0);
    job["time"]["suspended"] = json!(1_780_000_000);
    let workspace = plain_workspace();
    workspace.import(&document(&[old_job()])).exits(0);
    let ledger = rusqlite::Connection::open(workspace.path("ledger/ledger.db")).unwrap();
    ledger.execute("UPDATE runs SET source = 2", []).unwrap();
    workspace.import(&document(&[job])).exits(0).says("Already in the ledger: 1");
    assert_eq!(used(&workspace, ""), 8.0);
    workspace.import(&document(&[old_job()])).exits(0).says("Estimates replaced: 1");

    let advice = workspace.import("").exits(2).says(",Suspended").err;
    let format = advice.trim_end().rsplit_once(' ').unwrap().1;
    assert!(std::fs::read_to_string(crate::support::repository("docs/books.md")).unwrap().contains(format));
}

#[test]
fn a_replay_of_json_that_meets_a_limit_names_it() {
    let (workspace, mut late) = (plain_workspace(), old_job());
    late["time"] = json!({"start": 9_000_000_000_u64, "end": 9_000_000_060_u64, "elapsed": 60});
    workspace.write("file", document(&[old_job(), late]));
    workspace.bursar("replay file").exits(2).says("over 50 years away");
}
