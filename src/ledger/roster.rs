//! The controller's copy of Slurm's associations and QOS.

use rusqlite::params;

use super::{Ledger, Result, Writer};
use crate::job::Roster;

impl Ledger {
    pub fn roster(&self) -> Result<Roster> {
        self.roster_where("true", [])
    }

    /// This roster has only the associations of `user`.
    pub fn roster_of(&self, user: &str) -> Result<Roster> {
        self.roster_where("user = ?", [user])
    }

    fn roster_where(&self, condition: &str, parameters: impl rusqlite::Params) -> Result<Roster> {
        let sql = format!("SELECT details FROM associations WHERE {condition} ORDER BY place");
        self.read(|| {
            let associations =
                self.rows(&sql, parameters, |row| Ok(serde_json::from_str(&row.get::<_, String>(0)?)?))?;
            Ok(Roster { associations, ..self.document("roster")?.unwrap_or_default() })
        })
    }

    /// There are none without slurmdbd, or until a controller has written them.
    pub fn has_associations(&self) -> Result<bool> {
        Ok(self.connection.prepare_cached("SELECT place FROM associations")?.exists([])?)
    }
}

impl Writer<'_> {
    pub fn set_roster(&self, roster: &Roster) -> Result<()> {
        self.execute("DELETE FROM associations", [])?;
        for association in &roster.associations {
            let row = params![&*association.user, serde_json::to_string(association)?];
            self.execute("INSERT INTO associations (user, details) VALUES (?, ?)", row)?;
        }
        self.set_meta("roster", serde_json::to_string(&Roster { qos: roster.qos.clone(), ..Roster::default() })?)
    }
}
