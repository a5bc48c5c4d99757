//! Writes pieces of TOML.

use crate::job::disturbs_line;

const WIDTH: usize = 116;

/// TOML's own writer may choose triple quotes, which a key cannot have. JSON has the same escapes, except for DEL.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\x7f', "\\u007f")
}

pub fn key(name: &str) -> String {
    let is_bare = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_bare { name.into() } else { quoted(name) }
}

/// Makes lines of comment from `text`.
pub fn remark(text: &str) -> String {
    let text = text.replace(disturbs_line, "?");
    textwrap::fill(&text, textwrap::Options::new(WIDTH).initial_indent("# ").subsequent_indent("# ").break_words(false))
        + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_from_slurm_makes_a_key_and_a_remark() {
        for name in ["", "a.b", "a\0b", "a\x7f", "a\rb", "it's \"a\"", "a\\"] {
            let table: toml::Table = format!("{}{} = 1", remark(name), key(name)).parse().unwrap();
            assert_eq!(table.keys().collect::<Vec<&String>>(), [name]);
        }
    }
}
