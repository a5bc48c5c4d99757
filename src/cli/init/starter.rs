//! The text of a starter policy. Each remark in it must be true of the cluster, and say so if it is a guess.

use std::path::PathBuf;

use jiff::civil::Date;

use super::draft::Draft;
use super::tariffs;
use super::text::{key, quoted, remark};
use crate::calendar::Calendar;
use crate::cli::slurm::{Conf, LiveCluster, heaviest_factor, pacing_weight_beside};
use crate::input::listed;
use crate::job::{ROOT_ACCOUNT, Shown, counted};
use crate::policy::DEFAULT_LEDGER;

pub struct Starter<'a> {
    pub conf: &'a Conf,
    pub live: &'a LiveCluster,
    pub draft: &'a Draft,
    /// These are the names of the files that are written beside the policy.
    pub grants_file: Option<String>,
    pub opening_file: Option<String>,
    pub today: Date,
}

const FOLLOW_SLURM: &str = "\
[slurm]  # followed live, so a change with sacctmgr needs no edit here
accounts = true  # an account draws on the grants of its parents in Slurm
coordinators = true  # are managers of their accounts
operators = true  # are admins of the server
";

impl Starter<'_> {
    pub fn text(&self) -> String {
        let live = self.live;
        let weight = pacing_weight_beside(heaviest_factor(&live.conf, Some(live)));
        let pacing =
            format!("[pacing]\nweight = {weight}  # what a whole month's quota left adds to a job's priority\n");
        // Limits are in Slurm's billing, so the grants that are made from them need that price too.
        let follows_billing = live.has_weights() || !self.draft.grants.is_empty();
        let tariffs = if follows_billing { tariffs::by_billing(live, weight) } else { tariffs::by_nodes(live) };
        let mut parts = vec![self.settings(), self.grants(), self.ledger(), pacing];
        if live.conf.has_accounting() {
            parts.extend([FOLLOW_SLURM.into(), tariffs, tariffs::qos_factors(live), self.accounts()]);
        } else {
            parts.push(tariffs);
        }
        parts.join("\n")
    }

    fn settings(&self) -> String {
        let zone = Calendar::of_machine().zone;
        format!(
            r#"# The allocation policy of cluster {cluster}. See `man bursar.toml`, and run `bursar check` after each edit.
version = 1
timezone = {zone}
{unit}mode = "shadow"  # charge, and log what would be refused, but change no job; later "enforce"
on_overspend = "trim"  # cut the time limit of a job that starts at a higher cost than its account can pay
overrides = "operators"  # root and Slurm's operators may extend or release a job past its funds
# contact = "hpc-support@example.org"  # every refusal ends with this
"#,
            cluster = Shown(self.live.conf.get("ClusterName").unwrap_or("")),
            zone = zone.iana_name().map_or("\"UTC\"  # a guess: this machine's zone has no name".into(), quoted),
            unit = if self.live.has_weights() {
                "unit = \"billing-hours\"  # 60 minutes of Slurm's TRES billing\n"
            } else {
                ""
            },
        )
    }

    fn grants(&self) -> String {
        let Draft { dates, left_out, .. } = self.draft;
        let mut text = remark(
            "Budgets go in such files beside this one. A spreadsheet has the columns account, start, end and budget.",
        );
        if let Some(file) = &self.grants_file {
            text += &remark(&format!("{file} has a draft of grants, from GrpTRESMins. {}", dates.remark));
            if !file.starts_with("grants") {
                text += &remark("You have files of grants already, so the draft is not included.");
            }
        }
        if !left_out.is_empty() {
            text += &remark(&format!("No grant or cap stands for Slurm's limits on {}.", listed(left_out)));
        }
        text + "include = [\"grants*.csv\", \"grants*.toml\"]\n"
    }

    fn ledger(&self) -> String {
        let path = match self.conf.has_backup_controller() {
            true => self.conf.state_folder().join("bursar/ledger.db"),
            false => PathBuf::from(DEFAULT_LEDGER),
        };
        let mut text = format!("[ledger]\npath = {}\n", quoted(&path.to_string_lossy()));
        let Some(file) = &self.opening_file else { return text };
        text += &remark(&format!(
            "{file} has the use that Slurm has counted so far, dated on the first day of the grants. To begin from it, \
             set `since`, and once the plugin runs, enter it: bursar adjust --file {file}"
        ));
        if self.draft.grants.values().any(|grant| grant.has_decayed) {
            text += &remark("Slurm lets that use decay by PriorityDecayHalfLife, so it is less than what really ran.");
        }
        text + &format!("# since = {}\n", self.today)
    }

    fn accounts(&self) -> String {
        let (accounting, draft) = (&self.live.accounting, self.draft);
        let mut text =
            format!("[account.{ROOT_ACCOUNT}]\nmode = \"pace\"  # it needs no grant, so root can run a test job\n");
        let in_root = accounting.members().filter(|(key, _)| key.account == ROOT_ACCOUNT && key.user != "root");
        let users: std::collections::BTreeSet<&str> = in_root.map(|(key, _)| key.user.as_str()).collect();
        if !users.is_empty() {
            text += &remark(&format!("Its other members can then run without a limit too: {}.", listed(users)));
        }
        for (account, caps) in &draft.caps {
            let caps: Vec<String> = caps.iter().map(|(user, hours)| format!("{} = {hours}", key(user))).collect();
            text += &format!(
                "\n[account.{}]\ncaps = {{ {} }}  # from the users' GrpTRESMins\n",
                key(account),
                caps.join(", ")
            );
        }
        text += "\n";
        text += &remark(
            "Once the mode is \"enforce\", an account needs a grant of its own or of a parent, or `mode = \"pace\"`.",
        );
        let mut unfunded = accounting.accounts_with_users();
        unfunded.retain(|account| !draft.is_funded(account, self.live));
        if !draft.grants.is_empty() && !unfunded.is_empty() {
            let count = counted(unfunded.len() as u64, "account");
            text += &remark(&format!("The draft has no grant for {count} with users: {}.", listed(unfunded)));
        }
        text
    }
}
