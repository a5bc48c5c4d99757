//! A text with expressions in braces.

use jiff::civil::date;

use super::parser::Parser;
use super::tree::{Number, Origin, Text, UNLIMITED};
use super::value::Form;
use super::{Context, Error, Facts, Kind, MEGABYTE};
use crate::job::{Shown, spelling};

#[derive(Clone, Debug)]
pub struct Template(Vec<Part>);

#[derive(Clone, Debug)]
enum Part {
    Literal(String),
    Text(Text),
    Number(Kind, Number),
}

impl Template {
    pub fn compile(source: &str, context: &mut Context<'_>) -> Result<Self, Error> {
        let literal = |text: &str| Part::Literal(text.replace("}}", "}"));
        let (mut parts, mut done) = (Vec::new(), 0);
        while let Some(brace) = source[done..].find('{').map(|at| done + at) {
            if source[brace..].starts_with("{{") {
                parts.push(literal(&source[done..=brace]));
                done = brace + 2;
                continue;
            }
            parts.push(literal(&source[done..brace]));
            let (value, end) = Parser::read(source, brace + 1, true, context)?;
            parts.push(match value.form {
                Form::Number(kind, number) => Part::Number(kind, number),
                _ => Part::Text(value.text()?),
            });
            done = end;
        }
        parts.push(literal(&source[done..]));
        Ok(Self(parts))
    }

    /// Fills in the template for a field of the job.
    pub fn value(&self, facts: &Facts<'_>) -> String {
        self.render(facts, |out, text, _| out.push_str(text))
    }

    /// Fills in the template for the path of a job's output. A job's own text adds no pattern, and no folder unless it
    /// is a path. Neither can it lead out of a folder that comes before it.
    pub fn path(&self, facts: &Facts<'_>) -> String {
        self.render(facts, |out, text, origin| {
            let is_first = out.is_empty();
            let part = match origin {
                Origin::Policy => text.into(),
                Origin::Pattern if is_first => text.into(),
                _ if [".", ".."].contains(&text) => "_".into(),
                Origin::Pattern => without_way_up(&printable(text)),
                Origin::Folder if is_first => printable(text).replace('%', "%%"),
                Origin::Folder => without_way_up(&printable(text)).replace('%', "%%"),
                Origin::AdminComment | Origin::Other => printable(text).replace('/', "_").replace('%', "%%"),
            };
            out.push_str(&part);
        })
    }

    /// Fills in the template for a comment that programs read. A job's own text cannot end a line, a quoted string or
    /// one of sacct's columns.
    pub fn comment(&self, facts: &Facts<'_>) -> String {
        self.render(facts, |out, text, origin| match origin {
            Origin::Policy | Origin::AdminComment => out.push_str(text),
            _ => {
                let shown = Shown(text).to_string();
                out.push_str(&shown.replace(['"', '\\', '|'], "?"));
            }
        })
    }

    /// Fills in the template for a person to read. A job's own text cannot add lines to the message.
    pub fn message(&self, facts: &Facts<'_>) -> String {
        self.render(facts, |out, text, _| out.push_str(&Shown(text).to_string()))
    }

    fn render(&self, facts: &Facts<'_>, push: fn(&mut String, &str, Origin)) -> String {
        let mut out = String::new();
        for part in &self.0 {
            match part {
                Part::Literal(text) => out.push_str(text),
                Part::Text(text) => push(&mut out, text.value(facts), text.origin(facts)),
                Part::Number(kind, number) => out.push_str(&kind.show(number.value(facts))),
            }
        }
        out
    }
}

/// A backslash anywhere in a path would turn all of Slurm's patterns off.
fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() || letter == '\\', "_")
}

fn without_way_up(path: &str) -> String {
    path.split('/').map(|name| if name == ".." { "_" } else { name }).collect::<Vec<&str>>().join("/")
}

impl Kind {
    /// Formats a value of this kind as sbatch would take it.
    pub fn show(self, value: f64) -> String {
        let sign = if value < 0.0 { "-" } else { "" };
        match self {
            Self::Truth => (value != 0.0).to_string(),
            Self::Duration if value >= UNLIMITED => "unlimited".into(),
            Self::Duration => format!("{sign}{}", spelling::clock(value.abs().round() as u64)),
            Self::Size => format!("{sign}{}", spelling::memory((value.abs() / MEGABYTE).ceil() as u64)),
            Self::Date => {
                let time =
                    date(1970, 1, 1).at(0, 0, 0, 0).saturating_add(jiff::SignedDuration::from_secs(value as i64));
                time.to_string().trim_end_matches("T00:00:00").into()
            }
            Self::Number | Self::Text => ((value * 100.0).round() / 100.0 + 0.0).to_string(),
        }
    }
}
