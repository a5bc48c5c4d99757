//! The options that sbatch knows. Most do not bear on a verdict, but each must be told from a script's name.

use clap::{Arg, ArgAction, ArgMatches, Command};

use super::{REST, Setting};

/// As for getopt, `/` gives the letter, `:` marks a value, and `::` marks a value that may be left out.
/// The last two lines have the options that only srun or salloc takes.
const OPTIONS: &str = "account/A: acctg-freq: array/a: batch: bb: bbf: begin/b: chdir/D: cluster: cluster-constraint: \
    clusters/M: comment: consolidate-segments constraint/C: container: container-id: container-type: context: contiguous \
    core-spec/S: cores-per-socket: cpu-freq: cpus-per-gpu: cpus-per-task/c: deadline: delay-boot: dependency/d: \
    distribution/m: error/e: exclude/x: exclusive:: export: export-file: external extra: extra-node-info/B: get-user-env:: gid: \
    gpu-bind: gpu-freq: gpus/G: gpus-per-node: gpus-per-socket: gpus-per-task: gres: gres-flags: hint: hold/H ignore-pbs \
    input/i: job-name/J: kill-on-invalid-dep: licenses/L: mail-type: mail-user: mcs-label: mem: mem-bind: mem-per-cpu: \
    mem-per-gpu: mem-update: mincpus: network: nice:: no-kill/k:: no-requeue nodefile/F: nodelist/w: nodes/N: ntasks/n: \
    ntasks-per-core: ntasks-per-gpu: ntasks-per-node: ntasks-per-socket: ntasks-per-tres: oom-kill-step:: open-mode: \
    output/o: overcommit/O oversubscribe/s parsable partition/p: power: prefer: priority: profile: propagate:: qos/q: \
    quiet/Q reboot requeue:: reservation: resources: resv-ports:: segment: signal: sockets-per-node: spread-job spread-segments \
    stepmgr switches: tasks-per-node: test-only thread-spec: threads-per-core: time/t: time-min: tmp: tres-bind: \
    tres-per-task: uid: use-min-nodes verbose/v wait/W wait-all-nodes: wckey: wrap: \
    bcast:: bell cpu-bind: disable-status/X epilog: exact immediate/I:: kill-on-bad-exit/K:: label/l mpi: multi-prog no-bell \
    no-shell overlap preserve-env/E prolog: pty:: task-epilog: task-prolog: unbuffered/u whole x11::";

/// The `SBATCH_` variables that bear on a verdict, each with its option.
const VARIABLES: &[(&str, &str)] = &[
    ("ACCOUNT", "account"),
    ("ARRAY_INX", "array"),
    ("CONSTRAINT", "constraint"),
    ("CORE_SPEC", "core-spec"),
    ("CPUS_PER_GPU", "cpus-per-gpu"),
    ("DISTRIBUTION", "distribution"),
    ("ERROR", "error"),
    ("EXCLUSIVE", "exclusive"),
    ("GPUS", "gpus"),
    ("GPUS_PER_NODE", "gpus-per-node"),
    ("GPUS_PER_SOCKET", "gpus-per-socket"),
    ("GPUS_PER_TASK", "gpus-per-task"),
    ("GRES", "gres"),
    ("GRES_FLAGS", "gres-flags"),
    ("HINT", "hint"),
    ("IGNORE_PBS", "ignore-pbs"),
    ("JOB_NAME", "job-name"),
    ("MEM_PER_CPU", "mem-per-cpu"),
    ("MEM_PER_GPU", "mem-per-gpu"),
    ("MEM_PER_NODE", "mem"),
    ("NO_REQUEUE", "no-requeue"),
    ("OUTPUT", "output"),
    ("OVERCOMMIT", "overcommit"),
    ("PARTITION", "partition"),
    ("QOS", "qos"),
    ("REQUEUE", "requeue"),
    ("REQ_SWITCH", "switches"),
    ("RESERVATION", "reservation"),
    ("SPREAD_JOB", "spread-job"),
    ("THREAD_SPEC", "thread-spec"),
    ("THREADS_PER_CORE", "threads-per-core"),
    ("TIMELIMIT", "time"),
    ("TRES_PER_TASK", "tres-per-task"),
    ("WCKEY", "wckey"),
];

fn long_name(option: &'static str) -> &'static str {
    option.split(['/', ':']).next().unwrap_or(option)
}

/// Gives `command` sbatch's options, hidden from its help, and the script as its last argument.
pub fn declare(command: Command) -> Command {
    let options = OPTIONS.split_whitespace().map(|option| {
        let letter = option.split_once('/').and_then(|(_, rest)| rest.chars().next());
        let arg =
            Arg::new(long_name(option)).long(long_name(option)).short(letter).hide(true).action(ArgAction::Append);
        match option.matches(':').count() {
            0 => arg.num_args(0).default_missing_value(""),
            1 => arg.allow_hyphen_values(true),
            _ => arg.num_args(0..=1).require_equals(true).default_missing_value(""),
        }
    });
    let rest = Arg::new(REST).value_name("SCRIPT").num_args(0..).trailing_var_arg(true);
    command
        .infer_long_args(true)
        .args(options)
        .arg(rest.help("A batch script, whose #SBATCH lines are read, and its arguments"))
}

/// Whether an option's earlier values still count once it is given again. For most, only the last one does.
pub(super) fn adds_up(option: &str) -> bool {
    option == "mail-type"
}

/// The settings are in the order typed, since the last of two that clash wins.
pub(super) fn settings(matches: &ArgMatches) -> Vec<Setting> {
    let mut given: Vec<(usize, Setting)> = Vec::new();
    for name in OPTIONS.split_whitespace().map(long_name) {
        let Some((places, values)) = matches.indices_of(name).zip(matches.get_many::<String>(name)) else { continue };
        let latest = places.rev().zip(values.rev()).take(if adds_up(name) { usize::MAX } else { 1 });
        given.extend(latest.map(|(place, value)| (place, (name, value.clone()))));
    }
    given.sort();
    given.into_iter().map(|(_, setting)| setting).collect()
}

pub(super) fn written((name, value): &Setting) -> String {
    let needs_value =
        OPTIONS.split_whitespace().any(|known| long_name(known) == *name && known.matches(':').count() == 1);
    if needs_value || !value.is_empty() { format!("--{name}={value}") } else { format!("--{name}") }
}

pub(super) fn from_environment(variable: impl Fn(&str) -> Option<String>) -> Vec<Setting> {
    VARIABLES.iter().filter_map(|(suffix, option)| Some((*option, variable(&format!("SBATCH_{suffix}"))?))).collect()
}
