//! `bench compare`: two sets of stored runs, for regressions.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use overtake_measure::Refusal;
use overtake_measure::record::RESULTS;
use overtake_report::compare::{Accepted, Base, Comparison, Conclusion, Owed, Terms};
use overtake_report::{ResultTable, Store};

use super::{Filter, unknown};
use crate::{Outcome, Status, output};

#[derive(clap::Args)]
pub struct Args {
    /// A record, a folder of records, or a commit that records under --dir were measured at
    base: PathBuf,
    /// The same, for the side that may have regressed
    new: PathBuf,
    #[command(flatten)]
    judging: Judging,
    /// The engines to compare [default: all but the evaluator]
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    engines: Vec<String>,
    #[command(flatten)]
    filter: Filter,
    /// Compare even where the machine, the workload's version or the like differs
    #[arg(long)]
    anyway: bool,
    /// Hold each cell against its first time in BASE since `bench accept` wrote this file
    #[arg(long, value_name = "FILE")]
    accepted: Option<PathBuf>,
    /// The folder that holds results/, for commits
    #[arg(long, default_value = ".")]
    dir: PathBuf,
}

/// The flags that `bench regress` shares.
#[derive(clap::Args)]
pub struct Judging {
    /// A change of less than this never counts
    #[arg(long, default_value = "5%", value_name = "PERCENT", value_parser = percent)]
    pub threshold: f64,
    /// Pass even if a cell that the base timed is skipped, refused or absent
    #[arg(long)]
    allow_missing: bool,
    /// How to print the comparison
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Also append it to this file as Markdown, such as $GITHUB_STEP_SUMMARY
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    Markdown,
}

pub fn run(args: &Args) -> Outcome {
    let summary = args.judging.open_summary()?;
    let accepted = args.accepted.as_deref().map(Accepted::read).transpose()?;
    let sides = [&args.base, &args.new];
    let by_commit = sides.iter().any(|side| !side.exists()).then(|| Store::open(&args.dir));
    let by_path = sides.map(|side| side.exists().then(|| Store::read(std::slice::from_ref(side))));
    let stores = by_commit.iter().chain(by_path.iter().flatten());
    let status = stores.clone().map(output::skipped).max().unwrap_or(Status::Done);
    args.filter
        .require_known(&stores.flat_map(|store| &store.result_tables).collect::<Vec<_>>())?;
    let result_tables = |index: usize| match &by_path[index] {
        Some(store) => Ok(args.filter.apply(&store.result_tables)),
        None => {
            let all = by_commit.as_ref().map_or(&[][..], |store| &store.result_tables);
            at_commit(args.filter.apply(all), sides[index], &args.dir)
        }
    };
    let mut base = result_tables(0)?;
    let mut new = result_tables(1)?;
    require_engines(&args.engines, &[&base[..], &new[..]].concat())?;
    let mut terms = Terms { anyway: args.anyway, ..args.judging.terms(&args.engines) };
    if args.new.is_file() && terms.owed == Owed::Everything {
        terms.owed = Owed::MatchedRuns;
    }
    if let Some(accepted) = accepted {
        base.retain(|result_table| accepted.admits(result_table));
        terms.base = Base::First;
    }
    separate(&mut base, &mut new)?;
    Ok(status.max(args.judging.conclude(&base, &new, &terms, summary)?))
}

fn require_engines(names: &[String], result_tables: &[&ResultTable]) -> Result<(), Refusal> {
    let known = || result_tables.iter().flat_map(|result_table| result_table.engine_names());
    match names.iter().find(|name| !known().any(|engine| engine == name.trim())) {
        Some(name) => Err(unknown("--engines", name, known())),
        None => Ok(()),
    }
}

