//! Laying a plot out. The legend has rows of its own above the axes, so it never hides a point, and
//! every margin is measured from the text that goes in it.

use plotters::prelude::{
    ChartBuilder, Color, DrawingBackend, PathElement, Polygon, RGBColor, Rectangle,
};

use super::canvas::{
    Area, COLOURS, Drawn, FAINT, GRID, INK, PAPER, Pixel, fitted, font, marker, px, stroke, width,
    write,
};
use super::{Axis, Content, Plot, Trace, WIDTH};

const MARGIN: i32 = px(12);
const ROOM: i32 = px(WIDTH as i32) - 2 * MARGIN;
const TEXT: i32 = 16;
const ROW: i32 = px(20);
const SWATCH: i32 = px(26);

/// How much of a band's or a mark's colour shows.
const SHADE: f64 = 0.2;

enum Swatch<'a> {
    Trace(&'a Trace),
    Patch(RGBColor, f64),
    Nothing,
}

pub(super) fn draw<B: DrawingBackend>(plot: &Plot, area: &Area<B>) -> Drawn<B> {
    area.fill(&PAPER)?;
    let (title, text, faint) = (font(20, &INK), font(TEXT, &INK), font(TEXT, &FAINT));
    write(area, &fitted(&plot.title, &title, ROOM), &title, (MARGIN, px(20)))?;
    write(area, &fitted(&plot.subtitle, &faint, ROOM), &faint, (MARGIN, px(42)))?;
    let top = legend(area, &plot.content, px(68))?;

    let widest = |axis: &Axis| axis.ticks.iter().map(|(_, t)| width(t, &text)).max().unwrap_or(0);
    let right = match &plot.content {
        Content::Bars { bars, .. } => {
            bars.iter().map(|(_, note)| width(note, &text) + px(8)).max().unwrap_or(0)
        }
        Content::Lines { .. } => 0,
    };
    let mut chart = ChartBuilder::on(area)
        .margin(MARGIN)
        .margin_top(top)
        .margin_right(MARGIN + right.max(widest(&plot.x) / 2))
        .x_label_area_size(px(44))
        .y_label_area_size(widest(&plot.y) + px(32))
        .build_cartesian_2d(plot.x.clone(), plot.y.clone())?;
    let mut mesh = chart.configure_mesh();
    mesh.bold_line_style(GRID.stroke_width(2)).axis_style(FAINT.stroke_width(2));
    mesh.label_style(text.clone()).axis_desc_style(faint.clone()).set_all_tick_mark_size(px(4));
    mesh.x_desc(fitted(&plot.x.name, &faint, px(400))).y_desc(fitted(
        &plot.y.name,
        &faint,
        px(220),
    ));
    if matches!(plot.content, Content::Bars { .. }) {
        mesh.disable_y_mesh();
    }
    mesh.draw()?;

    let at = |x: f64, y: f64| chart.backend_coord(&(x, y));
    let (xs, ys) = (chart.x_range(), chart.y_range());
    match &plot.content {
        Content::Lines { traces, marks, guide } => {
            for (from, to) in marks.iter().filter_map(|(_, stretch)| *stretch) {
                let (left, right) = (at(from, ys.end), at(to, ys.start));
                let corners = [(left.0 - px(1), left.1), (right.0 + px(1), right.1)];
                area.draw(&Rectangle::new(corners, FAINT.mix(SHADE).filled()))?;
            }
            if !guide.is_empty() {
                let corners: Vec<Pixel> = guide.iter().map(|&(x, y)| at(x, y)).collect();
                area.draw(&PathElement::new(corners, INK.stroke_width(3)))?;
            }
            traces.iter().try_for_each(|trace| band(area, trace, &at))?;
            traces.iter().try_for_each(|trace| {
                line(area, trace, trace.points.iter().map(|p| at(p.x, p.y)).collect())
            })
        }
        Content::Bars { bars, .. } => {
            bars.iter().zip(0..).try_for_each(|((parts, note), place)| {
                let (y, mut start) = (f64::from(place), 0.0);
                for (part, colour) in parts.iter().zip(COLOURS) {
                    let corners = [at(start, y + 0.38), at(start + part, y - 0.38)];
                    area.draw(&Rectangle::new(corners, colour.filled()))?;
                    start += part;
                }
                let end = at(xs.end, y);
                write(area, note, &text, (end.0 + px(8), end.1))
            })
        }
    }
}

/// Returns the y below it.
fn legend<B: DrawingBackend>(area: &Area<B>, content: &Content, top: i32) -> Drawn<B, i32> {
    let entries: Vec<(Swatch<'_>, &String)> = match content {
        Content::Lines { traces, marks, .. } => {
            let shaded = |stretch: &Option<_>| {
                stretch.map_or(Swatch::Nothing, |_| Swatch::Patch(FAINT, SHADE))
            };
            let marks = marks.iter().map(|(label, stretch)| (shaded(stretch), label));
            traces.iter().map(|trace| (Swatch::Trace(trace), &trace.label)).chain(marks).collect()
        }
        Content::Bars { parts, .. } => {
            COLOURS.into_iter().map(|colour| Swatch::Patch(colour, 1.0)).zip(parts).collect()
        }
    };
    let (text, mut x, mut y) = (font(TEXT, &INK), MARGIN, top);
    for (swatch, label) in entries {
        let indent = if matches!(swatch, Swatch::Nothing) { 0 } else { SWATCH + px(6) };
        let label = fitted(label, &text, ROOM - indent);
        let length = indent + width(&label, &text);
        if x + length > MARGIN + ROOM {
            (x, y) = (MARGIN, y + ROW);
        }
        match swatch {
            Swatch::Trace(trace) => {
                stroke(area, vec![(x, y), (x + SWATCH, y)], COLOURS[trace.style], trace.imported)?;
                marker(area, (x + SWATCH / 2, y), trace.style, trace.imported)?;
            }
            Swatch::Patch(colour, shade) => {
                let corners = [(x, y - px(6)), (x + SWATCH, y + px(6))];
                area.draw(&Rectangle::new(corners, colour.mix(shade).filled()))?;
            }
            Swatch::Nothing => {}
        }
        write(area, &label, &text, (x + indent, y))?;
        x += length + px(16);
    }
    Ok(y + ROW)
}

/// Only between neighbours that both have an interval. One by itself gets a bar.
fn band<B: DrawingBackend>(
    area: &Area<B>,
    trace: &Trace,
    at: &dyn Fn(f64, f64) -> Pixel,
) -> Drawn<B> {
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

fn line<B: DrawingBackend>(area: &Area<B>, trace: &Trace, path: Vec<Pixel>) -> Drawn<B> {
    stroke(area, path.clone(), COLOURS[trace.style], trace.imported)?;
    path.into_iter().try_for_each(|point| marker(area, point, trace.style, trace.imported))
}
