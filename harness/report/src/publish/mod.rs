//! The published report. It follows from the records alone: no clock, no path and no order of
//! reading enters it.
//!
//! `cards` sorts the records by card, `choose` picks the runs to show, `pages` says what each page
//! holds, `figures` what each picture does, and `folder` writes the files.

mod across;
mod cards;
mod choose;
mod failures;
mod figures;
mod folder;
mod frames;
mod gallery;
mod history;
mod labels;
mod pages;
mod rule;
pub(crate) mod tables;
mod workloads;

use std::collections::BTreeMap;

use overtake_measure::Refusal;

use crate::ResultTable;
use crate::document::{ASSETS, FRONT_HTML, FRONT_MARKDOWN, Site, markdown};
use gallery::Gallery;

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub struct Report {
    /// By path under reports/.
    files: BTreeMap<String, Vec<u8>>,
    records: Vec<String>,
    /// Markdown, for a page beside reports/.
    headline: String,
}

impl Report {
    pub fn new(result_tables: &[ResultTable]) -> Result<Self, Refusal> {
        Self::render(result_tables)
            .map_err(|error| Refusal(format!("cannot make the report: {error}")))
    }

    fn render(result_tables: &[ResultTable]) -> Result<Self, Failure> {
        let cards = cards::cards(result_tables)?;
        let mut gallery = Gallery::default();
        let contents = pages::contents(&cards, &mut gallery)?;
        let drawn = gallery.draw()?;
        let site = Site { menus: contents.menus, drawings: &drawn.drawings };
        let mut files = drawn.files;
        for (place, blocks) in &contents.pages {
            files.insert(place.file(FRONT_MARKDOWN), markdown(blocks, &place.root()).into_bytes());
            files.insert(place.file(FRONT_HTML), site.page(place, blocks).into_bytes());
        }
        files.extend(ASSETS.map(|(name, text)| (name.to_owned(), text.into())));
        Ok(Self {
            files,
            records: result_tables.iter().map(|result_table| result_table.file.clone()).collect(),
            headline: markdown(&contents.headline, &format!("{}/", folder::REPORTS)),
        })
    }
}
