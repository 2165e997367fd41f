//! `bench explain`: what a call does, counted and not timed.

use overtake_array::{Cost, Port, Program, text};
use overtake_opencl::{Facts, Kernel, LaunchPlan};
use overtake_plan::{Place, RowWise};
use overtake_report::{Align, grid, paragraph};

use super::{Inspected, Inspection};
use crate::{Outcome, Status, output};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inspection: Inspection,
    /// Run it, and show each stage's time on the device and on blas in place of the plan
    #[arg(long, conflicts_with = "batches")]
    profile: bool,
}

pub fn run(args: &Args) -> Outcome {
    let inspected = args.inspection.resolve()?;
    if args.profile {
        output::print(&paragraph(&inspected.title))?;
        return super::profile::run(&args.inspection, &inspected);
    }
    let Inspected { title, program, fused, facts, call, offered, .. } = &inspected;
    let plan = &call.plan;
    let cost = program.cost();
    let mut text = paragraph(&format!("{title}, with kernels for {}", facts.name));
    text += &format!("\n{}\n", arrays(program, call));
    text.extend(pipeline(call, &cost, *offered).iter().map(|line| paragraph(line)));
    text += "\n";
    for (index, stage) in plan.stages.iter().enumerate() {
        text += &paragraph(&format!("stage {}: {}", index + 1, plan.formula(program, stage)));
        text.extend(inspected.lines(stage).iter().map(|line| paragraph(&format!("  from {line}"))));
        text += &paragraph(&format!(
            "  {}, moving {}",
            stage.summary(),
            text::bytes(plan.stage_bytes(stage))
        ));
        let kernel = call.kernels.iter().find(|kernel| kernel.stages.contains(&index));
        let launch_words =
            kernel.filter(|_| call.chain_rows.is_none()).map(|kernel| match kernel.stages[..] {
                [first, ..] if first != index => format!("; in the launch of stage {}", first + 1),
                [_] => format!("; {}", launched(kernel)),
                _ => format!("; a {}, {}", kernel.schedule, launched(kernel)),
            });
        text += &paragraph(&format!(
            "  opencl: {}{}",
            call.templates[index],
            launch_words.unwrap_or_default()
        ));
    }
    let launches = call.chunks() * call.kernels.iter().flat_map(Kernel::launches).count();
    let uploaded = cost.fresh_bytes + call.weight_stream.uploaded_bytes();
    let [up, back, scratch, resident] = [
        uploaded,
        cost.output_bytes + call.weight_stream.returned_bytes(),
        call.scratch_bytes(),
        cost.resident_bytes,
    ]
    .map(text::bytes);
    let numbers: usize =
        program.residents().iter().map(|port| port.shape.iter().product::<usize>()).sum();
    let numbers = text::counted(numbers as u64, "number");
    let intensity = cost.operations as f64 / uploaded.max(1) as f64;
    let weights = match call.streams_weights() {
        true => format!(
            "{} resident, {} that streamed weights pass through",
            text::bytes(cost.resident_bytes.saturating_sub(call.host_weight_bytes())),
            text::bytes(call.weight_stream.slots.iter().sum::<usize>() as u64)
        ),
        false => format!("{numbers} in {resident} resident"),
    };
    let totals = [
        format!("Launches: {launches}. Operations: {}.", text::count(cost.operations)),
        format!(
            "Per call: {up} up and {back} back, so {} operations per uploaded byte.",
            text::figure(intensity)
        ),
        format!(
            "On the device: {weights}, and {scratch} of scratch; {} in all.",
            text::bytes(call.device_bytes())
        ),
        match overtake_report::smallest_card(call.device_bytes()) {
            _ if call.streams_weights() => streamed(call),
            Some(gigabytes) => format!("That fits a card of {gigabytes} GB or more."),
            None => "That fits no card of up to 24 GB.".to_owned(),
        },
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
        _ if call.over_link => {
            format!(
                "Pipeline: {kernels} on the host's own buffers, which they reach through the link."
            )
        }
        _ if call.in_place => format!(
            "Pipeline: {kernels} on the host's own buffers. Memory is unified, so nothing is copied."
        ),
        _ if call.streams_weights() => {
            format!(
                "Pipeline: {steps}. Streamed weights go up on a second queue, under the kernels before theirs."
            )
        }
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

fn streamed(call: &LaunchPlan) -> String {
    let stream = &call.weight_stream;
    format!(
        "On the host: {} of weights, which a call streams in {} through {}.",
        text::bytes(call.host_weight_bytes()),
        text::counted(stream.visits.len() as u64, "upload"),
        text::counted(stream.slots.len() as u64, "buffer"),
    )
}

fn arrays(program: &Program, call: &LaunchPlan) -> String {
    let streamed = call.weight_stream.buffers();
    let role = |(index, port): (usize, &Port)| {
        let updated = program.updates().iter().any(|update| update.state == port.value);
        let buffers = call.plan.buffers.iter().enumerate();
        let pieces = buffers.filter(|(_, buffer)| {
            [Place::Resident(index), Place::State(index)].contains(&buffer.place)
        });
        let (moving, staying): (Vec<_>, Vec<_>) = pieces.partition(|(id, _)| streamed.contains(id));
        match (updated, moving.is_empty(), staying.is_empty()) {
            (true, true, _) => "state",
            (true, false, _) => "streamed state",
            (false, true, _) => "resident",
            (false, false, true) => "streamed",
            (false, false, false) => "partly streamed",
        }
    };
    let fresh = program.fresh().into_iter().map(|port| ("fresh", port));
    let residents = program
        .residents()
        .into_iter()
        .enumerate()
        .map(|(index, port)| (role((index, &port)), port));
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
