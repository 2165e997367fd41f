//! A picture as SVG and as PNG.

use std::error::Error;

use plotters::prelude::{BitMapBackend, DrawingBackend, IntoDrawingArea, SVGBackend};
use serde::Serialize;

use super::canvas::{self, Area, Drawn, PAPER, Pixel, px};
use super::heading::Heading;
use super::{Plot, SCALE, Strips, draw};
use crate::words::printable;

type Failure = Box<dyn Error + Send + Sync>;

pub(crate) enum Picture {
    Plot(Plot),
    Strips(Strips),
}

impl From<Plot> for Picture {
    fn from(plot: Plot) -> Self {
        Self::Plot(plot)
    }
}

impl From<Strips> for Picture {
    fn from(strips: Strips) -> Self {
        Self::Strips(strips)
    }
}

/// What a drawing is laid out for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Screen {
    Desk,
    Phone,
}

impl Screen {
    /// Without its ending. No picture's own name has a dot.
    pub fn file(self, picture: &str) -> String {
        match self {
            Self::Desk => picture.to_owned(),
            Self::Phone => format!("{picture}.phone"),
        }
    }
}

pub(crate) struct Drawing {
    pub screen: Screen,
    pub width: u32,
    pub height: u32,
    /// It follows the reader's choice of light or dark.
    pub svg: String,
    pub spots: Vec<Spot>,
}

/// A place in a drawing that has figures to show, in the pixels of a page.
#[derive(Serialize)]
pub(crate) struct Spot {
    x: i32,
    y: i32,
    /// How far it extends to each side.
    #[serde(skip_serializing_if = "Option::is_none")]
    reach: Option<i32>,
    text: String,
}

impl Spot {
    pub(super) fn new((x, y): Pixel, text: &str) -> Self {
        let text = text.lines().map(printable).collect::<Vec<_>>().join("\n");
        Self { x: x / px(1), y: y / px(1), reach: None, text }
    }

    pub(super) fn is_at(&self, (x, y): Pixel) -> bool {
        (self.x, self.y) == (x / px(1), y / px(1))
    }

    pub(super) fn reaching(self, reach: i32) -> Self {
        Self { reach: Some(reach / px(1)), ..self }
    }
}

impl Picture {
    /// For readers who cannot see it.
    pub fn description(&self) -> String {
        let Heading { title, subtitle, .. } = self.heading();
        format!("{title}. {subtitle}")
    }

    pub fn svg(&self, screen: Screen) -> Result<Drawing, Failure> {
        let (width, height) = self.size(screen);
        let mut svg = String::new();
        let spots = self.draw(
            &SVGBackend::with_string(&mut svg, (width, height)).into_drawing_area(),
            screen,
        )?;
        let (_, body) = svg.split_once('>').ok_or("the SVG has no tag")?;
        let svg = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{}\" height=\"{}\" \
             viewBox=\"0 0 {width} {height}\" stroke-linejoin=\"round\">\n<style>{}</style>{body}",
            width / SCALE,
            height / SCALE,
            canvas::dark_style(),
        );
        Ok(Drawing { screen, width: width / SCALE, height: height / SCALE, svg, spots })
    }

    pub fn png(&self) -> Result<Vec<u8>, Failure> {
        let (width, height) = self.size(Screen::Desk);
        let mut pixels = vec![0; (width * height * 3) as usize];
        let bitmap = BitMapBackend::with_buffer(&mut pixels, (width, height));
        self.draw(&bitmap.into_drawing_area(), Screen::Desk)?;
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, width, height);
        encoder.set_color(png::ColorType::Rgb);
        // Flat colours compress well unfiltered, and trying the filters takes most of the time.
        encoder.set_deflate_compression(png::DeflateCompression::Level(2));
        encoder.set_filter(png::Filter::NoFilter);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&pixels)?;
        writer.finish()?;
        Ok(file)
    }

    fn heading(&self) -> Heading<'_> {
        match self {
            Self::Plot(plot) => plot.heading(),
            Self::Strips(strips) => strips.heading(),
        }
    }

    fn size(&self, screen: Screen) -> (u32, u32) {
        // GitHub's column is a little wider than 800.
        let width = match (screen, self) {
            (Screen::Phone, _) => 380 * SCALE,
            (Screen::Desk, Self::Plot(_)) => 640 * SCALE,
            (Screen::Desk, Self::Strips(_)) => 800 * SCALE,
        };
        let body = match self {
            Self::Plot(_) => draw::BODY,
            Self::Strips(strips) => strips.height(screen),
        };
        (width, (self.heading().height(width as i32) + body) as u32)
    }

    fn draw<B: DrawingBackend>(&self, area: &Area<B>, screen: Screen) -> Drawn<B, Vec<Spot>> {
        area.fill(&PAPER)?;
        let top = self.heading().draw(area)?;
        let spots = match self {
            Self::Plot(plot) => plot.draw(area, top)?,
            Self::Strips(strips) => strips.draw(area, top, screen)?,
        };
        area.present()?;
        Ok(spots)
    }
}
