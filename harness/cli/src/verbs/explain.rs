//! `bench explain`: what a call does, counted and not timed.

use overtake_array::{Cost, Port, Program, text};
use overtake_opencl::{Facts, Kernel, LaunchPlan};
use overtake_plan::{Head, Pooled, Product, RowWise, Stage};
use overtake_report::{Align, grid, paragraph};

use super::{Inspected, Inspection};
use crate::{Outcome, Status, output};

pub fn run(args: &Inspection) -> Outcome {
    let inspected = args.resolve()?;
    let Inspected { title, program, fused, facts, call, offered, .. } = &inspected;
    let plan = &call.plan;
    let cost = program.cost();
    let mut text = paragraph(&format!("{title}, with kernels for {}", facts.name));
    text += &format!("\n{}\n", arrays(program));
    text.extend(pipeline(call, &cost, *offered).iter().map(|line| paragraph(line)));
    text += "\n";
    for (index, stage) in plan.stages.iter().enumerate() {
        text += &paragraph(&format!("stage {}: {}", index + 1, plan.formula(program, stage)));
        text.extend(inspected.lines(stage).iter().map(|line| paragraph(&format!("  from {line}"))));
        text += &paragraph(&format!(
            "  {}, moving {}",
            work(stage),
            text::bytes(plan.stage_bytes(stage))
        ));
        let launch_words =
            call.chain_rows.is_none().then(|| format!("; {}", launched(&call.kernels[index])));
        text += &paragraph(&format!(
            "  opencl: {}{}",
            call.templates[index],
            launch_words.unwrap_or_default()
        ));
    }
    let launches = call.chunks() * call.kernels.iter().flat_map(Kernel::launches).count();
    let [up, back, scratch, resident] =
        [cost.fresh_bytes, cost.output_bytes, call.scratch_bytes(), cost.resident_bytes]
            .map(text::bytes);
    let numbers: usize =
        program.residents().iter().map(|port| port.shape.iter().product::<usize>()).sum();
    let intensity = cost.operations as f64 / cost.fresh_bytes.max(1) as f64;
    let totals = [
        format!("Launches: {launches}. Operations: {}.", text::count(cost.operations)),
        format!(
            "Per call: {up} up and {back} back, so {} operations per uploaded byte.",
            text::figure(intensity)
        ),
        format!(
            "On the device: {} in {resident} resident, and {scratch} of scratch; {} in all.",
            text::counted(numbers as u64, "number"),
            text::bytes(call.device_bytes())
        ),
        match RowWise::analyse(program) {
            Some(_) => {
                "Rows are independent, so the batch may be cut into tiles or chunks.".to_owned()
            }
            None => "Rows are not independent, so a call is never cut.".to_owned(),
        },
    ];
    text += "\n";
    text.extend(totals.iter().map(|line| paragraph(line)));
    text += &format!("\n{}", both_ways(fused, facts));
    output::print(&text)?;
    Ok(Status::Done)
}

/// The whole batch's stages with fusion and without.
fn both_ways(fused: &Program, facts: &Facts) -> String {
    let rows =
        [("fused", fused), ("--no-fuse", &fused.clone().unfused())].map(|(name, program)| {
            let plan = overtake_opencl::plan(program, facts);
            let counts = [plan.stages.len() as u64, program.cost().operations].map(text::count);
            [name.to_owned()]
                .into_iter()
                .chain(counts)
                .chain([text::bytes(plan.moved_bytes())])
                .collect()
        });
    let counts = ["stages", "operations", "bytes moved"].map(|name| (name, Align::Right));
    grid(&[&[("plan", Align::Left)], &counts[..]].concat(), &rows)
}

