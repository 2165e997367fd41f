//! Pictures: what one shows, and its files. They are the same bytes on every machine, so the font is
//! built in, and logarithms do not come from the system's library.

mod axis;
mod canvas;
mod draw;
mod files;
mod heading;
mod strips;

pub(crate) use axis::Axis;
pub(crate) use files::{Drawing, Picture, Screen};
pub(crate) use strips::{Band, Crossing, Strip, StripCell, Strips};

/// Every picture is drawn this many times as fine, since plotters rounds to whole pixels.
const SCALE: u32 = 2;

/// The colours that can be told apart.
pub(crate) const MOST_TRACES: usize = canvas::COLOURS.len();

/// The styles of the card's side and the CPU's, and a grey for neither.
pub(crate) const CARD: usize = 0;
pub(crate) const CPU: usize = 1;
pub(crate) const NEITHER: usize = 6;

pub(crate) struct Plot {
    pub title: String,
    pub subtitle: String,
    pub x: Axis,
    pub y: Axis,
    pub content: Content,
}

pub(crate) enum Content {
    Lines {
        traces: Vec<Trace>,
        /// Stretches of x to shade. One with no stretch is only a line of the legend.
        marks: Vec<(String, Option<(f64, f64)>)>,
        /// The corners of a line to read the traces against. Those beyond an axis lie at its end.
        guide: Vec<(f64, f64)>,
    },
    /// Points that no line joins, and a region to shade: its name, and its lower edge from left to right.
    Scatter { traces: Vec<Trace>, region: Option<(String, Vec<(f64, f64)>)> },
    /// A bar at each whole y, cut into the named parts.
    Bars { parts: Vec<String>, bars: Vec<Bar> },
}

pub(crate) struct Bar {
    /// Each part's length, and its figures in words.
    pub parts: Vec<(f64, String)>,
    /// Written at its end.
    pub total: String,
}

pub(crate) struct Trace {
    pub label: String,
    /// Below [`MOST_TRACES`]. It decides the colour and the marker.
    pub style: usize,
    /// Drawn dashed, with hollow markers.
    pub imported: bool,
    pub points: Vec<Sample>,
}

#[derive(Clone)]
pub(crate) struct Sample {
    pub x: f64,
    pub y: f64,
    pub interval: Option<(f64, f64)>,
    /// Its figures in words, which the site shows on hover.
    pub note: String,
}

impl Trace {
    /// Every y that the plot must have room for.
    pub fn heights(&self) -> impl Iterator<Item = f64> {
        let ends = |p: &Sample| p.interval.unwrap_or((p.y, p.y));
        self.points.iter().flat_map(move |p| [p.y, ends(p).0, ends(p).1])
    }
}
