//! A replay against `zcat | awk`, and against itself with a tenth of the jobs.
//!
//! The trace is made up, with the size of CEA Curie's. `BURSAR_BENCH_SWF` names a real one, gzipped, for the first figure.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use crate::measure::{Target, report, seconds};
use crate::support::workspace::Workspace;
use crate::support::{Said, dated_grant, number, policy};

const JOBS: u64 = 312_826;
const GROUPS: u64 = 305;
const ROUNDS: usize = 5;
const SUM: &str = r#"zcat "$0" | awk '!/^;/ && $4 > 0 && $5 > 0 { sum += $4 * $5 } END { printf "%.3f", sum / 3600 }'"#;

/// A job every 70 seconds, as on Curie, so that more jobs also take more months.
fn write_trace(path: &Path, jobs: u64) {
    let file = flate2::write::GzEncoder::new(File::create(path).unwrap(), flate2::Compression::fast());
    let mut out = BufWriter::new(file);
    writeln!(out, "; UnixStartTime: 1328227200").unwrap();
    let mut state = 1_u64;
    let mut below = |bound: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) % bound
    };
    for job in 1..=jobs {
        let (group, cpus, limit) = (1 + below(GROUPS), 1 << below(12), [600, 1800, 7200, 86_400][below(4) as usize]);
        let (patience, run) = (1 << below(18), if below(18) == 0 { 0 } else { 1 + below(limit) });
        let (submit, wait, user, partition) = (job * 70, below(patience), group * 2 + below(2), 1 + below(4));
        let line =
            format!("{job} {submit} {wait} {run} {cpus} -1 -1 {cpus} {limit} -1 1 {user} {group} -1 -1 {partition}");
        writeln!(out, "{line} -1 -1").unwrap();
    }
    out.into_inner().unwrap().finish().unwrap();
}

pub fn run() {
    let ample = |account: &str| dated_grant(account, "default", "1990-01-01", "2039-12-31", 1e11);
    let grants: String = (1..=1000).map(|group| ample(&group.to_string())).collect();
    let workspace =
        Workspace::new(&policy("timezone = 'Europe/Paris'", &format!("[partition.'*']\nrate = 'cpus'\n{grants}")));
    let [whole, tenfold] = [JOBS, 10 * JOBS].map(|jobs| {
        let path = workspace.path(&format!("{jobs}.swf.gz"));
        write_trace(&path, jobs);
        path
    });
    let replay = |trace: &Path| {
        let mut said = None;
        let time = seconds(|| said = Some(Said::by(workspace.command("replay --json").arg(trace))));
        (time, number(&said.unwrap().exits(0).json(), "charged"))
    };

    let real = std::env::var_os("BURSAR_BENCH_SWF").map(|path| std::fs::canonicalize(path).expect("BURSAR_BENCH_SWF"));
    let trace = real.as_ref().unwrap_or(&whole);
    let against_awk = [(); ROUNDS].map(|()| {
        let mut sum = String::new();
        let baseline = seconds(|| sum = Said::by(Command::new("sh").args(["-c", SUM]).arg(trace)).ok());
        let (time, charged) = replay(trace);
        assert!(
            (charged - sum.parse::<f64>().unwrap()).abs() < 0.01,
            "the replay charged {charged}, and awk summed {sum}"
        );
        (time, baseline)
    });
    let name = real.as_ref().map_or(format!("{JOBS} made-up jobs"), |path| path.display().to_string());
    report(&format!("Replay of {name}, against zcat | awk"), "s", &against_awk, Target::AtMost(5.0));

    let against_a_tenth = [(); 3].map(|()| (replay(&tenfold).0, replay(&whole).0));
    report(&format!("Replay of {} jobs, against {JOBS}", 10 * JOBS), "s", &against_a_tenth, Target::AtMost(12.0));
}
