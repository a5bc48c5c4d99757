//! A user whom the server has authenticated.

use crate::job::Name;
use crate::policy::Policy;

#[derive(Clone)]
pub struct WebUser {
    pub name: Name,
    /// MUNGE has named root or the server's own user. Either could read the ledger without the server.
    pub is_superuser: bool,
}

impl WebUser {
    pub fn is_admin(&self, policy: &Policy) -> bool {
        self.is_superuser || policy.services.server.admins.iter().any(|admin| *admin == self.name)
    }
}
