//! Laying a plot out. Every margin is measured from the text that goes in it.

use std::ops::Range;

use plotters::prelude::{ChartBuilder, Color, DrawingBackend, PathElement, Polygon, Rectangle};

use super::canvas::{
    Area, COLOURS, Drawn, FAINT, GRID, INK, MARGIN, Pixel, SHADE, TEXT, fitted, font, marker, px,
    stroke, width, write,
};
use super::files::Spot;
use super::heading::{Heading, Swatch};
use super::{Axis, Bar, CARD, Content, Plot, Trace};

/// Of the axes and their labels, below the heading.
pub(super) const BODY: i32 = px(352);

/// How much of a region's colour shows.
const WASH: f64 = 0.1;

type Place<'a> = &'a dyn Fn(f64, f64) -> Pixel;

impl Plot {
    pub(super) fn heading(&self) -> Heading<'_> {
        let legend = match &self.content {
            Content::Lines { traces, marks, .. } => {
                let marks = marks.iter().map(|(label, stretch)| {
                    (stretch.map_or(Swatch::Nothing, |_| Swatch::Patch(FAINT, SHADE)), &label[..])
                });
                traces
                    .iter()
                    .map(|each| (Swatch::Line(each), &each.label[..]))
                    .chain(marks)
                    .collect()
            }
            Content::Scatter { traces, region } => {
                let shaded = |label| (Swatch::Patch(COLOURS[CARD], 2.0 * WASH), label);
                let region = region.iter().map(|(label, _)| shaded(&label[..]));
                let dots = traces.iter().map(|each| (Swatch::Dot(each.style), &each.label[..]));
                dots.chain(region).collect()
            }
            Content::Bars { parts, .. } => {
                let patches = COLOURS.into_iter().map(|colour| Swatch::Patch(colour, 1.0));
                patches.zip(parts.iter().map(String::as_str)).collect()
            }
        };
        Heading { title: &self.title, subtitle: &self.subtitle, legend }
    }

    /// Draws all that lies below `top`.
    pub(super) fn draw<B: DrawingBackend>(&self, area: &Area<B>, top: i32) -> Drawn<B, Vec<Spot>> {
        let text = font(TEXT, &INK);
        let faint = font(TEXT, &FAINT);
        let widest =
            |axis: &Axis| axis.ticks.iter().map(|(_, t)| width(t, &text)).max().unwrap_or(0);
        let totals = match &self.content {
            Content::Bars { bars, .. } => bars.iter().map(|bar| width(&bar.total, &text)).max(),
            _ => None,
        };
        let left = widest(&self.y) + px(32);
        let right = totals.map_or(widest(&self.x) / 2, |width| width + px(8));
        let length = area.dim_in_pixel().0 as i32 - 2 * MARGIN - left - right;
        let x = self.x.spaced(length, |label| width(label, &text) + px(8));
        let mut chart = ChartBuilder::on(area)
            .margin(MARGIN)
            .margin_top(top)
            .margin_right(MARGIN + right)
            .x_label_area_size(px(44))
            .y_label_area_size(left)
            .build_cartesian_2d(x, self.y.clone())?;
        let mut mesh = chart.configure_mesh();
        mesh.bold_line_style(GRID.stroke_width(2)).axis_style(FAINT.stroke_width(2));
        mesh.label_style(text.clone()).axis_desc_style(faint.clone()).set_all_tick_mark_size(px(4));
        mesh.x_desc(fitted(&self.x.name, &faint, length + px(40)));
        mesh.y_desc(fitted(&self.y.name, &faint, px(280)));
        if totals.is_some() {
            mesh.disable_y_mesh();
        }
        mesh.draw()?;

        self.draw_content(
            area,
            &|x, y| chart.backend_coord(&(x, y)),
            chart.x_range(),
            chart.y_range(),
        )
    }

    /// Draws what lies within the axes, which span `across` and `up`.
    fn draw_content<B: DrawingBackend>(
        &self,
        area: &Area<B>,
        at: Place<'_>,
        across: Range<f64>,
        up: Range<f64>,
    ) -> Drawn<B, Vec<Spot>> {
        match &self.content {
            Content::Lines { traces, marks, guide } => {
                for (from, to) in marks.iter().filter_map(|(_, stretch)| *stretch) {
                    let left = at(from, up.end);
                    let right = at(to, up.start);
                    let corners = [(left.0 - px(1), left.1), (right.0 + px(1), right.1)];
                    area.draw(&Rectangle::new(corners, FAINT.mix(SHADE).filled()))?;
                }
                edge(area, guide, at)?;
                traces.iter().try_for_each(|trace| band(area, trace, at))?;
                for trace in traces {
                    let path = trace.points.iter().map(|p| at(p.x, p.y)).collect();
                    stroke(area, path, COLOURS[trace.style], trace.imported)?;
                }
                markers(area, traces, at)
            }
            Content::Scatter { traces, region } => {
                if let Some((_, lower)) = region {
                    let corner = at(across.end, up.end);
                    let outline = lower.iter().map(|&(x, y)| at(x, y)).chain([corner]);
                    let wash = COLOURS[CARD].mix(WASH).filled();
                    area.draw(&Polygon::new(outline.collect::<Vec<_>>(), wash))?;
                    edge(area, lower, at)?;
                }
                markers(area, traces, at)
            }
            Content::Bars { bars, .. } => stacks(area, bars, at),
        }
    }
}

