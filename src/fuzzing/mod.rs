//! The targets of `make fuzz`. Each has a folder of seeds in `tests/fuzz/seeds`, and a panic is a finding.

mod parsers;
mod requests;
mod site;

fn as_text(bytes: &[u8], target: fn(&str)) {
    if let Ok(text) = str::from_utf8(bytes) {
        target(text);
    }
}

/// Whether the text may name a file outside the scratch folder, which a target must not read.
fn may_name_other_files(text: &str) -> bool {
    let begins_path = |(before, sign): (char, char)| sign == '/' && !before.is_ascii_alphanumeric();
    text.contains("..") || text.chars().zip(text.chars().skip(1)).any(begins_path)
}

pub fn target(name: &str) -> fn(&[u8]) {
    match name {
        "expressions" => |bytes| as_text(bytes, parsers::expressions),
        "spellings" => |bytes| as_text(bytes, parsers::spellings),
        "sbatch" => |bytes| as_text(bytes, parsers::sbatch),
        "sacct" => parsers::sacct,
        "fields" => |bytes| as_text(bytes, parsers::fields),
        "notes" => |bytes| as_text(bytes, parsers::notes),
        "credentials" => |bytes| as_text(bytes, parsers::credentials),
        "slurm" => |bytes| as_text(bytes, slurm),
        "policy" => |bytes| as_text(bytes, requests::policy),
        "sheets" => requests::sheets,
        "api" | "forms" | "reads" => |bytes| as_text(bytes, requests::script),
        _ => panic!("there is no target called {name}"),
    }
}

/// The text stands for slurm.conf, and for each answer of scontrol, sacctmgr and sacct.
fn slurm(text: &str) {
    if !may_name_other_files(text) {
        let conf = site::write("slurm.conf", text);
        let policy = crate::cli::fuzzing::starter_policy(&conf, text);
        assert!(policy.parse::<toml::Table>().is_ok(), "init has written bad TOML:\n{policy}");
    }
}
