//! Writes a whole row-wise program as one kernel, in which each group takes a tile of the batch's
//! rows through every stage.

use overtake_plan::{BufferId, Head, Place, Plan};

use super::expression::Writer;
use super::functions::stored_name;
use super::kernel::Kernel;
use super::namespace::numbered;
use super::placement::Placement;
use super::stage::{defines, multiply_halves, needs_wide_indices, opening, specialised};
use super::template::{Fitting, Template};

/// More stages take too long to compile, and more buffers pass OpenCL's limit on arguments.
const MOST_STAGES: usize = 64;
const MOST_BUFFERS: usize = 100;

/// Local memory that is left to the driver, which keeps some for itself.
const DRIVERS_BYTES: usize = 256;

pub(crate) struct Chain {
    pub kernel: Kernel,
    /// By buffer: its bytes of device memory, which are none if it is local.
    pub bytes: Vec<usize>,
    /// The words for each stage's template.
    pub stages: Vec<String>,
}

impl Chain {
    /// `plan` is for one of `tiles`. `None` if its stages cannot share a kernel.
    pub fn write(plan: &Plan, tiles: usize, fitting: Fitting<'_>) -> Option<Self> {
        let fits = |stage: &overtake_plan::Stage| {
            !matches!(
                stage.head,
                Some(
                    Head::Rank(_)
                        | Head::Pooled(_)
                        | Head::Scatter(_)
                        | Head::Grouping(_)
                        | Head::Grouped(_)
                )
            ) && !matches!(&stage.head, Some(Head::Product(product)) if plan.is_mixed(product))
                && !needs_wide_indices(plan, stage)
        };
        let small = plan.stages.len() <= MOST_STAGES && plan.buffers.len() <= MOST_BUFFERS;
        if !(small && plan.stages.iter().all(fits) && multiply_halves(plan, &plan.stages).is_some())
        {
            return None;
        }
        let mut placements: Vec<Placement> = plan.buffers.iter().map(in_global_memory).collect();
        // A template does not depend on where scratch lies, only its source does.
        let templates: Vec<_> = stages(plan, &placements, fitting).map(|stage| stage.0).collect();
        let shared = templates.iter().map(|m| m.shared).max()?.max(1).next_multiple_of(4);
        let room = (fitting.facts.local_bytes as usize).checked_sub(4 * shared + DRIVERS_BYTES)?;
        let group = fitting.group();
        if templates.iter().any(|template| template.group != group) {
            return None;
        }
        keep_local(plan, room, &mut placements);

        let work = templates.iter().zip(&plan.stages).map(|(template, stage)| {
            ((template.groups * template.cells_per_group) as u64)
                .saturating_mul(stage.work_per_cell())
        });
        let bytes =
            plan.buffers.iter().zip(&placements).map(|(buffer, &placement)| match placement {
                Placement::Local => 0,
                Placement::Global { pitch } => {
                    buffer.bytes().max(buffer.dtype.bytes(tiles * pitch))
                }
            });
        let kernel = Kernel {
            source: source(plan, &placements, shared, fitting),
            schedule: format!("chain of {} stages", plan.stages.len()),
            stages: (0..plan.stages.len()).collect(),
            buffers: (0..placements.len())
                .filter(|&id| placements[id] != Placement::Local)
                .collect(),
            numbers: Vec::new(),
            size: tiles as u64,
            group,
            groups: tiles,
            groups_per_launch: fitting.groups_per_launch(group, work.fold(1, u64::saturating_add)),
        };
        let stages = templates.into_iter().map(|template| template.schedule).collect();
        Some(Self { kernel, bytes: bytes.collect(), stages })
    }
}

fn in_global_memory(buffer: &overtake_plan::Buffer) -> Placement {
    let pitch = match buffer.place {
        Place::Resident(_) | Place::State(_) => 0,
        Place::Fresh(_) | Place::Output(_) => buffer.elements,
        Place::Scratch => buffer.elements.next_multiple_of(4),
    };
    Placement::Global { pitch }
}

/// Gives `room` bytes of local memory to the scratch that the stages read most.
fn keep_local(plan: &Plan, mut room: usize, placements: &mut [Placement]) {
    let mut scratch: Vec<BufferId> =
        (0..placements.len()).filter(|&id| plan.buffers[id].place == Place::Scratch).collect();
    scratch.sort_by_cached_key(|id| {
        let readers = plan.stages.iter().filter(|stage| stage.reads().contains(id));
        std::cmp::Reverse(
            readers.map(|s| (s.rows * s.columns) as u64 * s.work_per_cell()).sum::<u64>(),
        )
    });
    for id in scratch {
        if let Some(left) = room.checked_sub(plan.buffers[id].bytes().next_multiple_of(32)) {
            room = left;
            placements[id] = Placement::Local;
        }
    }
}

/// Each stage's template, source and buffers.
fn stages<'a>(
    plan: &'a Plan,
    placements: &'a [Placement],
    fitting: Fitting<'a>,
) -> impl Iterator<Item = (Template, String, Vec<BufferId>)> + 'a {
    plan.stages.iter().map(move |stage| {
        let writer = Writer::new(plan, stage, false, Some(placements));
        let (template, text) = specialised(stage, stage, fitting, &writer);
        (template, text, writer.buffers())
    })
}

fn source(plan: &Plan, placements: &[Placement], shared: usize, fitting: Fitting<'_>) -> String {
    let mut source = opening(plan, &plan.stages, false, fitting.facts);
    let mut calls = Vec::new();
    for ((template, text, buffers), number) in stages(plan, placements, fitting).zip(1..) {
        source += &format!("// ---- Stage {number} ----\n\n{}\n", numbered(&text, number));
        let buffers: String = buffers.iter().map(|id| format!("b{id}, ")).collect();
        let Template { groups, size, .. } = template;
        calls.push(format!(
            "STAGE({groups}, work_{number}({buffers}{size}, group, (__local real *)shared))"
        ));
    }
    let mut parameters = Vec::new();
    let mut pointers = Vec::new();
    for (id, (buffer, &placement)) in plan.buffers.iter().zip(placements).enumerate() {
        let dtype = stored_name(buffer.dtype);
        if placement == Placement::Local {
            let fours = buffer.bytes().div_ceil(plan.precision.wide().bytes(4));
            pointers.push(format!(
                "__local real4 all{id}[{fours}]; __local {dtype} *b{id} = (__local {dtype} *)all{id};"
            ));
            continue;
        }
        // A compiler may move the reads of a `restrict` buffer past a barrier.
        let written = matches!(buffer.place, Place::Scratch | Place::Output(_));
        let (access, qualifier) = if written { ("", "") } else { ("const ", "restrict ") };
        parameters.push(format!("__global {access}{dtype} *{qualifier}all{id}"));
        pointers.push(format!(
            "__global {access}{dtype} *b{id} = all{id} + tile * {};",
            placement.pitch()
        ));
    }
    let constants = defines(&[
        ("CHAIN_GROUP", fitting.group().to_string()),
        ("CHAIN_SHARED", shared.to_string()),
        ("CHAIN_BUFFERS", parameters.join(", \\\n    ")),
        ("HOMES", pointers.join(" \\\n    ")),
        ("STAGES", calls.join(" \\\n    ")),
    ]);
    format!("{source}{constants}\n{}", include_str!("../kernels/chain.cl"))
}
