//! The functions that an expression may call.

use regex::{Regex, RegexBuilder};

use super::tree::{Number, Text, TextTest, same};
use super::value::{Form, Value, common_kind};
use super::{Context, Error, Kind, fail};
use crate::input::suggestion;
use crate::job::{Name, folded};

pub const FUNCTIONS: &[&str] =
    &["min", "max", "ceil", "floor", "round", "if", "given", "matches", "capture", "length", "gres", "license", "list"];

const MOST_ARGUMENTS: usize = 8;

pub fn call(name: &str, offset: usize, arguments: Vec<Value>, context: &mut Context<'_>) -> Result<Form, Error> {
    let of_text = |kind: Kind, test: TextTest| Form::Number(kind, Number::OfText(Box::new(test)));
    Ok(match name {
        "min" | "max" => min_or_max(name, offset, arguments)?,
        "ceil" | "floor" | "round" => {
            let [value] = exactly(name, offset, arguments)?;
            let apply: fn(f64) -> f64 = match name {
                "ceil" => |x| if same(x, x.round()) { x.round() } else { x.ceil() },
                "floor" => |x| if same(x, x.round()) { x.round() } else { x.floor() },
                _ => f64::round,
            };
            Form::Number(Kind::Number, Number::Unary(apply, Box::new(value.number(Kind::Number)?)))
        }
        "if" => {
            let [condition, then, otherwise] = exactly(name, offset, arguments)?;
            let condition = condition.number(Kind::Truth)?;
            match common_kind([&then, &otherwise])? {
                Kind::Text => Form::Text(Text::If(Box::new((condition, then.text()?, otherwise.text()?)))),
                kind => {
                    Form::Number(kind, Number::If(Box::new([condition, then.number(kind)?, otherwise.number(kind)?])))
                }
            }
        }
        "matches" => {
            let [text, written] = exactly(name, offset, arguments)?;
            of_text(Kind::Truth, TextTest::Matches(text.text()?, pattern(written)?))
        }
        "capture" => {
            let [text, written] = exactly(name, offset, arguments)?;
            let (at, pattern) = (written.offset, pattern(written)?);
            if pattern.captures_len() < 2 {
                return fail(at, "`capture` needs a group in parentheses");
            }
            Form::Text(Text::Capture(Box::new((text.text()?, pattern))))
        }
        "length" | "gres" | "license" | "list" => {
            let [only] = exactly(name, offset, arguments)?;
            match name {
                "length" => of_text(Kind::Number, TextTest::Length(only.text()?)),
                "gres" => of_text(Kind::Number, TextTest::Gres(folded(&constant(only)?))),
                "license" => {
                    context.note_request_name("license");
                    of_text(Kind::Number, TextTest::License(constant(only)?))
                }
                _ => list_file(only, context)?,
            }
        }
        _ => return fail(offset, format!("unknown function `{name}`{}", suggestion(name, FUNCTIONS.iter().copied()))),
    })
}

fn exactly<const COUNT: usize>(name: &str, offset: usize, arguments: Vec<Value>) -> Result<[Value; COUNT], Error> {
    let wanted = crate::job::counted(COUNT as u64, "argument");
    arguments
        .try_into()
        .or_else(|given: Vec<Value>| fail(offset, format!("`{name}` takes {wanted}, not {}", given.len())))
}

fn min_or_max(name: &str, offset: usize, arguments: Vec<Value>) -> Result<Form, Error> {
    let kind = common_kind(&arguments)?;
    let is_valid = (2..=MOST_ARGUMENTS).contains(&arguments.len()) && !matches!(kind, Kind::Text | Kind::Truth);
    let pick = if name == "min" { f64::min } else { f64::max };
    let mut numbers = arguments.into_iter().map(|argument| argument.number(kind));
    let Some(first) = numbers.next().filter(|_| is_valid) else {
        return fail(offset, format!("`{name}` takes 2 to {MOST_ARGUMENTS} quantities"));
    };
    let tree = numbers.try_fold(first?, |left, right| Ok(Number::Binary(pick, Box::new([left, right?]))))?;
    Ok(Form::Number(kind, tree))
}

fn constant(value: Value) -> Result<Name, Error> {
    match value.form {
        Form::Text(Text::Constant(text)) => Ok(text),
        _ => fail(value.offset, "expected a text in quotes"),
    }
}

fn pattern(value: Value) -> Result<Regex, Error> {
    let offset = value.offset;
    let written = constant(value)?;
    if written.contains('\u{8}') {
        return fail(offset, "within double quotes TOML reads `\\b` as a backspace; use its single quotes");
    }
    RegexBuilder::new(&written).size_limit(4 << 20).build().or_else(|error| {
        fail(
            offset,
            format!(
                "this is not a regular expression: {}",
                error.to_string().lines().last().unwrap_or("").trim_start_matches("error: ")
            ),
        )
    })
}

/// Reads a list from a file. Line breaks, commas or spaces separate its items, and `#` begins a comment.
fn list_file(path: Value, context: &mut Context<'_>) -> Result<Form, Error> {
    let offset = path.offset;
    let path = constant(path)?;
    let text = (context.list)(&path).or_else(|error| fail(offset, format!("cannot read {path}: {error}")))?;
    let lines = text.split(['\n', '\r']).filter_map(|line| line.split('#').next());
    let items = lines
        .flat_map(|line| line.split(|letter: char| letter.is_whitespace() || ",;\"".contains(letter)))
        .filter(|item| !item.is_empty());
    Ok(Form::List(items.map(|item| Value::new(offset, Form::Text(Text::Constant(item.into())))).collect()))
}
