//! The tables of a run that measured each point twice: with and without fusion, or in a sparse and a
//! dense form.

use overtake_array::{EngineRole, Point, text};
use overtake_measure::analysis::{self, Figures, Summary, Verdict};

use crate::document::Block;
use crate::peer_tables::{shown_flags, table};
use crate::terminal::layout::Align::{Left, Right};
use crate::words::factor;

pub(crate) fn tables(summary: &Summary) -> Vec<(String, Block)> {
    let fusion = Twins::of(summary, Point::UNFUSED).map(|twins| {
        let caption = "What fusion bought: how many times as fast a call is as the same call unfused, with its 95% interval; and the kernels alone, by the device's timer:";
        (caption.to_owned(), twins.gains("unfused"))
    });
    let sparsity = Twins::of(summary, Point::DENSE_FORM).map(|twins| {
        let caption = "How many times as fast the sparse form's call is as the dense one's, with its 95% interval; and the kernels alone, by the device's timer:";
        [("Where the sparse form beats the dense one:".to_owned(), twins.onsets()), (caption.to_owned(), twins.gains("dense"))]
    });
    fusion.into_iter().chain(sparsity.into_iter().flatten()).collect()
}

struct Twins<'a> {
    summary: &'a Summary,
    switch: &'static str,
    /// Those without the switch that have a twin with it.
    points: Vec<&'a Point>,
}

impl<'a> Twins<'a> {
    fn of(summary: &'a Summary, switch: &'static str) -> Option<Self> {
        let points = summary.points.iter().map(|(point, _)| point);
        let has_twin = |point: &&Point| {
            point.get(switch).is_none() && summary.cost(&(*point).clone().with(switch, 1)).is_some()
        };
        let points: Vec<&Point> = points.filter(has_twin).collect();
        (!points.is_empty()).then_some(Self { summary, switch, points })
    }

    /// The point's own figures, and its twin's.
    fn both(&self, point: &Point, engine: &str) -> Option<(&'a Figures, &'a Figures)> {
        let twin = self.summary.figures(&point.clone().with(self.switch, 1), engine);
        self.summary.figures(point, engine).zip(twin)
    }

    fn flags(&self) -> Vec<&'a str> {
        shown_flags(self.summary).into_iter().filter(|&flag| flag != self.switch).collect()
    }

    /// `twin` heads the column of the twins' kernels.
    fn gains(&self, twin: &str) -> Block {
        let [cpu, device] = [EngineRole::Tuned, EngineRole::Device]
            .map(|role| self.summary.with_role(role).next().unwrap_or_default());
        let names = [
            format!("{cpu} call"),
            format!("{device} call"),
            "its kernels".into(),
            twin.into(),
            "ratio".into(),
        ];
        Block::Table(table(
            &self.flags(),
            &self.points,
            names.map(|name| (name, Right)).into(),
            |point| {
                let call = |engine| {
                    let (plain, twin) = self.both(point, engine)?;
                    analysis::speedup(&twin.rounds, &plain.rounds)
                        .map(|gain| factor(gain.median, gain.interval))
                };
                let kernels = self.both(point, device).and_then(|(plain, twin)| {
                    Some((plain.profiled?.kernel, twin.profiled?.kernel))
                });
                vec![
                    call(cpu),
                    call(device),
                    kernels.map(|(plain, _)| plain.to_string()),
                    kernels.map(|(_, twin)| twin.to_string()),
                    kernels.map(|(plain, twin)| factor(twin.as_f64() / plain.as_f64(), None)),
                ]
            },
        ))
    }

    /// For each series and engine, the size from which every point beats its twin.
    fn onsets(&self) -> Block {
        let summary = self.summary;
        let axis = &summary.header.axis;
        let series: Vec<&[&Point]> =
            self.points.chunk_by(|a, b| summary.locate(a).0 == summary.locate(b).0).collect();
        let engines: Vec<&str> =
            summary.cpu_engines().chain(summary.with_role(EngineRole::Device)).collect();
        let flags: Vec<&str> = self.flags().into_iter().filter(|flag| flag != axis).collect();
        let firsts: Vec<&Point> = series.iter().map(|points| points[0]).collect();
        let names = engines.iter().map(|engine| (format!("on {engine}"), Left)).collect();
        Block::Table(table(&flags, &firsts, names, |first| {
            let points =
                series.iter().find(|points| points[0] == first).copied().unwrap_or_default();
            engines.iter().map(|engine| self.onset(points, engine)).collect()
        }))
    }

    fn onset(&self, points: &[&Point], engine: &str) -> Option<String> {
        let judged = points.iter().filter_map(|point| {
            let (plain, twin) = self.both(point, engine)?;
            let interval = analysis::speedup(&twin.rounds, &plain.rounds)?.interval?;
            Some((self.summary.locate(point).1, Verdict::of(interval) == Verdict::Gpu))
        });
        let judged: Vec<(u64, bool)> = judged.collect();
        let axis = &self.summary.header.axis;
        Some(match judged.iter().rev().take_while(|(_, wins)| *wins).last() {
            Some(&(size, _)) => format!("from {axis} {}", text::count(size)),
            None => format!("not at {axis} {}", text::count(judged.last()?.0)),
        })
    }
}
