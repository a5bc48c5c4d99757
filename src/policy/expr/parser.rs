//! Reads an expression and checks its types, in one pass.

use super::lexer::{self, Token};
use super::tree::{Number, Origin, Text, TextTest, items, same};
use super::value::{Form, Value, common_kind};
use super::variables::Reader;
use super::{Context, Error, Kind, Scope, VARIABLES, Variable, fail, functions};
use crate::input::suggestion;
use crate::job::{Name, STATES, folded, mail_type, spelling};

const LONGEST: usize = 65_536;
/// This limit and the next restrict the depth of the tree, and so the stack that a hook needs.
const MOST_OPERATORS: usize = 256;
const DEEPEST: usize = 32;

/// The operators, from the lowest precedence to the highest.
const LEVELS: &[&[&str]] =
    &[&["||"], &["&&"], &["==", "!=", "<", "<=", ">", ">=", "in"], &["+", "-"], &["*", "/", "%"]];

pub struct Parser<'a, 'c> {
    source: &'a str,
    token: Token<'a>,
    start: usize,
    end: usize,
    depth: usize,
    operators: usize,
    pub context: &'a mut Context<'c>,
}

impl<'a, 'c> Parser<'a, 'c> {
    /// Reads the expression that starts at byte `from`, up to the end or to a closing brace. It also returns the offset
    /// after the expression.
    pub fn read(
        source: &'a str,
        from: usize,
        braced: bool,
        context: &'a mut Context<'c>,
    ) -> Result<(Value, usize), Error> {
        if source.len() > LONGEST {
            return fail(0, format!("an expression has at most {LONGEST} bytes; a long list belongs in a list file"));
        }
        let mut parser = Self { source, token: Token::End, start: from, end: from, depth: 0, operators: 0, context };
        parser.advance()?;
        let value = parser.level(0)?;
        match (parser.token, braced) {
            (Token::End, false) | (Token::Symbol("}"), true) => Ok((value, parser.end)),
            (Token::End, true) => fail(from - 1, "this brace is not closed; a brace as text is written twice"),
            _ => parser.unexpected("an operator"),
        }
    }

    fn advance(&mut self) -> Result<(), Error> {
        let (token, span) = lexer::next(self.source, self.end)?;
        self.token = token;
        self.start = span.start;
        self.end = span.end;
        Ok(())
    }

    fn unexpected<T>(&self, wanted: &str) -> Result<T, Error> {
        match self.token {
            Token::Quantity(Kind::Duration, _) => {
                fail(self.start, format!("expected {wanted}; a sum is written 4h + 30m"))
            }
            Token::Word("and") => fail(self.start, "`and` is written `&&`"),
            Token::Word("or") => fail(self.start, "`or` is written `||`"),
            Token::Word("not") => fail(self.start, "`not` is written `!`, as in `!(x in [1, 2])`"),
            Token::End => fail(self.start, format!("expected {wanted}, but the expression ends")),
            _ => fail(self.start, format!("expected {wanted}, not `{}`", &self.source[self.start..self.end])),
        }
    }

    fn take(&mut self, symbol: &str) -> Result<bool, Error> {
        let found = matches!(self.token, Token::Symbol(next) | Token::Word(next) if next == symbol);
        if found { self.advance().map(|()| true) } else { Ok(false) }
    }

    fn expect(&mut self, symbol: &str) -> Result<(), Error> {
        if self.take(symbol)? { Ok(()) } else { self.unexpected(&format!("`{symbol}`")) }
    }

    fn count_operator(&mut self) -> Result<(), Error> {
        self.operators += 1;
        if self.operators > MOST_OPERATORS {
            fail(self.start, format!("an expression has at most {MOST_OPERATORS} operators"))
        } else {
            Ok(())
        }
    }

