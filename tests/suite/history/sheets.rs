//! Grants and adjustments from spreadsheets.

use super::{column, plain_workspace, used, workspace};
use crate::support::Said;

fn adjust(sheet: impl AsRef<[u8]>) -> (Said, crate::support::workspace::Workspace) {
    let workspace = plain_workspace();
    workspace.write("opening.csv", sheet);
    (workspace.bursar("adjust --file opening.csv --reason opening --date 2026-01-31"), workspace)
}

fn grants(sheet: &str) -> Said {
    let workspace = workspace("include = ['grants.csv']", "");
    workspace.write("grants.csv", sheet);
    workspace.import(super::HEADER);
    workspace.bursar("balance --json")
}

#[test]
fn opening_balances_read_alike_however_the_sheet_was_saved() {
    let sheets = [
        "account,amount,date\na,1200.5,2026-02-13\nb,-30,\n",
        "\u{feff}Opening balances;;\r\n\r\nDate;Project;Amount (core-hours)\r\n13.02.2026;A;1.200,5\r\n;;\r\n;b;(30)\r\n",
        "Account\tNotes\tAMOUNT\tDay\na\t\"two\nlines\"\t1 200,5\t2/13/26\n b \t\t\u{2212}30\n",
        "account,amount,date\r\"a\",\"1,200.50\",13 Feb 2026\rb,-30.0,\r",
    ];
    for sheet in sheets {
        let (said, workspace) = adjust(sheet);
        said.exits(0).says("Entered 2 adjustments.").says("2026-02-13");
        assert_eq!(column(&workspace, "report --by month", "used"), [-30.0, 1200.5], "{sheet}");
    }
}

#[test]
fn one_bad_row_keeps_the_whole_sheet_out() {
    let cases = [
        ("b;12k;", "`12k` is not a number"),
        ("b;1.200;", "separator of thousands"),
        ("b;1;01/02/2026", "the day or the month first"),
        ("b;;", "amount is empty"),
        (";1;", "account is empty"),
        ("Total;5;", "no account `Total`"),
        ("b;1;;2", "past the last column"),
    ];
    for (row, cause) in cases {
        let (said, workspace) = adjust(format!("account;amount;date\na;5;\n{row}\n"));
        said.exits(1).says("opening.csv:3: ").says(cause).says("nothing was entered");
        assert!(!workspace.path("ledger").exists());
    }
    adjust("account,amuont\na,5\n").0.exits(1).says("did you mean `amount`?");
    for unit in ["(k core-hours)", "[M]", "(x1000)", "(in thousands)", "(kCPUh)"] {
        adjust(format!("account,amount {unit}\na,5\n")).0.exits(1).says("has scaled figures");
    }
}

#[test]
fn a_sheet_is_not_entered_twice() {
    let (_, workspace) = adjust("account,amount\na,5\nb,7\n");
    workspace.bursar("adjust --file opening.csv --reason opening --date 2026-01-31").exits(1).says("entered before");
    assert_eq!(used(&workspace, ""), 12.0);
}

#[test]
fn grants_read_alike_however_the_sheet_was_saved() {
    let sheets = [
        "account,start,end,budget\na,2026-02-01,2026-12-31,120000\n",
        "account,start (m-d-y),end (m-d-y),budget (such as 10000)\na,02-01-2026,12-31-2026,120000\n",
        "Grants 2026\nProject;PI;Start date;End date;Budget [h];Overdraft\nA;Rossi;01/02/2026;31/12/2026;120 000;\n",
        "account,start,end,budget,overdraft\r\n# reviewed\r\na,2/1/2026,12/31/2026,\"120,000\",0\r\n,,,,\r\n",
    ];
    for sheet in sheets {
        let row = &grants(sheet).rows()[0];
        assert_eq!(
            format!("{} {} {}", row["start"], row["end"], row["budget"]),
            "\"2026-02-01\" \"2026-12-31\" 120000.0"
        );
    }
}

#[test]
fn a_number_that_spills_into_the_next_cell_is_not_taken_for_two() {
    for (more, cells) in
        [("overdraft", "120,000"), ("overdraft", "120,500,"), ("notes", "1,000"), ("notes", "1,200,000,")]
    {
        grants(&format!("account,start,end,budget,{more}\na,2026-01-01,2026-12-31,{cells}\n"))
            .exits(1)
            .says("grants.csv:2: ");
    }
    assert_eq!(
        grants("account,start,end,budget,overdraft\na,2026-01-01,2026-12-31,500,100\n").rows()[0]["available"],
        600.0
    );
    adjust("account,amount,reason\na,1,200,\n").0.exits(1).says("one number with a comma");
}

#[test]
fn a_row_of_sums_or_an_impossible_name_is_not_taken_for_an_unlisted_account() {
    let workspace = super::workspace("", "[account.'*']\n[account.sum]\n");
    let adjust = |account: &str| {
        workspace.write("sheet.csv", format!("account,amount\na,30\nb,12\n{account},42\n"));
        workspace.bursar("adjust --file sheet.csv --reason opening --dry-run")
    };
    adjust("Total").exits(1).says("sheet.csv:4: `Total` looks like a sum");
    adjust("Grand total").exits(1).says("sheet.csv:4: `Grand total` cannot be the name");
    adjust("a\u{200b}").exits(1).says("invisible character");
    // An account that the policy lists may have any name.
    adjust("sum").exits(0).says("Would enter 3 adjustments.");
}
