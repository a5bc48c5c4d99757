//! A user, or another system, whom the server has authenticated.

use crate::job::Name;
use crate::office::{Actor, Role};
use crate::policy::Policy;
use crate::policy::decisions::TokenRole;

#[derive(Clone)]
pub struct WebUser {
    /// For a token, this is `token:` and its name.
    pub name: Name,
    pub kind: UserKind,
    /// It is false for a credential that was made for reading, and for the session that such a credential begins.
    pub may_write: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum UserKind {
    Ordinary,
    /// A credential has named root or the server's own user. Either could read the ledger without the server. But root of a
    /// login node could not write to it, and so may not here.
    Superuser,
    Token(TokenRole),
}

impl WebUser {
    /// An admin sees everything.
    pub fn is_admin(&self, policy: &Policy) -> bool {
        let server = &policy.services.server;
        self.kind != UserKind::Ordinary || server.admins.iter().chain(&server.office).any(|name| *name == self.name)
    }

    pub fn actor(&self, policy: &Policy) -> Actor {
        let role = match self.kind {
            UserKind::Token(TokenRole::Office) => Role::Office,
            UserKind::Token(TokenRole::Read) => Role::Reader,
            _ if policy.services.server.office.iter().any(|name| *name == self.name) => Role::Office,
            _ => Role::User,
        };
        Actor { name: self.name.clone(), role }
    }
}
