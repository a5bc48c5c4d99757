//! The columns of sacct that a charge can use.

/// With this `--format`, sacct prints all that a charge needs but [`USERS_TEXTS`], with which a user could forge rows.
pub const FORMAT: &str = "JobID,JobIDRaw,Cluster,Account,User,Partition,QOS,Submit,Start,End,ElapsedRaw,Suspended,Timelimit,State,AllocTRES,Flags,NodeList,Reservation";

/// A tariff or a discount may read these too.
pub const USERS_TEXTS: &str = "Constraints,WCKey,Comment,WorkDir,JobName";

/// The next step for a file that cannot be read.
pub fn advice() -> String {
    format!(
        "make the file with: SLURM_TIME_FORMAT=%s sacct --allusers --allocations --duplicates --parsable2 --noconvert \
         --starttime=DATE --format={FORMAT}"
    )
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Column {
    JobId,
    JobIdRaw,
    Sluid,
    Cluster,
    Account,
    User,
    Uid,
    Partition,
    Qos,
    Submit,
    Start,
    End,
    Elapsed,
    ElapsedRaw,
    Suspended,
    TimeLimit,
    TimeLimitRaw,
    State,
    Tres,
    Cpus,
    Nodes,
    Memory,
    Gres,
    NodeList,
    Flags,
    Name,
    Reservation,
    Constraints,
    WorkDir,
    Comment,
    Wckey,
}

pub const COUNT: usize = Column::Wckey as usize + 1;

/// A row's cells, by [`Column`]. A column that the file lacks is `None`.
pub type Cells<'a> = [Option<&'a str>; COUNT];

/// Puts a heading in lower case, and removes its spaces and punctuation.
pub fn plain(heading: &str) -> String {
    heading.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

impl Column {
    pub fn named(plain: &str) -> Option<Self> {
        Some(match plain {
            "jobid" => Self::JobId,
            "jobidraw" => Self::JobIdRaw,
            "sluid" => Self::Sluid,
            "cluster" => Self::Cluster,
            "account" => Self::Account,
            "user" => Self::User,
            "uid" => Self::Uid,
            "partition" => Self::Partition,
            "qos" => Self::Qos,
            "submit" => Self::Submit,
            "start" => Self::Start,
            "end" => Self::End,
            "elapsed" => Self::Elapsed,
            "elapsedraw" => Self::ElapsedRaw,
            "suspended" => Self::Suspended,
            "timelimit" => Self::TimeLimit,
            "timelimitraw" => Self::TimeLimitRaw,
            "state" => Self::State,
            "alloctres" => Self::Tres,
            "alloccpus" | "ncpus" => Self::Cpus,
            "allocnodes" | "nnodes" => Self::Nodes,
            "reqmem" => Self::Memory,
            "allocgres" => Self::Gres,
            "nodelist" => Self::NodeList,
            "flags" => Self::Flags,
            "jobname" => Self::Name,
            "reservation" => Self::Reservation,
            "constraints" => Self::Constraints,
            "workdir" => Self::WorkDir,
            "comment" => Self::Comment,
            "wckey" => Self::Wckey,
            _ => return None,
        })
    }
}

/// Says whether a column has a user's text. sacct prints such a text as it is, even with a delimiter or a line break in
/// it.
pub fn is_free_text(plain: &str) -> bool {
    const FREE: &[&str] = &[
        "jobname",
        "constraints",
        "workdir",
        "submitline",
        "extra",
        "container",
        "wckey",
        "stdin",
        "stdout",
        "stderr",
        "licenses",
    ];
    FREE.contains(&plain) || plain.ends_with("comment")
}

/// Says whether a column has a list with commas. In a CSV file, only the next column shows where such a list ends.
pub fn is_list(plain: &str) -> bool {
    plain.starts_with("tresusage") || plain.ends_with("gres") || ["nodelist", "flags"].contains(&plain)
}

/// Lists the columns that a charge needs and the file lacks. `has` says whether the file has a column.
pub fn missing(has: impl Fn(Column) -> bool) -> Vec<&'static str> {
    let has_length = has(Column::Elapsed) || has(Column::ElapsedRaw);
    let needs = [
        ("JobID", has(Column::JobId) || has(Column::JobIdRaw)),
        ("Account", has(Column::Account)),
        ("Partition", has(Column::Partition)),
        ("Start", has(Column::Start)),
        ("End", has(Column::End) || (has_length && has(Column::State))),
        ("AllocTRES", has(Column::Tres) || has(Column::Cpus)),
    ];
    needs.into_iter().filter(|(_, is_met)| !is_met).map(|(name, _)| name).collect()
}
