//! A suite's list: one `bench` command line to a line.

use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Parser;
use overtake_measure::Refusal;

use crate::selection::Choice;
use crate::verbs::run;

const BUILT_IN: &str = include_str!("built-in.txt");

const LARGEST_FILE: u64 = 1 << 20;
const MOST_LINES: usize = 1000;

/// A line that has been checked, with its workload read.
pub struct Entry {
    /// As it was written, without a leading `bench`.
    pub text: String,
    /// With the suite's own flags.
    pub words: Vec<String>,
    pub args: run::Args,
    pub choice: Choice,
}

/// A flag of the suite's own command line, which each line gets unless it sets that flag itself.
pub struct Inherited {
    pub flag: &'static str,
    pub value: String,
}

impl Inherited {
    fn word(&self) -> String {
        format!("{}={}", self.flag, self.value)
    }
}

/// Refuses flags that are wrong whatever the line.
pub fn require_sound(inherited: &[Inherited]) -> Result<(), Refusal> {
    let words: Vec<String> =
        inherited.iter().map(Inherited::word).chain(["any".to_owned()]).collect();
    parse(&words).map(drop)
}

/// Checks every line. The error has a message for each that is wrong.
pub fn read(file: Option<&Path>, inherited: &[Inherited]) -> Result<Vec<Entry>, Vec<Refusal>> {
    let name = file.map_or("the built-in list".to_owned(), |path| path.display().to_string());
    let whole = |problem: String| vec![Refusal(format!("{name}: {problem}"))];
    let text = file.map_or(Ok(BUILT_IN.to_owned()), text).map_err(whole)?;
    let folder = file.and_then(Path::parent).unwrap_or(Path::new(""));
    let lines = (1..).zip(text.lines()).map(|(number, line)| (number, line.trim()));
    let lines: Vec<_> =
        lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).collect();
    match lines.len() {
        0 => {
            return Err(whole(
                "it names no workload; write one to a line, as in `world-model`".into(),
            ));
        }
        count if count > MOST_LINES => {
            return Err(whole(format!("it has {count} commands, and the limit is {MOST_LINES}")));
        }
        _ => {}
    }
    let mut entries = Vec::new();
    let mut problems = Vec::new();
    for (number, line) in lines {
        match entry(line, folder, inherited) {
            Ok(entry) => entries.push(entry),
            Err(problem) => problems.push(Refusal(format!("{name}, line {number}: {problem}"))),
        }
    }
    if problems.is_empty() { Ok(entries) } else { Err(problems) }
}

fn text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    match read.map_err(|error| format!("cannot read it ({})", error.kind()))? as u64 {
        ..=LARGEST_FILE => Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned()),
        _ => Err("it is over the limit for a list of commands, 1 MiB".to_owned()),
    }
}

fn entry(line: &str, folder: &Path, inherited: &[Inherited]) -> Result<Entry, Refusal> {
    let unsplit = || Refusal("a quote is not closed, or the line ends in a backslash".to_owned());
    let mut words = shlex::split(line).ok_or_else(unsplit)?;
    if words.first().is_some_and(|first| Path::new(first).ends_with("bench")) {
        words.remove(0);
    }
    let sets = |flag: &str| words.iter().any(|word| word.split('=').next() == Some(flag));
    if sets("--dir") {
        return Err(Refusal("a suite has one folder; give --dir to `bench suite`".to_owned()));
    }
    let own_commands = parse(&words)?.flags.command_count();
    let text = words.join(" ");
    let added =
        inherited.iter().filter(|given| given.flag == "--engine-command" || !sets(given.flag));
    let added: Vec<String> = added.map(Inherited::word).collect();
    words.extend(added);

    let mut args = parse(&words)?;
    args.rebase(folder);
    args.flags.run_commands_in(&PathBuf::from(".").join(folder), own_commands);
    let mut choice = args.choose()?;
    args.lineups(&choice)?;
    for point in choice.sweep.points() {
        choice.workload.program(&point).map_err(|error| Refusal(format!("{point}: {error}")))?;
    }
    choice.sweep = choice.sweep.open_ended();
    Ok(Entry { text, words, args, choice })
}

fn parse(words: &[String]) -> Result<run::Args, Refusal> {
    let all = std::iter::once("bench").chain(words.iter().map(String::as_str));
    match crate::Cli::try_parse_from(all) {
        Ok(crate::Cli { verb: None, run }) => Ok(run),
        Err(error) if error.use_stderr() && !words.is_empty() => {
            let message = error.to_string();
            let cause =
                message.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            Err(Refusal(cause.split_whitespace().collect::<Vec<_>>().join(" ")))
        }
        _ => Err(Refusal("a line measures one workload, as `bench world-model` does".to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_list_has_every_workload_that_needs_no_file() {
        for about in overtake_workloads::all().iter().map(|workload| workload.about()) {
            let is_listed =
                BUILT_IN.lines().any(|line| line.split(' ').next() == Some(&about.name));
            assert_eq!(
                is_listed,
                about
                    .settings
                    .iter()
                    .all(|setting| !setting.required || setting.alternative.is_some()),
                "{}",
                about.name
            );
        }
    }
}
