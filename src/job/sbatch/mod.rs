//! sbatch's options, from a command line, the environment and a script, as sbatch reads them.

mod options;
mod script;
mod values;

use std::ffi::OsString;

use clap::{ArgMatches, Command};

use super::{Behaviour, Count, Submission};

pub use options::declare;

/// The words that follow the options: a script with its arguments, or `:` and the next component.
const REST: &str = "script";

/// An option under its long name, with its value.
type Setting = (&'static str, String);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error("--{option}={value} is not valid: it takes {expected}")]
    Value { option: &'static str, value: String, expected: &'static str },
    #[error("line {line}: {cause}")]
    Script { line: usize, cause: Box<Error> },
}

/// A command line: the options of each component of the job, then the script and its arguments.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CommandLine {
    /// The line began with `salloc` or `srun`.
    is_interactive: bool,
    components: Vec<Vec<Setting>>,
    pub script: Vec<String>,
}

impl CommandLine {
    /// Reads the matches of a command that [`declare`] has extended. The program's own name may come first.
    pub fn from_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let mut line = Self::default();
        line.add(matches)?;
        let program = line.script.first().filter(|_| line.components[0].is_empty());
        if let Some(program @ ("sbatch" | "salloc" | "srun")) = program.map(String::as_str) {
            let matches = parse(&line.script[1..])?;
            line = Self { is_interactive: program != "sbatch", ..Self::default() };
            line.add(&matches)?;
        }
        while line.script.first().is_some_and(|word| word == ":") {
            line.add(&parse(&line.script[1..])?)?;
        }
        if line.is_interactive {
            line.script.clear();
        }
        Ok(line)
    }

    pub fn from_words(words: &[String]) -> Result<Self, Error> {
        Self::from_matches(&parse(words)?)
    }

    /// The inverse of [`Self::from_words`].
    pub fn words(&self) -> Vec<String> {
        let mut words = vec![if self.is_interactive { "salloc" } else { "sbatch" }.to_owned()];
        for (index, settings) in self.components.iter().enumerate() {
            if index > 0 {
                words.push(":".into());
            }
            words.extend(settings.iter().map(options::written));
        }
        if !self.script.is_empty() {
            words.push("--".into());
        }
        [words, self.script.clone()].concat()
    }

    fn add(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        self.components.push(options::settings(matches));
        self.script = matches.get_many::<String>(REST).into_iter().flatten().cloned().collect();
        within_bounds(self.components.len())
    }

    /// Returns a submission for each component. The command line overrides the environment, which overrides the script.
    pub fn submissions(
        &self,
        script: &str,
        behaviour: Behaviour,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Vec<Submission<'static>>, Error> {
        let in_script = script::components(script)?;
        let in_environment = options::from_environment(variable);
        let mut all = self.components.iter().chain(&in_script).flatten().chain(&in_environment);
        if !all.any(|(option, _)| *option == "ignore-pbs") {
            script::refuse_foreign_directives(script)?;
        }
        let mut chosen = values::Chosen::default();
        let component = |index: usize| {
            chosen.begin_component();
            chosen.take(in_script.get(index).map_or(&[], Vec::as_slice), true);
            chosen.take(&in_environment, false);
            // The command line's last options also serve the script's further components.
            chosen.take(self.components.get(index).or(self.components.last()).map_or(&[], Vec::as_slice), true);
            let mut job = chosen.submission(behaviour)?;
            let arguments = self.script.get(1..).unwrap_or_default();
            job[Count::Arguments] = Some(arguments.len() as u64);
            job[Count::ArgumentBytes] = Some(arguments.iter().map(|word| word.len() as u64).sum());
            job[Count::Interactive] = Some(self.is_interactive.into());
            Ok(job)
        };
        (0..in_script.len().max(self.components.len())).map(component).collect()
    }
}

/// Moves a command's own flags, and its options with their values, ahead of a script that would take them for arguments.
pub fn hoist(words: &mut [OsString], flags: &[&str], options: &[&str]) {
    let (mut front, mut at) = (0, 0);
    while let Some(word) = words.get(at).map(|word| word.to_string_lossy()).filter(|word| word != "--") {
        let is_joined = word.split_once('=').is_some_and(|(name, _)| options.contains(&name));
        let length = match () {
            _ if flags.contains(&&*word) || is_joined => 1,
            _ if options.contains(&&*word) && at + 1 < words.len() => 2,
            _ => 0,
        };
        words[front..at + length].rotate_right(length);
        (front, at) = (front + length, at + length.max(1));
    }
}

fn within_bounds(components: usize) -> Result<(), Error> {
    /// Slurm's own limit on a heterogeneous job.
    const MOST: usize = 128;
    if components > MOST { Err(Error::Usage(format!("a job has at most {MOST} components"))) } else { Ok(()) }
}

fn parse(words: &[String]) -> Result<ArgMatches, Error> {
    let command = declare(Command::new("sbatch").no_binary_name(true).disable_help_flag(true));
    command.try_get_matches_from(words).map_err(|error| {
        let text = error.to_string();
        Error::Usage(text.lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned())
    })
}

