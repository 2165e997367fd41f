//! The pictures that the pages refer to, and the names of files.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::Failure;
use crate::document::Block;
use crate::plot::{Drawing, Picture, Screen};

/// Leaves room for endings and numbers within any file system's limit.
const LONGEST_NAME: usize = 120;

#[derive(Default)]
pub(super) struct Gallery {
    names: Names,
    pictures: Vec<(String, Picture)>,
}

#[derive(Default)]
pub(super) struct Drawn {
    /// By path under reports/.
    pub files: BTreeMap<String, Vec<u8>>,
    /// By the picture's name.
    pub drawings: BTreeMap<String, Vec<Drawing>>,
}

impl Gallery {
    pub fn add(&mut self, wanted: &str, picture: impl Into<Picture>) -> Block {
        let picture = picture.into();
        let name = self.names.claim(wanted);
        let description = picture.description();
        self.pictures.push((name.clone(), picture));
        Block::Figure { name, description }
    }

    pub fn draw(self) -> Result<Drawn, Failure> {
        let each = self.pictures.into_par_iter().map(|(name, picture)| {
            let drawings =
                [Screen::Desk, Screen::Phone].into_iter().map(|screen| picture.svg(screen));
            Ok((name, drawings.collect::<Result<Vec<_>, _>>()?, picture.png()?))
        });
        let mut drawn = Drawn::default();
        for (name, mut drawings, png) in each.collect::<Result<Vec<_>, Failure>>()? {
            for drawing in &mut drawings {
                let file = format!("plots/{}.svg", drawing.screen.file(&name));
                drawn.files.insert(file, std::mem::take(&mut drawing.svg).into_bytes());
            }
            drawn.files.insert(format!("plots/{name}.png"), png);
            drawn.drawings.insert(name, drawings);
        }
        Ok(drawn)
    }
}

/// Names that need no escaping as a file's, in a link or as an HTML id, and that never collide.
/// None has a dot.
#[derive(Default)]
pub(super) struct Names(BTreeSet<String>);

impl Names {
    pub fn claim(&mut self, wanted: &str) -> String {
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
