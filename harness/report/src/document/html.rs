//! The site's pages. They ask nothing of the network, and read well without their script.

use std::collections::BTreeMap;

use super::{Block, Cell, FRONT_HTML, Link, Table};
use crate::plot::{Drawing, Screen};
use crate::terminal::layout::Align;
use crate::words::printable;

const STYLE: &str = "site.css";
const SCRIPT: &str = "site.js";

/// The files that every page shares, by name.
pub(crate) const ASSETS: [(&str, &str); 2] =
    [(STYLE, include_str!("site.css")), (SCRIPT, include_str!("site.js"))];

/// A list of pages that drops down from the top of each page.
pub(crate) struct Menu {
    pub name: &'static str,
    /// Those with no link head the ones that follow.
    pub entries: Vec<Cell>,
}

pub(crate) struct Site<'a> {
    pub menus: Vec<Menu>,
    /// Each figure's drawings, with the widest first.
    pub drawings: &'a BTreeMap<String, Vec<Drawing>>,
}

impl Site<'_> {
    pub fn page(&self, place: &Link, blocks: &[Block]) -> String {
        let page = Page { site: self, root: place.root() };
        let title = blocks.iter().find_map(|block| match block {
            Block::Heading(_, text) => Some(escaped(&text.plain())),
            _ => None,
        });
        format!(
            include_str!("page.html"),
            title = title.unwrap_or_default(),
            root = page.root,
            style = STYLE,
            script = SCRIPT,
            front = FRONT_HTML,
            menus = self.menus.iter().map(|menu| page.menu(menu)).collect::<String>(),
            body = page.blocks(blocks),
        )
    }
}

struct Page<'a> {
    site: &'a Site<'a>,
    root: String,
}

impl Page<'_> {
    fn menu(&self, Menu { name, entries }: &Menu) -> String {
        format!(
            "<details name=\"menu\"><summary>{name}</summary>\n{}</details>\n",
            self.list(entries)
        )
    }

    fn blocks(&self, content: &[Block]) -> String {
        let is_figure = |block: &Block| matches!(block, Block::Figure { .. });
        let runs = content.chunk_by(|a, b| is_figure(a) && is_figure(b)).map(|run| {
            let inner: String = run.iter().map(|each| self.block(each)).collect();
            if is_figure(&run[0]) {
                format!("<div class=\"plots\">\n{inner}</div>\n")
            } else {
                inner
            }
        });
        runs.collect()
    }

    fn block(&self, block: &Block) -> String {
        match block {
            Block::Heading(level, text) => format!("<h{level}>{}</h{level}>\n", self.cell(text)),
            Block::Anchor(name) => format!("<a id=\"{name}\"></a>\n"),
            Block::Paragraph(text) => format!("<p>{}</p>\n", escaped(text)),
            Block::Links(parts) => {
                let parts: Vec<String> = parts.iter().map(|part| self.cell(part)).collect();
                format!("<p>{}</p>\n", parts.join(" · "))
            }
            Block::Verdict(text) => format!("<p><strong>{}</strong></p>\n", escaped(text)),
            Block::List(items) => self.list(items),
            Block::Table(content) => self.table(content),
            Block::Figure { name, description } => self.figure(name, description),
            Block::Folded(summary, inner) => {
                let summary = escaped(summary);
                format!(
                    "<details>\n<summary>{summary}</summary>\n{}</details>\n",
                    self.blocks(inner)
                )
            }
        }
    }

    fn list(&self, items: &[Cell]) -> String {
        let items: String = items.iter().map(|i| format!("<li>{}</li>\n", self.cell(i))).collect();
        if items.is_empty() { items } else { format!("<ul>\n{items}</ul>\n") }
    }

    /// Each drawing carries its points, for the script to find the one under the pointer.
    fn figure(&self, name: &str, description: &str) -> String {
        let drawings = self.site.drawings.get(name).into_iter().flatten().rev();
        let sources = drawings.map(|Drawing { screen, width, height, spots, .. }| {
            let file = format!("{}plots/{}.svg", self.root, screen.file(name));
            let spots = escaped(&serde_json::to_string(spots).unwrap_or_default());
            let rest = format!("width=\"{width}\" height=\"{height}\" data-points=\"{spots}\"");
            match screen {
                Screen::Phone => {
                    format!("<source media=\"(max-width: 34rem)\" srcset=\"{file}\" {rest}>\n")
                }
                Screen::Desk => {
                    format!("<img src=\"{file}\" alt=\"{}\" {rest}>\n", escaped(description))
                }
            }
        });
        format!("<figure><picture>\n{}</picture></figure>\n", sources.collect::<String>())
    }

    fn table(&self, Table { columns, rows }: &Table) -> String {
        let row = |tag: &str, cells: &mut dyn Iterator<Item = &Cell>| {
            let cells = cells.zip(columns).map(|(content, (_, align))| {
                let class = if *align == Align::Left { " class=\"text\"" } else { "" };
                format!("<{tag}{class}>{}</{tag}>", self.cell(content))
            });
            format!("<tr>{}</tr>\n", cells.collect::<String>())
        };
        let head = row("th", &mut columns.iter().map(|(name, _)| name));
        let body: String = rows.iter().map(|cells| row("td", &mut cells.iter())).collect();
        format!(
            "<div class=\"wide\" tabindex=\"0\"><table>\n<thead>{head}</thead>\n<tbody>\n{body}</tbody>\n</table></div>\n"
        )
    }

    fn cell(&self, cell: &Cell) -> String {
        let mut lines: Vec<String> = cell.lines.iter().map(|line| escaped(line)).collect();
        if let Some(first) = lines.first_mut() {
            if let Some(link) = &cell.link {
                *first =
                    format!("<a href=\"{}\">{first}</a>", link.address(&self.root, FRONT_HTML));
            }
            if cell.strong {
                *first = format!("<strong>{first}</strong>");
            }
        }
        lines.join("<br>")
    }
}

pub(super) fn escaped(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;")];
    entities.into_iter().fold(printable(text), |text, (mark, entity)| text.replace(mark, entity))
}