/// The components of the job that `sbatch LINE` would submit, with no script and no environment.
pub fn from_line(line: &str) -> Result<Vec<Submission<'static>>, Error> {
    let words = shlex::split(line).ok_or_else(|| Error::Usage("a quote is not closed".into()))?;
    CommandLine::from_words(&words)?.submissions("", Behaviour::LATEST, |_| None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::{Extra, Text};

    fn read(line: &str, script: &str) -> Result<Vec<Submission<'static>>, Error> {
        let line = CommandLine::from_words(&shlex::split(line).unwrap())?;
        line.submissions(script, Behaviour::LATEST, |name| (name == "SBATCH_QOS").then(|| "from_env".into()))
    }

    #[test]
    fn the_command_line_beats_the_environment_which_beats_the_script() {
        let script = "#!/bin/sh\n#SBATCH -A a -q script --mem=1G -t 5\n#SBATCH --time=7\n";
        let job = &read("--acco=b --mem 2G", script).unwrap()[0];
        assert_eq!((job.text(Text::Account), job.text(Text::Qos)), ("b", "from_env"));
        assert_eq!(
            (job[Count::TimeLimit], job[Count::MemoryPerNode], job[Count::MemoryPerCpu]),
            (Some(7), Some(2048), None)
        );
    }

    #[test]
    fn directives_end_at_the_first_command_and_at_a_comment() {
        let script =
            "#!/bin/sh\n\n# note\n##SBATCH -n9\n #SBATCH -n8\n#SBATCH -J 'a #b' -c2 # -c3\nsrun x\n#SBATCH -N2\n";
        let job = &read("", script).unwrap()[0];
        assert_eq!(job.text(Text::Name), "a #b");
        assert_eq!((job[Count::Tasks], job[Count::CpusPerTask], job[Count::MinNodes]), (None, Some(2), None));
    }

    #[test]
    fn a_heterogeneous_job_has_components_that_inherit_account_and_time() {
        for jobs in [
            read("-A a -t5 -n2 : -n3", "").unwrap(),
            read("", "#SBATCH -A a -t5 -n2\n#SBATCH hetjob\n#SBATCH -n3").unwrap(),
        ] {
            let got: Vec<_> =
                jobs.iter().map(|job| (job.text(Text::Account), job[Count::TimeLimit], job[Count::Tasks])).collect();
            assert_eq!(got, [("a", Some(5), Some(2)), ("a", Some(5), Some(3))]);
        }
    }

    #[test]
    fn mail_types_add_up_only_on_older_releases() {
        let line = CommandLine::from_words(&["--mail-type=FAIL".into(), "--mail-type=END".into()]).unwrap();
        for (keeps_last_mail_type, expected) in [(false, "BEGIN,END,FAIL"), (true, "END")] {
            let behaviour = Behaviour { keeps_last_mail_type, ..Behaviour::LATEST };
            let jobs = line.submissions("#SBATCH --mail-type=BEGIN", behaviour, |_| None).unwrap();
            assert_eq!(jobs[0].extras.get(Extra::MailType), Some(expected));
        }
    }

    #[test]
    fn a_bad_directive_names_its_line() {
        let error = read("", "#!/bin/sh\n#SBATCH -n1\n#SBATCH --time=soon\n").unwrap_err().to_string();
        assert!(error.starts_with("line 3: --time=soon is not valid"), "{error}");
        assert!(read("", "#SBATCH --tiem=1").unwrap_err().to_string().contains("--tiem"));
        assert!(read("--mem=1G --mem-per-cpu=1G", "").is_err());
    }

    #[test]
    fn a_command_line_is_the_same_after_it_is_written_out() {
        for line in ["", "-HOn2 --exclusive -J '' -k --comment=-x : --exclusive=user job.sh -n : 3", "srun -N2 bash"] {
            let line = CommandLine::from_words(&shlex::split(line).unwrap()).unwrap();
            assert_eq!(CommandLine::from_words(&line.words()).unwrap(), line);
        }
    }

    #[test]
    fn directives_for_other_schedulers_are_not_passed_over_in_silence() {
        let script = "#!/bin/sh\nset -e\n#PBS -l nodes=4\n";
        assert!(read("", script).unwrap_err().to_string().starts_with("line 3: sbatch reads #PBS lines"));
        assert!(read("--ignore-pbs", script).is_ok());
    }

    #[test]
    fn a_commands_own_options_may_follow_the_script() {
        let mut words =
            "-n2 job.sh --at 1 x --json --at=2 -- --json".split(' ').map(OsString::from).collect::<Vec<_>>();
        hoist(&mut words, &["--json"], &["--at"]);
        assert_eq!(words.join(" ".as_ref()), "--at 1 --json --at=2 -n2 job.sh x -- --json");
    }

    #[test]
    fn the_components_of_a_job_are_bounded() {
        for (line, script) in [(": ".repeat(128), String::new()), (String::new(), "#SBATCH hetjob\n".repeat(128))] {
            assert!(read(&line, &script).unwrap_err().to_string().contains("at most 128 components"));
        }
    }
}