/// A run is never its own base. One that both sides hold leaves the base, or if the base has no
/// other, the new side.
fn separate<'a>(
    base: &mut Vec<&'a ResultTable>,
    new: &mut Vec<&'a ResultTable>,
) -> Result<(), Refusal> {
    let without = |side: &[&'a ResultTable], other: &[&ResultTable]| -> Vec<&'a ResultTable> {
        let is_shared =
            |result_table: &ResultTable| other.iter().any(|other| other.is_same_run(result_table));
        side.iter().copied().filter(|result_table| !is_shared(result_table)).collect()
    };
    let only_base = without(base, new);
    let only_new = without(new, base);
    if !only_base.is_empty() || base.is_empty() {
        *base = only_base;
    } else if !only_new.is_empty() {
        *new = only_new;
    } else {
        return Err(Refusal(
            "both sides are the same runs, and a run is never its own base".into(),
        ));
    }
    Ok(())
}

impl Judging {
    pub fn terms(&self, engines: &[String]) -> Terms {
        Terms {
            threshold: self.threshold,
            engines: engines.to_vec(),
            anyway: false,
            owed: if self.allow_missing { Owed::Nothing } else { Owed::Everything },
            base: Base::Newest,
        }
    }

    /// Before any work is done, so that a wrong path costs none.
    pub fn open_summary(&self) -> Result<Option<File>, Refusal> {
        let open = |path: &PathBuf| {
            let file = File::options().create(true).append(true).open(path);
            file.map_err(|e| {
                Refusal(format!("--summary {}: cannot write it ({e})", path.display()))
            })
        };
        self.summary.as_ref().map(open).transpose()
    }

    pub fn conclude(
        &self,
        base: &[&ResultTable],
        new: &[&ResultTable],
        terms: &Terms,
        summary: Option<File>,
    ) -> Outcome {
        let comparison = Comparison::new(base, new, terms);
        output::print(&match self.format {
            Format::Table => comparison.text(),
            Format::Markdown => comparison.markdown(),
        })?;
        if let Some(mut file) = summary {
            let written = file.write_all(comparison.markdown().as_bytes());
            written.map_err(|error| Refusal(format!("--summary: cannot write it ({error})")))?;
        }
        Ok(match comparison.conclusion() {
            Conclusion::Passed => Status::Done,
            Conclusion::Regressed => Status::Fault,
            Conclusion::TooFewRounds | Conclusion::NothingToCompare => Status::Refused,
        })
    }
}

/// `name` is the start of a hash, or anything that git knows. A binary with changed sources is not
/// that commit, so its runs count only if `name` ends in `-dirty` too.
fn at_commit<'a>(
    result_tables: Vec<&'a ResultTable>,
    name: &Path,
    dir: &Path,
) -> Result<Vec<&'a ResultTable>, Refusal> {
    let name = name.to_string_lossy();
    let split = |commit: &str| match commit.strip_suffix("-dirty") {
        Some(hash) => (hash.to_owned(), true),
        None => (commit.to_owned(), false),
    };
    let (typed, dirty) = split(&name);
    let hash = resolve(&typed, dir).unwrap_or(typed.to_lowercase());
    let matches = |result_table: &&ResultTable| {
        let (recorded, changed) = split(&result_table.origin.commit);
        let alike = recorded.starts_with(&hash) || hash.starts_with(&recorded);
        recorded.len().min(hash.len()) >= 4 && alike && changed == dirty
    };
    let found: Vec<&ResultTable> = result_tables.into_iter().filter(matches).collect();
    match &found[..] {
        [] => Err(Refusal(format!(
            "{name} is no file or folder, and no record under {} was measured at such a commit; \
             `bench export` lists their commits",
            dir.join(RESULTS).display()
        ))),
        [first, rest @ ..]
            if rest
                .iter()
                .any(|result_table| result_table.origin.commit != first.origin.commit) =>
        {
            Err(Refusal(format!("{name} starts several commits; give more of the hash")))
        }
        _ => Ok(found),
    }
}

fn resolve(name: &str, dir: &Path) -> Option<String> {
    let mut git = Command::new("git");
    git.current_dir(dir).args(["rev-parse", "--verify", "--quiet", "--end-of-options"]);
    let output = git.arg(format!("{name}^{{commit}}")).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// As a share. A bare number below 1 could be meant either way.
pub fn percent(text: &str) -> Result<f64, &'static str> {
    let (number, signed) = text.strip_suffix('%').map_or((text, false), |number| (number, true));
    match number.trim().parse::<f64>().ok().filter(|n| (0.0..=1000.0).contains(n)) {
        Some(n) if n > 0.0 && n < 1.0 && !signed => Err("it is a percentage; write 5%, or 0.5%"),
        Some(n) => Ok(n / 100.0),
        None => Err("give a percentage from 0 to 1000, such as 5%"),
    }
}
