//! A page, before it is Markdown, HTML or terminal text. All its strings are plain text, and each
//! writer escapes them in one place.

mod html;
mod markdown;

pub(crate) use html::{ASSETS, Menu, Site};
pub(crate) use markdown::markdown;

use crate::terminal::layout::{Align, grid, paragraph};

/// The front page's file in each form.
pub(crate) const FRONT_MARKDOWN: &str = "README.md";
pub(crate) const FRONT_HTML: &str = "index.html";

#[derive(Clone)]
pub(crate) enum Block {
    /// Its level, from 1, and its text.
    Heading(usize, Cell),
    /// The place that a [`Link`] with this anchor leads to.
    Anchor(String),
    Paragraph(String),
    /// A paragraph of short parts, which may be links.
    Links(Vec<Cell>),
    /// A paragraph that the reader must not miss.
    Verdict(String),
    List(Vec<Cell>),
    Table(Table),
    /// `name` is the plot's file, without its folder and its ending.
    Figure {
        name: String,
        description: String,
    },
    /// Blocks that stay folded behind a summary until they are wanted.
    Folded(String, Vec<Block>),
}

#[derive(Clone, Default)]
pub(crate) struct Table {
    pub columns: Vec<(Cell, Align)>,
    pub rows: Vec<Vec<Cell>>,
}

#[derive(Clone, Default)]
pub(crate) struct Cell {
    lines: Vec<String>,
    pub strong: bool,
    /// Where its first line leads.
    pub link: Option<Link>,
}

/// A place in the report. Both parts need no escaping.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Link {
    /// The page's path from the report's folder, without its ending. The front page's is empty.
    pub page: String,
    pub anchor: Option<String>,
}

impl Link {
    pub fn to(page: &str) -> Self {
        Self { page: page.to_owned(), anchor: None }
    }

    /// `front` is the front page's file, and gives the other pages their ending.
    pub fn file(&self, front: &str) -> String {
        match (&self.page[..], front.rsplit_once('.')) {
            ("", _) | (_, None) => front.to_owned(),
            (page, Some((_, ending))) => format!("{page}.{ending}"),
        }
    }

    /// What leads from the page's folder back to the report's.
    pub fn root(&self) -> String {
        "../".repeat(self.page.matches('/').count())
    }

    fn address(&self, root: &str, front: &str) -> String {
        let anchor = self.anchor.as_ref().map(|anchor| format!("#{anchor}")).unwrap_or_default();
        format!("{root}{}{anchor}", self.file(front))
    }
}

impl Cell {
    pub fn lines(lines: impl IntoIterator<Item = String>) -> Self {
        Self { lines: lines.into_iter().collect(), ..Self::default() }
    }

    pub fn strong_if(self, strong: bool) -> Self {
        Self { strong, ..self }
    }

    pub fn leading_to(self, link: Link) -> Self {
        Self { link: Some(link), ..self }
    }

    fn plain(&self) -> String {
        self.lines.join("; ")
    }
}

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::lines([text.into()])
    }
}

impl Table {
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, Align)>) -> Self {
        let columns = columns.into_iter().map(|(name, align)| (name.into(), align)).collect();
        Self { columns, rows: Vec::new() }
    }

    /// Adds a row that only names the group of those below it.
    pub fn start_group(&mut self, name: &str) {
        let mut row = vec![Cell::default(); self.columns.len()];
        row[0] = Cell::from(name).strong_if(true);
        self.rows.push(row);
    }

    /// Drops the columns that no row fills.
    pub fn trimmed(self) -> Self {
        let filled = |index: usize| self.rows.iter().any(|row| !row[index].plain().is_empty());
        let kept: Vec<usize> = (0..self.columns.len()).filter(|&index| filled(index)).collect();
        let pick = |row: &Vec<Cell>| kept.iter().map(|&index| row[index].clone()).collect();
        Self {
            columns: kept.iter().map(|&index| self.columns[index].clone()).collect(),
            rows: self.rows.iter().map(pick).collect(),
        }
    }
}

pub(crate) fn terminal(blocks: &[Block]) -> String {
    let parts = blocks.iter().filter_map(|block| match block {
        Block::Heading(_, text) => Some(paragraph(&text.plain())),
        Block::Paragraph(text) | Block::Verdict(text) => Some(paragraph(text)),
        Block::List(items) => Some(items.iter().map(|item| paragraph(&item.plain())).collect()),
        Block::Table(Table { columns, rows }) => {
            let names: Vec<String> = columns.iter().map(|(name, _)| name.plain()).collect();
            let columns: Vec<_> = names.iter().zip(columns).map(|(n, c)| (&n[..], c.1)).collect();
            let rows = rows.iter().map(|row| row.iter().map(Cell::plain).collect());
            Some(grid(&columns, &rows.collect::<Vec<_>>()))
        }
        Block::Anchor(_) | Block::Links(_) | Block::Figure { .. } => None,
        Block::Folded(_, blocks) => Some(terminal(blocks)),
    });
    parts.filter(|part: &String| !part.is_empty()).collect::<Vec<_>>().join("\n")
}
