//! The server, its clients, its pages, the mail, and grants that several clusters share.

mod access;
mod api;
pub mod browser;
mod certificates;
mod jwt;
mod mariadb;
mod notify;
mod pages;
mod policy_in_force;
pub mod running;
pub mod sharing;
mod sign_in;
mod site;

use jiff::ToSpan;
use jiff::civil::Date;

/// Returns the day that is `offset` days from today, in UTC.
pub fn day(offset: i32) -> Date {
    jiff::tz::TimeZone::UTC.to_datetime(jiff::Timestamp::now()).date() + offset.days()
}

/// Makes sacct's rows for runs of an hour on dcgp, each given as account, user, day and CPUs. A run costs as many units
/// as it has CPUs.
pub fn history<'a>(runs: impl IntoIterator<Item = (&'a str, &'a str, Date, u32)>) -> String {
    let row = |(id, (account, user, day, cpus))| {
        format!("{id}|{account}|{user}|dcgp|{day}T10:00:00|{day}T11:00:00|COMPLETED|cpu={cpus},mem=1G,node=1\n")
    };
    "JobIDRaw|Account|User|Partition|Start|End|State|AllocTRES\n".to_owned()
        + &(900_001..).zip(runs).map(row).collect::<String>()
}
