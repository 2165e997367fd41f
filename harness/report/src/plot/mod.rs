//! Plots: what one shows, and its two files. Both are the same bytes on every machine, so the font
//! is built in, and logarithms do not come from the system's library.

mod axis;
mod canvas;
mod draw;

use std::error::Error;

pub(crate) use axis::Axis;
use plotters::prelude::{BitMapBackend, IntoDrawingArea, SVGBackend};

/// As a page shows it.
pub(crate) const WIDTH: u32 = 640;
pub(crate) const HEIGHT: u32 = 440;

/// Both files are drawn this many times as fine, since plotters rounds to whole pixels.
const SCALE: u32 = 2;

/// The colours that can be told apart.
pub(crate) const MOST_TRACES: usize = canvas::COLOURS.len();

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
    /// A bar at each whole y, cut into the named parts, with a note at its end.
    Bars { parts: Vec<String>, bars: Vec<(Vec<f64>, String)> },
}

pub(crate) struct Trace {
    pub label: String,
    /// Below [`MOST_TRACES`]. It decides the colour and the marker.
    pub style: usize,
    /// Drawn dashed, with hollow markers.
    pub imported: bool,
    pub points: Vec<Sample>,
}

#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub x: f64,
    pub y: f64,
    pub interval: Option<(f64, f64)>,
}

impl Trace {
    /// Every y that the plot must have room for.
    pub fn heights(&self) -> impl Iterator<Item = f64> {
        let ends = |p: &Sample| p.interval.unwrap_or((p.y, p.y));
        self.points.iter().flat_map(move |p| [p.y, ends(p).0, ends(p).1])
    }
}

type Failure = Box<dyn Error + Send + Sync>;

impl Plot {
    /// It follows the reader's choice of light or dark.
    pub fn svg(&self) -> Result<String, Failure> {
        let (mut svg, size) = (String::new(), (WIDTH * SCALE, HEIGHT * SCALE));
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        draw::draw(self, &area).and_then(|()| area.present())?;
        drop(area);
        let (_, body) = svg.split_once('>').ok_or("the SVG has no tag")?;
        Ok(format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{HEIGHT}\" \
             viewBox=\"0 0 {} {}\" stroke-linejoin=\"round\">\n<style>{}</style>{body}",
            size.0,
            size.1,
            canvas::dark_style(),
        ))
    }

    pub fn png(&self) -> Result<Vec<u8>, Failure> {
        let (width, height) = (WIDTH * SCALE, HEIGHT * SCALE);
        let mut pixels = vec![0; (width * height * 3) as usize];
        let area = BitMapBackend::with_buffer(&mut pixels, (width, height)).into_drawing_area();
        draw::draw(self, &area).and_then(|()| area.present())?;
        drop(area);
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, width, height);
        encoder.set_color(png::ColorType::Rgb);
        // Flat colours compress well unfiltered, and trying the filters takes most of the time.
        encoder.set_deflate_compression(png::DeflateCompression::Level(3));
        encoder.set_filter(png::Filter::NoFilter);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&pixels)?;
        writer.finish()?;
        Ok(file)
    }
}
