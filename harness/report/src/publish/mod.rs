//! The published report. It follows from the records alone: no clock, no path and no order of
//! reading enters it.

mod card;
mod choose;
mod figures;
mod folder;
mod history;
mod overview;
mod roofline;
pub(crate) mod tables;

use std::collections::{BTreeMap, BTreeSet};

use overtake_measure::Refusal;
use rayon::prelude::*;

use crate::Sheet;
use crate::document::{Block, html, markdown};
use crate::plot::Plot;

const TITLE: &str = "Where each card overtakes its own CPU";

/// Leaves room for endings and numbers within any file system's limit.
const LONGEST_NAME: usize = 120;

pub struct Report {
    /// By path under reports/.
    files: BTreeMap<String, Vec<u8>>,
    records: Vec<String>,
    /// Markdown, for a page beside reports/.
    headline: String,
}

impl Report {
    pub fn new(sheets: &[Sheet]) -> Result<Self, Refusal> {
        let failed = |problem: String| Refusal(format!("cannot draw the report: {problem}"));
        let machines = choose::machines(sheets, &mut Names::default());
        let mut gallery = Gallery::default();
        let overview = overview::overview(&machines, &mut gallery);
        let pages = machines.iter().map(|m| Ok((m.page.clone(), m.blocks(&mut gallery)?)));
        let pages: Vec<(String, Vec<Block>)> = pages.collect::<Result<_, _>>().map_err(failed)?;

        let pictures = gallery.plots.par_iter().map(|(name, plot)| {
            let both =
                plot.svg().and_then(|svg| Ok([("svg", svg.into_bytes()), ("png", plot.png()?)]));
            let both = both.map_err(|error| failed(format!("{name}: {error}")))?;
            Ok(both.map(|(ending, bytes)| (format!("plots/{name}.{ending}"), bytes)))
        });
        let pictures: Vec<_> = pictures.collect::<Result<_, Refusal>>()?;
        let texts =
            pages.iter().map(|(name, page)| (format!("cards/{name}.md"), markdown(page, "../")));
        let texts = texts.chain([
            ("README.md".to_owned(), markdown(&overview.page, "")),
            ("index.html".to_owned(), html(TITLE, &overview.page, &pages)),
        ]);
        let texts = texts.map(|(name, text)| (name, text.into_bytes()));
        Ok(Self {
            files: pictures.into_iter().flatten().chain(texts).collect(),
            records: sheets.iter().map(|sheet| sheet.file.clone()).collect(),
            headline: markdown(&overview.headline, &format!("{}/", folder::REPORTS)),
        })
    }
}

/// The plots that the pages refer to.
#[derive(Default)]
struct Gallery {
    names: Names,
    plots: Vec<(String, Plot)>,
}

impl Gallery {
    fn hang(&mut self, wanted: &str, plot: Plot) -> Block {
        let (name, description) =
            (self.names.claim(wanted), format!("{}. {}", plot.title, plot.subtitle));
        self.plots.push((name.clone(), plot));
        Block::Figure { name, description }
    }
}

/// Names that need no escaping as a file's, in a link or as an HTML id, and that never collide.
#[derive(Default)]
struct Names(BTreeSet<String>);

impl Names {
    fn claim(&mut self, wanted: &str) -> String {
        let wanted = wanted.to_ascii_lowercase().replace(',', "");
        let words = wanted.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty());
        let mut name = words.collect::<Vec<_>>().join("-");
        name.truncate(LONGEST_NAME);
        let stem = if name.is_empty() { "unnamed".to_owned() } else { name };
        let numbered = (2..).map(|number| format!("{stem}-{number}"));
        let mut candidates = std::iter::once(stem.clone()).chain(numbered);
        candidates.find(|name| self.0.insert(name.clone())).unwrap_or_default()
    }
}
