//! Compiles the `[server]`, `[notify]` and `[sharing]` tables.

use std::path::PathBuf;

use super::compiler::Compiler;
use super::file::File;
use crate::policy::services::{NotifyTable, ServerTable, Services, SharingTable};

/// Makes relative paths start from the folder of the file that they are written in.
fn anchor<'a>(file: &File, paths: impl IntoIterator<Item = &'a mut PathBuf>) {
    for path in paths {
        *path = file.folder().join(&path);
    }
}

pub fn compile(files: &[File], compiler: &mut Compiler<'_>) -> Services {
    let server = compiler.setting(files, |document| &document.server).map(|(file, table)| {
        let mut server = ServerTable::clone(table);
        let secret = server.proxy.iter_mut().map(|proxy| &mut proxy.secret_file);
        anchor(
            file,
            secret
                .chain(&mut server.metrics_token_file)
                .chain(&mut server.munge_socket)
                .chain(&mut server.jwt_key_file),
        );
        server
    });
    let notify = compiler.setting(files, |document| &document.notify).map(|(file, table)| {
        let mut notify = NotifyTable::clone(table);
        anchor(file, &mut notify.sendmail);
        notify
    });
    let sharing = compiler.setting(files, |document| &document.sharing).map(|(file, table)| {
        if table.host.is_some() == table.socket.is_some() {
            compiler.error(file, table.span(), "[sharing] needs MariaDB's `host` or its `socket`, and not both");
        }
        if table.ca_file.is_some() && !table.tls {
            compiler.error(file, table.span(), "`ca_file` needs `tls = true`");
        }
        let mut sharing = SharingTable::clone(table);
        anchor(file, sharing.socket.iter_mut().chain(&mut sharing.password_file).chain(&mut sharing.ca_file));
        sharing
    });
    Services { server: server.unwrap_or_default(), notify: notify.unwrap_or_default(), sharing }
}
