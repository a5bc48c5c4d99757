//! Files that have thousands of errors, are too large, or are in another form.

use std::fs::File;

use crate::support::workspace::Workspace;
use crate::support::{Said, TARIFFS, grant, policy};

fn site() -> Workspace {
    Workspace::new(&policy("", &format!("{TARIFFS}{}", grant("a", "cpu", 100.0))))
}

/// Lists the line of each error in `file`.
fn lines_of_errors(said: &Said, file: &str) -> Vec<usize> {
    let (all, start) = (format!("{}{}", said.out, said.err), format!("{file}:"));
    all.lines().filter_map(|line| line.split_once(&start)?.1.split(':').next()?.parse().ok()).collect()
}

#[test]
fn errors_in_a_large_policy_are_found_wherever_they_are_up_to_a_hundred() {
    let site = Workspace::new(&policy("include = ['more.toml']", TARIFFS));
    // Each grant has six lines, and the last is its budget.
    let grants = |is_bad: fn(usize) -> bool| -> String {
        let one = |number| {
            grant(&format!("a{number}"), "cpu", 1.0).replace("budget", if is_bad(number) { "budgt" } else { "budget" })
        };
        (1..=2000).map(one).collect()
    };
    site.write("more.toml", grants(|_| true));
    let said = site.bursar("check").exits(1).says("unknown key `budgt`; did you mean `budget`?");
    assert_eq!(lines_of_errors(&said, "more.toml"), (1..=100).map(|number| 6 * number).collect::<Vec<usize>>());

    let caps: String =
        (1..=500).map(|number| format!("u{number} = {}\n", if number == 400 { "true" } else { "1" })).collect();
    site.write("more.toml", grants(|number| [1, 1999].contains(&number)) + "[account.a2.caps]\n" + &caps);
    assert_eq!(lines_of_errors(&site.bursar("check").exits(1), "more.toml"), [6, 11_994, 12_401]);
}

#[test]
fn a_sheet_with_thousands_of_bad_rows_gives_the_first_hundred_and_changes_nothing() {
    let site = site();
    site.bursar("adjust -A a --amount 1 --reason r").exits(0);
    let rows = |row: &str| (0..5000).map(|number| row.replace('#', &number.to_string())).collect::<String>();
    site.write("adjust.csv", format!("account,amount\n{}a,1\n", rows("x#,1\n")));
    site.write("grants.csv", format!("id,account,start,end,budget\n{}", rows("g#,a,soon,2030-01-01,1\n")));
    site.write("grants.json", format!("[\n{}{{}}]", rows("{\"idd\": \"g#\"},\n")));
    for (command, file) in
        [("adjust --file", "adjust.csv"), ("grant apply", "grants.csv"), ("grant apply", "grants.json")]
    {
        let said = site.bursar(&format!("{command} {file} --reason r"));
        assert_ne!(said.code, 0);
        assert_eq!(lines_of_errors(&said, file), (2..=101).collect::<Vec<usize>>(), "{file}");
    }
    assert_eq!(site.figure("a", "available"), 99.0);
}

#[test]
fn a_file_that_is_no_such_sheet_gives_the_cause_before_any_guess() {
    let site = site();
    let cases = [
        // `poll` is like the column `pool`, and `dates` like `date`.
        ("account,poll,dates\na,1,2\n", "f:1: the header lacks the columns: amount\n"),
        ("account,amuont\na,1\n", "f:1: the header lacks the columns: amount; for `amuont`, did you mean `amount`?"),
        ("name,hours\na,1\n", "the header lacks the columns: account, amount; none of the first 50 rows has any"),
        ("[{\"account\": \"a\", \"amount\": 1}]", "this is JSON, and not a table in CSV"),
        ("[[grant]]\naccount = 'a'\n", "this is TOML, and not a table in CSV"),
        ("<table><tr><td>account</td></tr>", "this is HTML or XML"),
        ("PK\u{3}\u{4}\0\0xl/account.xml", "this is a workbook"),
    ];
    for (text, cause) in cases {
        site.write("f", text);
        site.bursar("adjust --file f --reason r").says(cause);
    }
}

#[test]
fn a_file_that_is_too_large_is_refused_with_its_limit() {
    let site = site();
    File::create(site.path("huge.json")).unwrap().set_len(3 << 30).unwrap();
    for line in [
        "grant apply huge.json --reason r",
        "adjust --file huge.json",
        "check --policy huge.json",
        "capacity huge.json",
    ] {
        site.bursar(line).says("at most 32 MiB");
    }
    site.write("wide.csv", format!("account,amount{}\n", ",".repeat(16_383)));
    site.bursar("adjust --file wide.csv --reason r").says("at most 16384 columns");
    for (start, line) in [("", 1), ("account,amount\r\na,1\r\n", 3)] {
        site.write("wide.csv", start.to_owned() + &",".repeat(31 << 20));
        site.bursar("adjust --file wide.csv --reason r")
            .says(&format!("wide.csv:{line}: a sheet has at most 16384 columns"));
    }
    site.write("wide.csv", format!("account,amount,remark\na,1,\"{}\"\n", ",".repeat(20_000)));
    site.bursar("adjust --file wide.csv --reason r").exits(0);
    site.write("client.toml", "server = 'https://127.0.0.1:1'\nca_file = 'huge.json'");
    site.set_variable("BURSAR_CLIENT_CONFIG", "client.toml");
    site.bursar("balance").exits(2).says("at most 32 MiB");
}
