//! Tables, CSV and JSON on standard output.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::OnceLock;

use serde::Serialize;

use super::GlobalOptions;
use crate::tables::Layout;
pub use crate::tables::{Cell, Table, csv_line, signed, word};

static LAYOUT: OnceLock<Layout> = OnceLock::new();

/// A reader such as `head` closes the pipe when it needs no more. That is no error, and the command goes on to its
/// answer.
pub fn unless_closed(written: anyhow::Result<()>) -> anyhow::Result<()> {
    let is_closed = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    written.or_else(|error| if error.downcast_ref().is_some_and(is_closed) { Ok(()) } else { Err(error) })
}

fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    unless_closed(write(&mut out).and_then(|()| out.flush()).map_err(Into::into))
}

pub fn text(text: impl std::fmt::Display) -> anyhow::Result<()> {
    print(|out| writeln!(out, "{text}"))
}

pub fn json(value: &impl Serialize) -> anyhow::Result<()> {
    print(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

/// A command that lists what its query finds.
#[derive(clap::Args)]
pub struct ListArgs<Q: clap::Args> {
    #[command(flatten)]
    pub query: Q,
    /// Print CSV, for a spreadsheet
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
}

impl<Q: clap::Args> ListArgs<Q> {
    /// Prints `rows` as JSON, or else their `table` as CSV or with `print_text`.
    pub fn print(
        &self,
        options: &GlobalOptions,
        rows: &impl Serialize,
        table: Table,
        print_text: impl FnOnce(Table) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        match (options.json, self.csv) {
            (true, _) => json(rows),
            (_, true) => table.print_csv(),
            _ => print_text(table),
        }
    }
}

/// Chooses how every table of this process is laid out.
pub fn choose_layout(is_wide: bool) {
    LAYOUT.get_or_init(|| match console::Term::stdout().size_checked() {
        _ if is_wide => Layout::Wide,
        _ if !io::stdout().is_terminal() => Layout::Pipe,
        size => size.map_or(Layout::Wide, |(_, width)| Layout::Terminal { width }),
    });
}

fn layout() -> Layout {
    LAYOUT.get().copied().unwrap_or(Layout::Pipe)
}

/// Prints sentences, which a terminal gets in lines that fit it.
pub fn sentences(sentences: &str) -> anyhow::Result<()> {
    match layout() {
        Layout::Terminal { width } => text(textwrap::fill(sentences, usize::from(width))),
        _ => text(sentences),
    }
}

impl Table {
    pub fn print_with(self, last_lines: String) -> anyhow::Result<()> {
        self.print()?;
        sentences(&last_lines)
    }

    pub fn print(self) -> anyhow::Result<()> {
        text(self.into_text(layout()))
    }

    pub fn print_csv(self) -> anyhow::Result<()> {
        let csv = self.into_csv()?;
        print(|out| out.write_all(&csv))
    }
}
