//! sbatch's options, from a command line, the environment and a script, as sbatch reads them.

mod options;
mod script;
mod values;

use clap::{ArgMatches, Command};

use super::{Count, Submission};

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
#[derive(Clone, Debug, Default)]
pub struct CommandLine {
    components: Vec<Vec<Setting>>,
    pub script: Vec<String>,
}

impl CommandLine {
    /// From the matches of a command that [`declare`] has extended.
    pub fn from_matches(matches: &ArgMatches) -> Result<Self, Error> {
        /// Slurm's own limit on the components of a heterogeneous job.
        const MOST_COMPONENTS: usize = 128;
        let rest = |matches: &ArgMatches| matches.get_many::<String>(REST).into_iter().flatten().cloned().collect();
        let mut line = Self { components: vec![options::settings(matches)], script: rest(matches) };
        while line.script.first().is_some_and(|word| word == ":") {
            if line.components.len() == MOST_COMPONENTS {
                return Err(Error::Usage(format!("a job has at most {MOST_COMPONENTS} components")));
            }
            let matches = parse(&line.script[1..])?;
            line.components.push(options::settings(&matches));
            line.script = rest(&matches);
        }
        Ok(line)
    }

    /// A submission for each component. The command line overrides the environment, which overrides the script.
    pub fn submissions(
        &self,
        script: &str,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Vec<Submission<'static>>, Error> {
        let in_script = script::components(script)?;
        let in_environment = options::from_environment(variable);
        let mut jobs: Vec<Submission<'static>> = Vec::new();
        for index in 0..in_script.len().max(self.components.len()) {
            let mut job = jobs.last().map(values::inherited).unwrap_or_default();
            for settings in
                [in_script.get(index), Some(&in_environment), self.components.get(index)].into_iter().flatten()
            {
                values::apply(&mut job, settings)?;
            }
            values::finish(&mut job);
            let arguments = self.script.get(1..).unwrap_or_default();
            job[Count::Arguments] = Some(arguments.len() as u64);
            job[Count::ArgumentBytes] = Some(arguments.iter().map(|word| word.len() as u64).sum());
            jobs.push(job);
        }
        Ok(jobs)
    }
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
    CommandLine::from_matches(&parse(&words)?)?.submissions("", |_| None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::Text;

    fn read(line: &str, script: &str) -> Result<Vec<Submission<'static>>, Error> {
        let line = CommandLine::from_matches(&parse(&shlex::split(line).unwrap())?)?;
        line.submissions(script, |name| (name == "SBATCH_QOS").then(|| "from_env".into()))
    }

    #[test]
    fn the_command_line_beats_the_environment_which_beats_the_script() {
        let script = "#!/bin/sh\n#SBATCH -A a -q script --mem=1G -t 5\n#SBATCH --time=7\n";
        let job = &read("--acco=b --mem-per-cpu 2G", script).unwrap()[0];
        assert_eq!((job.text(Text::Account), job.text(Text::Qos)), ("b", "from_env"));
        assert_eq!(
            (job[Count::TimeLimit], job[Count::MemoryPerNode], job[Count::MemoryPerCpu]),
            (Some(7), None, Some(2048))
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
    fn a_bad_directive_names_its_line() {
        let error = read("", "#!/bin/sh\n#SBATCH -n1\n#SBATCH --time=soon\n").unwrap_err().to_string();
        assert!(error.starts_with("line 3: --time=soon is not valid"), "{error}");
        assert!(read("", "#SBATCH --tiem=1").unwrap_err().to_string().contains("--tiem"));
        assert!(read("--mem=1G --mem-per-cpu=1G", "").is_err());
    }
}
