//! The `#SBATCH` lines of a batch script.

use super::{Error, REST, Setting, options, parse, values, within_bounds};

/// The settings of each component. sbatch reads no further than the first command.
pub(super) fn components(script: &str) -> Result<Vec<Vec<Setting>>, Error> {
    let mut components = Vec::new();
    let mut current: Vec<Setting> = Vec::new();
    for (index, line) in script.lines().enumerate() {
        let Some(directive) = line.strip_prefix("#SBATCH").or_else(|| line.strip_prefix("#SLURM")) else {
            match line.trim_start().chars().next() {
                None | Some('#') => continue,
                Some(_) => break,
            }
        };
        let located = |cause| Error::Script { line: index + 1, cause: Box::new(cause) };
        let mut words = words(directive).map_err(located)?;
        if words.first().is_some_and(|word| ["hetjob", "packjob"].contains(&word.to_lowercase().as_str())) {
            components.push(std::mem::take(&mut current));
            within_bounds(components.len() + 1).map_err(located)?;
            words.remove(0);
        }
        for setting in settings(&words).map_err(located)? {
            current.retain(|(earlier, _)| *earlier != setting.0 || options::adds_up(earlier));
            current.push(setting);
        }
    }
    components.push(current);
    Ok(components)
}

/// sbatch translates these, even after a command, so to pass over them would be to price another job.
pub(super) fn refuse_foreign_directives(script: &str) -> Result<(), Error> {
    for (index, line) in script.lines().enumerate() {
        if let Some(mark) = ["#PBS", "#BSUB"].iter().find(|mark| line.starts_with(**mark)) {
            let cause =
                format!("sbatch reads {mark} lines, and bursar does not: write them as #SBATCH, or add --ignore-pbs");
            return Err(Error::Script { line: index + 1, cause: Box::new(Error::Usage(cause)) });
        }
    }
    Ok(())
}

fn settings(words: &[String]) -> Result<Vec<Setting>, Error> {
    let matches = parse(words)?;
    if let Some(stray) = matches.get_one::<String>(REST) {
        return Err(Error::Usage(format!("`{stray}` is not an option")));
    }
    let settings = options::settings(&matches);
    settings.iter().try_for_each(values::check)?;
    Ok(settings)
}

/// Unlike a shell, sbatch begins a comment at a `#` inside a word, and honours `\` inside any quotes.
fn words(directive: &str) -> Result<Vec<String>, Error> {
    let mut words = vec![String::new()];
    let mut quote = None;
    let mut letters = directive.chars();
    while let Some(letter) = letters.next() {
        let kept = match (letter, quote) {
            ('\\', _) => letters.next(),
            (_, Some(open)) if letter == open => quote.take().and(None),
            (_, Some(_)) => Some(letter),
            ('"' | '\'', None) => quote.replace(letter),
            ('#', None) => break,
            _ if letter.is_whitespace() => {
                words.push(String::new());
                None
            }
            _ => Some(letter),
        };
        if let (Some(word), Some(letter)) = (words.last_mut(), kept) {
            word.push(letter);
        }
    }
    words.retain(|word| !word.is_empty());
    quote.map_or(Ok(words), |open| Err(Error::Usage(format!("the quote {open} is not closed"))))
}
