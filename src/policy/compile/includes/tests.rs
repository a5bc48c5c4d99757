//! A file's grants are parsed in batches, and must read as if the file were parsed whole.

use std::path::Path;

use crate::input::Problems;
use crate::policy::{Home, Policy, Sources};

/// It has three lines.
const TOP: &str = "version = 1\ntimezone = 'UTC'\npartition.cpu.rate = 'cpus'\n";

/// It has five lines.
fn grant(number: usize) -> String {
    format!("[[grant]]\naccount = 'p'\nstart = 2026-01-01\nend = 2026-12-31\nbudget = {number}\n")
}

fn grants(numbers: std::ops::Range<usize>) -> String {
    numbers.map(grant).collect()
}

fn read(text: &str) -> Result<Policy, Problems> {
    Policy::read(Path::new("/bursar.toml"), &mut Sources::holding("/bursar.toml", text))
}

fn budgets_and_lines(text: &str) -> Vec<(usize, usize)> {
    let policy = read(text).unwrap();
    let line = |home: &Home| if let Home::Policy(place) = home { place.line } else { 0 };
    policy.accounts.own_grants().map(|grant| (grant.budget as usize, line(&grant.home))).collect()
}

fn errors(text: &str) -> Vec<String> {
    read(text).unwrap_err().0.iter().map(ToString::to_string).collect()
}

#[test]
fn every_grant_keeps_its_order_and_its_line_however_its_header_is_written() {
    let headers = ["[[grant]]", "  [[grant]]", "[[grant]] # é [", "[[ grant ]]", "[['grant']]"];
    let mut random = fastrand::Rng::with_seed(1);
    let (mut text, mut due) = (TOP.to_owned(), Vec::new());
    for number in 0..2000 {
        if random.u8(..) < 3 {
            text += &format!("[account.a{number}]\nmanagers = [\n  'ann',\n]\n");
        }
        due.push((number, text.lines().count() + 1));
        text += &grant(number).replace("[[grant]]", headers.get(random.usize(..400)).unwrap_or(&headers[0]));
    }
    assert_eq!(budgets_and_lines(&text), due);
    assert_eq!(budgets_and_lines(text.replace('\n', "\r\n").trim_end()), due);
}

#[test]
fn a_grant_within_a_long_string_is_text() {
    for quotes in ["\"\"\"", "'''"] {
        let text = format!("{TOP}{}note = {quotes}\n{}{quotes}\n{}", grants(0..2), grant(7), grant(2));
        assert_eq!(budgets_and_lines(&text), [(0, 4), (1, 9), (2, 21)]);
        assert_eq!(read(&text).unwrap().accounts.own_grants().nth(1).unwrap().note, Some(grant(7)));
    }
}

#[test]
fn errors_in_late_grants_name_their_own_lines() {
    let text = format!("{TOP}{}[account.p]\nmod = 'pace'\n", grants(0..1000))
        .replace("budget = 500\n", "budgte = 500\n")
        .replace("budget = 700\n", "budget = [700\n")
        .replace("budget = 999\n", "budget = 'é'\n");
    let found = errors(&text);
    let places: Vec<&str> = found.iter().filter_map(|error| error.split(':').nth(1)).collect();
    assert_eq!(places, ["2508", "3508", "5003", "5005"], "{found:?}");
    assert!(found[0].contains("did you mean `budget`"), "{found:?}");
}

#[test]
fn grants_in_tables_clash_with_a_list_of_that_name() {
    assert!(errors(&format!("{TOP}grant = []\n{}", grants(0..3)))[0].contains("duplicate"));
}