fn edge<B: DrawingBackend>(area: &Area<B>, corners: &[(f64, f64)], at: Place<'_>) -> Drawn<B> {
    let mut path: Vec<Pixel> = corners.iter().map(|&(x, y)| at(x, y)).collect();
    path.dedup();
    if path.is_empty() { Ok(()) } else { area.draw(&PathElement::new(path, INK.stroke_width(3))) }
}

fn markers<B: DrawingBackend>(
    area: &Area<B>,
    traces: &[Trace],
    at: Place<'_>,
) -> Drawn<B, Vec<Spot>> {
    let mut spots = Vec::new();
    for trace in traces {
        for point in &trace.points {
            marker(area, at(point.x, point.y), trace.style, trace.imported)?;
            spots.push(Spot::new(at(point.x, point.y), &point.note));
        }
    }
    Ok(spots)
}

fn stacks<B: DrawingBackend>(area: &Area<B>, bars: &[Bar], at: Place<'_>) -> Drawn<B, Vec<Spot>> {
    let mut spots = Vec::new();
    for (bar, place) in bars.iter().zip(0..) {
        let y = f64::from(place);
        let mut start = 0.0;
        for ((length, note), colour) in bar.parts.iter().zip(COLOURS) {
            let corners = [at(start, y + 0.38), at(start + length, y - 0.38)];
            area.draw(&Rectangle::new(corners, colour.filled()))?;
            let reach = (corners[1].0 - corners[0].0) / 2;
            spots.push(Spot::new(at(start + length / 2.0, y), note).reaching(reach));
            start += length;
        }
        let end = at(f64::MAX, y);
        write(area, &bar.total, &font(TEXT, &INK), (end.0 + px(8), end.1))?;
    }
    Ok(spots)
}

/// Only between neighbours that both have an interval. One by itself gets a bar.
fn band<B: DrawingBackend>(area: &Area<B>, trace: &Trace, at: Place<'_>) -> Drawn<B> {
    let shade = COLOURS[trace.style].mix(SHADE).filled();
    for run in trace.points.chunk_by(|a, b| a.interval.is_some() == b.interval.is_some()) {
        let ends =
            run.iter().filter_map(|p| p.interval.map(|(low, high)| (at(p.x, low), at(p.x, high))));
        match ends.unzip::<_, _, Vec<_>, Vec<_>>() {
            (lows, _) if lows.is_empty() => {}
            (lows, highs) if lows.len() == 1 => {
                let corners = [(highs[0].0 - px(3), highs[0].1), (lows[0].0 + px(3), lows[0].1)];
                area.draw(&Rectangle::new(corners, shade))?;
            }
            (lows, highs) => {
                let outline: Vec<Pixel> = lows.into_iter().chain(highs.into_iter().rev()).collect();
                area.draw(&Polygon::new(outline, shade))?;
            }
        }
    }
    Ok(())
}