    fn level(&mut self, level: usize) -> Result<Value, Error> {
        let Some(operators) = LEVELS.get(level) else { return self.operand() };
        let mut left = self.level(level + 1)?;
        while let Token::Symbol(operator) | Token::Word(operator) = self.token
            && operators.contains(&operator)
        {
            self.count_operator()?;
            self.advance()?;
            let right = self.level(level + 1)?;
            left = Value::new(left.offset, self.combine(operator, left, right)?);
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Value, Error> {
        if self.depth == DEEPEST {
            return fail(self.start, format!("an expression nests at most {DEEPEST} deep"));
        }
        let (token, offset) = (self.token, self.start);
        if matches!(token, Token::End | Token::Word("not"))
            || matches!(token, Token::Symbol(symbol) if !["!", "-", "(", "["].contains(&symbol))
        {
            return self.unexpected("a value");
        }
        self.advance()?;
        self.depth += 1;
        let mut variable = None;
        let form = match token {
            Token::Quantity(kind, value) => Form::Number(kind, Number::Constant(value)),
            Token::Text(text) => Form::Text(Text::Constant(text.into())),
            Token::Word(word @ ("true" | "false")) => {
                Form::Number(Kind::Truth, Number::Constant((word == "true").into()))
            }
            Token::Word("given") if self.take("(")? => self.given()?,
            Token::Word(name) if self.take("(")? => {
                self.count_operator()?;
                let arguments = self.values(")")?;
                functions::call(name, offset, arguments, self.context)?
            }
            Token::Word(name) => {
                let found = self.variable(name, offset)?;
                self.context.needs.include(found.needs);
                if !found.is_known_of_stored_run() {
                    self.context.note_request_name(found.name);
                }
                variable = Some(found.name);
                match found.read {
                    Reader::Number(read) => Form::Number(found.kind, Number::Variable(read)),
                    Reader::Text(read) => Form::Text(Text::Variable(read, Origin::of_variable(name))),
                }
            }
            Token::Symbol("!") => Form::Number(Kind::Truth, not(self.operand()?.number(Kind::Truth)?)),
            Token::Symbol("-") => negated(offset, self.operand()?)?,
            Token::Symbol("[") => Form::List(self.values("]")?),
            _ => {
                let inner = self.level(0)?;
                self.expect(")")?;
                variable = inner.variable;
                inner.form
            }
        };
        self.depth -= 1;
        Ok(Value { offset, form, variable })
    }

    fn values(&mut self, close: &str) -> Result<Vec<Value>, Error> {
        let mut values = Vec::new();
        while !self.take(close)? {
            values.push(self.level(0)?);
            if !self.take(",")? {
                return self.expect(close).map(|()| values);
            }
        }
        Ok(values)
    }

    fn variable(&self, name: &str, offset: usize) -> Result<&'static Variable, Error> {
        match VARIABLES.iter().find(|variable| variable.name == name) {
            Some(_) if name != "date" && self.context.scope == Scope::Money => {
                fail(offset, format!("the price of a pool depends only on `date`, and not on `{name}`"))
            }
            Some(found) if found.needs.outcome && self.context.scope != Scope::Discount => {
                fail(offset, format!("`{name}` is known only when a run ends, so only a discount can use it"))
            }
            Some(found) if found.is_for_rules_only() && self.context.scope != Scope::Rule => {
                fail(offset, format!("a price cannot depend on `{name}`, so only a rule can use it"))
            }
            Some(found) => Ok(found),
            None => match suggestion(name, VARIABLES.iter().map(|variable| variable.name)) {
                hint if hint.is_empty() => fail(offset, format!("unknown name `{name}`; a text goes in quotes")),
                hint => fail(offset, format!("unknown name `{name}`{hint}")),
            },
        }
    }

    fn given(&mut self) -> Result<Form, Error> {
        let Token::Word(name) = self.token else { return self.unexpected("the name of a field") };
        let field = self.variable(name, self.start)?;
        self.context.needs.extras = self.context.needs.extras | field.needs.extras;
        let Some(test) = field.given else {
            return fail(self.start, format!("`{name}` is not something that a user gives"));
        };
        self.advance()?;
        self.expect(")")?;
        self.context.note_request_name("given");
        Ok(Form::Number(Kind::Truth, Number::Given(test)))
    }

    /// Prepares a text that is compared with `variable`. A constant gets the letter case that the variable has, and is
    /// checked.
    fn compared_with(&mut self, variable: Option<&str>, value: Value) -> Result<Text, Error> {
        let offset = value.offset;
        let text = value.text()?;
        let Text::Constant(written) = &text else { return Ok(text) };
        match variable {
            Some("account" | "qos" | "gpu_type") => return Ok(Text::Constant(folded(written))),
            Some("partition") => self.context.warn_if_no_tariff(written, offset),
            Some(list @ ("groups" | "mail_type")) if !written.is_empty() => {
                return fail(offset, format!("`{list}` is a list; test it as in `\"{written}\" in {list}`"));
            }
            Some("state") => {
                let Some(state) = STATES.iter().find(|state| state.eq_ignore_ascii_case(written)) else {
                    return fail(
                        offset,
                        format!("no run ends as `{written}`{}", suggestion(written, STATES.iter().copied())),
                    );
                };
                return Ok(Text::Constant(Name::new(state)));
            }
            _ => {}
        }
        Ok(text)
    }

    fn membership(&mut self, sought: Value, within: Value) -> Result<Number, Error> {
        let (kind, variable) = (sought.kind()?, sought.variable);
        let test = match within.form {
            Form::List(items) if kind == Kind::Text => {
                let items = items
                    .into_iter()
                    .map(|item| self.compared_with(variable, item))
                    .collect::<Result<Vec<Text>, Error>>()?;
                let constants =
                    items.iter().map(|item| if let Text::Constant(text) = item { Some(text.clone()) } else { None });
                match constants.collect() {
                    Some(set) => TextTest::Listed(sought.text()?, set),
                    None => TextTest::Among(sought.text()?, items),
                }
            }
            Form::List(items) => {
                let items = items.into_iter().map(|item| item.number(kind)).collect::<Result<Vec<Number>, Error>>()?;
                return Ok(Number::Among(Box::new((sought.number(kind)?, items))));
            }
            Form::Text(list) if within.variable == Some("groups") => TextTest::NameIn(group(sought)?, list),
            Form::Text(list) if within.variable == Some("mail_type") => TextTest::NameIn(mail_event(sought)?, list),
            Form::Text(list) => self.item_of(sought, within.variable, list)?,
            Form::Number(..) => return fail(within.offset, "`in` takes a list, such as [1, 2]"),
        };
        Ok(Number::OfText(Box::new(test)))
    }

    /// Makes the test for an item of a field that is a list, or of another text if there is no `variable`.
    fn item_of(&mut self, sought: Value, variable: Option<&str>, list: Text) -> Result<TextTest, Error> {
        let offset = sought.offset;
        let sought = match variable {
            Some("account" | "qos" | "gpu_type") => self.compared_with(variable, sought)?,
            _ => sought.text()?,
        };
        if let Text::Constant(written) = &sought {
            let bare = match variable {
                Some("gres") => spelling::gres(written).next().map(|(name, _)| name),
                _ => items(written).next(),
            };
            if bare != Some(written) {
                let cause = format!("`{written}` is never found: `in` looks for one name, without a count or a range");
                self.context.warnings.push(Error { offset, cause });
            }
        }
        Ok(match variable {
            Some("gres") => TextTest::GresIn(sought, list),
            Some("nodelist" | "exclude") => TextTest::HostIn(sought, list),
            _ => TextTest::ItemOf(sought, list),
        })
    }

    fn combine(&mut self, operator: &str, left: Value, right: Value) -> Result<Form, Error> {
        let condition = match operator {
            "+" | "-" | "*" | "/" | "%" => return arithmetic(operator, left, right),
            "&&" => Number::And(Box::new([left.number(Kind::Truth)?, right.number(Kind::Truth)?])),
            "||" => Number::Or(Box::new([left.number(Kind::Truth)?, right.number(Kind::Truth)?])),
            "in" => self.membership(left, right)?,
            "==" | "!=" if left.kind()? == Kind::Text => {
                let (left_variable, right_variable) = (left.variable, right.variable);
                let equal = TextTest::Equal(
                    self.compared_with(right_variable, left)?,
                    self.compared_with(left_variable, right)?,
                );
                let equal = Number::OfText(Box::new(equal));
                if operator == "==" { equal } else { not(equal) }
            }
            _ => {
                let kind = common_kind([&left, &right])?;
                let compare: fn(f64, f64) -> f64 = match operator {
                    _ if kind == Kind::Text && left.kind()? == Kind::Number => return right.mismatch(Kind::Number),
                    "==" => |a, b| same(a, b).into(),
                    "!=" => |a, b| (!same(a, b)).into(),
                    _ if matches!(kind, Kind::Text | Kind::Truth) => {
                        return fail(left.offset, format!("{kind} has no order, so `{operator}` cannot compare it"));
                    }
                    "<" => |a, b| (a < b && !same(a, b)).into(),
                    ">" => |a, b| (a > b && !same(a, b)).into(),
                    "<=" => |a, b| (a < b || same(a, b)).into(),
                    _ => |a, b| (a > b || same(a, b)).into(),
                };
                Number::Binary(compare, Box::new([left.number(kind)?, right.number(kind)?]))
            }
        };
        Ok(Form::Number(Kind::Truth, condition))
    }
}

fn group(name: Value) -> Result<Text, Error> {
    let offset = name.offset;
    match name.text()? {
        Text::Constant(name) if name.contains(',') => fail(offset, "name one group, and join several tests with `||`"),
        name => Ok(name),
    }
}

fn mail_event(name: Value) -> Result<Text, Error> {
    let (offset, name) = (name.offset, name.text()?);
    let Text::Constant(written) = &name else { return Ok(name) };
    match mail_type::EVENTS.iter().find(|event| event.eq_ignore_ascii_case(written)) {
        Some(event) => Ok(Text::Constant(Name::new(event))),
        None if written.eq_ignore_ascii_case("all") => {
            fail(offset, format!("`mail_type` has each event by its name, and ALL stands for {}", mail_type::ALL))
        }
        None => fail(offset, format!("`{written}` is not one of the events {}", mail_type::EVENTS.join(", "))),
    }
}

fn not(condition: Number) -> Number {
    Number::Unary(|truth| (truth == 0.0).into(), Box::new(condition))
}

/// A negative constant stays a constant, so that its range can be checked when the policy loads.
fn negated(offset: usize, value: Value) -> Result<Form, Error> {
    match value.form {
        Form::Number(kind @ (Kind::Number | Kind::Size | Kind::Duration), Number::Constant(number))
            if number != 0.0 =>
        {
            Ok(Form::Number(kind, Number::Constant(-number)))
        }
        _ => arithmetic("*", Value::new(offset, Form::Number(Kind::Number, Number::Constant(-1.0))), value),
    }
}

fn arithmetic(operator: &str, left: Value, right: Value) -> Result<Form, Error> {
    use Kind::{Date, Duration, Number as Plain, Size};
    let kinds = (left.kind()?, right.kind()?);
    let kind = match (kinds.0, operator, kinds.1) {
        (Plain, _, Plain) | (Size, "/", Size) | (Duration, "/", Duration) => Plain,
        (Size, "+" | "-" | "%", Size) => Size,
        (Duration, "+" | "-" | "%", Duration) | (Date, "-", Date) => Duration,
        (unit @ (Size | Duration), "*" | "/", Plain) | (Plain, "*", unit @ (Size | Duration)) => unit,
        (Date, "+" | "-", Duration) | (Duration, "+", Date) => Date,
        (one, _, other) => return fail(right.offset, format!("`{operator}` cannot join {one} and {other}")),
    };
    if "/%".contains(operator) && matches!(right.form, Form::Number(_, Number::Constant(0.0))) {
        return fail(right.offset, "this divides by zero");
    }
    let apply: fn(f64, f64) -> f64 = match operator {
        "+" => |a, b| a + b,
        "-" => |a, b| a - b,
        "*" => |a, b| a * b,
        "/" => |a, b| if b == 0.0 { 0.0 } else { a / b },
        _ => |a, b| if b == 0.0 { 0.0 } else { a % b },
    };
    Ok(Form::Number(kind, Number::Binary(apply, Box::new([left.number(kinds.0)?, right.number(kinds.1)?]))))
}