/// How a call is cut, and what each piece goes through.
fn pipeline(call: &LaunchPlan, cost: &Cost, offered: usize) -> Vec<String> {
    let chunks = call.chunks();
    let rows = call.chunk_rows.min(call.batch);
    let [up, back] = [cost.fresh_bytes, cost.output_bytes]
        .map(|all| text::bytes(all / call.batch as u64 * rows as u64));
    let kernels = text::counted(call.kernels.len() as u64, "kernel");
    let steps = format!("upload {up} → {kernels} → read back {back}");
    let overlap = format!(
        "dealt to {} queues, so that one's transfers overlap another's kernels",
        call.queues()
    );
    let mut lines = vec![match (chunks, call.burst) {
        _ if call.in_place => format!(
            "Pipeline: {kernels} on the host's own buffers. Memory is unified, so nothing is copied."
        ),
        (1, 1) => format!("Pipeline: {steps}."),
        (1, batches) => format!("Pipeline: {batches} batches, {overlap}. Each is: {steps}."),
        _ => format!(
            "Pipeline: {chunks} chunks of {}, {overlap}. Each is: {steps}.",
            text::counted(rows as u64, "row")
        ),
    }];
    lines.extend(match call.chain_rows {
        Some(rows) => Some(format!(
            "The stages share one kernel, {}. Each group takes {} through them all, and the sizes below are a group's.",
            launched(&call.kernels[0]),
            text::counted(rows as u64, "row"),
        )),
        None => (chunks > 1).then(|| "The sizes below are a chunk's.".to_owned()),
    });
    lines.extend((offered > 1).then(|| {
        format!(
            "This is the first of {offered} schedules; a run times them, and keeps the fastest."
        )
    }));
    lines
}

fn launched(kernel: &Kernel) -> String {
    let groups = text::counted(kernel.groups as u64, "group");
    let count = kernel.launches().count();
    let launches = if count == 1 { "one launch".to_owned() } else { format!("{count} launches") };
    format!("{groups} of {} in {launches}", kernel.group)
}

fn arrays(program: &Program) -> String {
    let role = |port: &Port| {
        let updated = program.updates().iter().any(|update| update.state == port.value);
        if updated { "state" } else { "resident" }
    };
    let fresh = program.fresh().into_iter().map(|port| ("fresh", port));
    let residents = program.residents().into_iter().map(|port| (role(&port), port));
    let outputs = program.outputs().into_iter().map(|port| ("output", port));
    let rows = fresh.chain(residents).chain(outputs).map(|(role, port)| {
        let shape = format!("{}{:?}", port.dtype, port.shape);
        let bytes = text::bytes(port.bytes() as u64);
        vec![port.name, role.to_owned(), shape, bytes]
    });
    let columns = [
        ("array", Align::Left),
        ("role", Align::Left),
        ("type", Align::Left),
        ("size", Align::Right),
    ];
    grid(&columns, &rows.collect::<Vec<_>>())
}

fn work(stage: &Stage) -> String {
    let count = |n: usize| text::count(n as u64);
    let rows = text::counted(stage.rows as u64, "row");
    let cells = text::counted((stage.rows * stage.columns) as u64, "cell");
    let product = |p: &Product, n: usize| {
        let products = text::counted(p.batches as u64, "product");
        format!("{products} of {} × {1} by {1} × {2}", count(p.m), count(p.k), count(n))
    };
    match &stage.head {
        None if stage.expr.is_row_wise() => {
            format!("row-wise over {rows} of {}", count(stage.columns))
        }
        None => format!("elementwise over {cells}"),
        Some(Head::Previous) => {
            format!("elementwise over {cells}, in place")
        }
        Some(Head::Reduce(r)) => format!("reduces {rows} of {}", count(r.length)),
        Some(Head::Product(p)) => product(p, stage.columns),
        Some(Head::Pooled(Pooled { product: p, length, .. })) => {
            format!("{}, never stored", product(p, *length))
        }
        Some(Head::Attention(a)) => format!("attention of {rows} over {} keys", count(a.keys)),
        Some(Head::Rank(r)) => {
            format!("the best {} in {rows} of {}", count(stage.columns), count(r.length))
        }
    }
}
