//! Options that do not go together.

use crate::support::workspace::Workspace;
use crate::support::{TARIFFS, grant, policy};

#[test]
fn no_option_is_ignored_in_silence_but_csv_after_json() {
    let site = Workspace::new(&policy("", &format!("{TARIFFS}{}", grant("a", "cpu", 100.0))));
    site.import("JobID|Account|Partition|Start|End|AllocTRES\n1|a|dcgp|1767265200|1767268800|cpu=3\n").exits(0);
    for command in ["balance", "statement", "export runs"] {
        assert_eq!(site.bursar(&format!("--json {command} --csv")).rows().len(), 1, "{command}");
    }
    site.bursar("saldo -a a --live").exits(2).says("cannot be used with");
    site.bursar("replay sacct.txt --server http://127.0.0.1:1").exits(0).says("--server is ignored");
}
