//! A session. Either the batch is cut into row tiles, each taken through the whole plan while it is
//! in cache; or the threads share each stage in turn.

mod method;
mod pool;
pub(super) mod schedule;
mod split;
pub(super) mod target;

use std::collections::BTreeSet;
use std::time::Instant;

use overtake_array::{Array, EngineError, Port, Program, Schedule, Session, Setup, StageTime};
use overtake_plan::{Place, Plan, RowWise};

use crate::blas::elementwise::pass::Pass;
use crate::blas::gemm;
use crate::blas::gemm::packed;
use crate::blas::grid::memory::{Frame, Ports, Shared, Tile};
use crate::blas::grid::part::Part;
use crate::blas::stage::{self, Prepared, Workspace};
use crate::vector::convert::Narrow;
use pool::Pool;
use schedule::{PACKED, SPLIT_STAGES, TILE_ROWS};

pub(super) struct OnCpu {
    /// An input or an output holds those of a whole burst, one after another.
    ports: Ports,
    burst: usize,
    /// Under tiles, for a full one and then for a short last one if there is one.
    plans: Vec<Plan>,
    /// By plan and by stage.
    prepared: Vec<Vec<Prepared>>,
    sharing: Sharing,
    pool: Pool<ThreadMemory>,
}

enum Sharing {
    Tiles {
        batch: usize,
        rows: usize,
    },
    /// `parts` is by stage.
    Stages {
        parts: Vec<Vec<Part>>,
        scratch: Scratch,
    },
}

/// By buffer; `None` for a port.
type Scratch = Vec<Option<Shared>>;

/// One thread's working memory.
struct ThreadMemory {
    /// By plan, under tiles.
    scratch: Vec<Scratch>,
    workspace: Workspace,
}

fn scratch(plan: &Plan) -> Scratch {
    let buffers = plan.buffers.iter().map(|buffer| {
        let blank = || Shared::blank(buffer.dtype, &[buffer.elements]);
        (buffer.place == Place::Scratch).then(|| buffer.filled().map_or_else(blank, Shared::new))
    });
    buffers.collect()
}

/// By resident.
fn widened(plans: &[Plan], residents: &[Array]) -> Vec<Option<Array>> {
    let each = residents.iter().enumerate().map(|(index, resident)| {
        let mut buffers = plans.iter().flat_map(|plan| &plan.buffers);
        let dtype = buffers
            .find(|buffer| buffer.is_widened && buffer.place == Place::Resident(index))?
            .dtype;
        Some(
            Narrow { dtype: resident.dtype(), bytes: resident.bytes() }
                .widened(dtype, resident.shape()),
        )
    });
    each.collect()
}

impl OnCpu {
    pub fn open(
        program: &Program,
        residents: &[&[u8]],
        schedule: &Schedule,
    ) -> Result<Self, EngineError> {
        let has_own_threads =
            [TILE_ROWS, SPLIT_STAGES].iter().any(|&name| schedule.settings.contains_key(name));
        let threads = schedule.threads.filter(|_| has_own_threads).unwrap_or(1).max(1);
        let (tiles, plans) = match schedule.settings.get(TILE_ROWS) {
            None => (None, vec![target::plan(program, threads)]),
            Some(&rows) => {
                let row_wise = RowWise::analyse(program).ok_or_else(|| {
                    EngineError::Failed("the program's rows mix, so it cannot be tiled".to_owned())
                })?;
                let batch = row_wise.batch();
                let rows = (rows as usize).clamp(1, batch);
                let sizes = [rows, batch % rows].into_iter().filter(|&rows| rows > 0);
                let plans = sizes.map(|rows| target::plan(&row_wise.with_rows(rows), 1)).collect();
                (Some(Sharing::Tiles { batch, rows }), plans)
            }
        };
        let bound = program.residents().into_iter().zip(residents);
        let bound: Vec<_> =
            bound.map(|(p, bytes)| Array::from_bytes(p.dtype, &p.shape, bytes)).collect();
        let widened = widened(&plans, &bound);
        let packed = if schedule.settings.contains_key(PACKED) {
            let each = bound
                .iter()
                .zip(&widened)
                .map(|(resident, wide)| wide.as_ref().unwrap_or(resident));
            packed::pack(&plans, &each.collect::<Vec<_>>())
        } else {
            plans.iter().map(|plan| vec![None; plan.stages.len()]).collect()
        };
        let sharing = tiles.unwrap_or_else(|| {
            let stages = plans[0].stages.iter().zip(&packed[0]);
            let parts =
                stages.map(|(stage, packed)| split::parts(stage, threads, packed.is_some()));
            Sharing::Stages { parts: parts.collect(), scratch: scratch(&plans[0]) }
        });
        let prepared = plans.iter().zip(packed).map(|(plan, packed)| {
            let each = plan.stages.iter().zip(packed);
            each.map(|(stage, packed)| Prepared { packed, pass: Pass::new(plan, stage) }).collect()
        });
        let prepared: Vec<Vec<Prepared>> = prepared.collect();
        let burst = schedule.burst.unwrap_or(1).max(1);
        let blank = |ports: Vec<Port>| {
            let each =
                |port: &Port| Shared::blank(port.dtype, &[&[burst], &port.shape[..]].concat());
            ports.iter().map(each).collect()
        };
        let ports = Ports {
            fresh: blank(program.fresh()),
            residents: bound.into_iter().map(Shared::new).collect(),
            widened: widened.into_iter().map(|array| array.map(Shared::new)).collect(),
            outputs: blank(program.outputs()),
        };
        let tiled = if matches!(sharing, Sharing::Tiles { .. }) { &plans[..] } else { &[] };
        let memory = || ThreadMemory {
            scratch: tiled.iter().map(scratch).collect(),
            workspace: Workspace::new(&plans, &prepared),
        };
        let pool = Pool::new(threads, memory)
            .map_err(|error| EngineError::Failed(format!("cannot start a thread: {error}")))?;
        Ok(Self { ports, burst, plans, prepared, sharing, pool })
    }

    /// One call. Unless it is cut into tiles, `after_stage` runs between its stages.
    #[allow(unsafe_code)]
    fn run(&mut self, mut after_stage: impl FnMut()) {
        let burst = self.burst;
        let Self { ports, plans, prepared, sharing, pool, .. } = self;
        let stages = |plan: usize| plans[plan].stages.iter().zip(&prepared[plan]);
        match &*sharing {
            &Sharing::Tiles { batch, rows } => {
                let tiles = batch.div_ceil(rows);
                pool.run(burst * tiles, &|memory, task| {
                    let first = task / tiles * batch;
                    let tile = task % tiles;
                    let which = if tile + 1 == tiles { plans.len() - 1 } else { 0 };
                    let rows = first + tile * rows..first + batch.min((tile + 1) * rows);
                    let tile = Tile { rows, batch: burst * batch };
                    // SAFETY: the pool runs each tile once, tiles' rows are disjoint, the scratch is
                    // this thread's, and a program with state is not row-wise.
                    let mut frame = unsafe {
                        Frame::new(&plans[which], ports, &memory.scratch[which], Some(tile))
                    };
                    for (stage, prepared) in stages(which) {
                        let all = Part::whole(stage.rows, stage.columns);
                        stage::run(stage, prepared, &all, &mut frame, &mut memory.workspace);
                    }
                });
            }
            Sharing::Stages { parts, scratch } => {
                for (nth, ((stage, prepared), parts)) in
                    (0..burst).flat_map(|n| stages(0).zip(parts).map(move |s| (n, s)))
                {
                    pool.run(parts.len(), &|memory, part| {
                        let batch = Some(Tile { rows: nth..nth + 1, batch: burst });
                        // SAFETY: the pool runs each part once, and all of them before it returns.
                        let mut frame = unsafe { Frame::new(&plans[0], ports, scratch, batch) };
                        stage::run(
                            stage,
                            prepared,
                            &parts[part],
                            &mut frame,
                            &mut memory.workspace,
                        );
                    });
                    after_stage();
                }
            }
        }
    }
}

/// `index` counts through each batch's arrays in turn.
fn of_burst(arrays: &mut [Shared], burst: usize, index: usize) -> &mut [u8] {
    let count = arrays.len();
    let all = arrays[index % count].bytes_mut();
    let bytes = all.len() / burst;
    &mut all[index / count * bytes..][..bytes]
}

impl Session for OnCpu {
    fn input(&mut self, index: usize) -> &mut [u8] {
        of_burst(&mut self.ports.fresh, self.burst, index)
    }

    fn output(&mut self, index: usize) -> &mut [u8] {
        of_burst(&mut self.ports.outputs, self.burst, index)
    }

    fn call(&mut self) -> Result<(), EngineError> {
        self.run(|| {});
        Ok(())
    }

    fn time_stages(&mut self) -> Result<Vec<StageTime>, EngineError> {
        let mut ends = vec![Instant::now()];
        self.run(|| ends.push(Instant::now()));
        let stages = self.plans[0].stages.iter().zip(ends.windows(2)).enumerate();
        let each = stages.map(|(index, (stage, ends))| StageTime {
            stages: vec![index],
            work: stage.summary(),
            computes: stage.computes.clone(),
            time: ends[1] - ends[0],
        });
        Ok(each.collect())
    }

    fn reset(&mut self, residents: &[&[u8]]) -> Result<(), EngineError> {
        for buffer in &self.plans[0].buffers {
            if let Place::State(index) = buffer.place {
                self.ports.residents[index].bytes_mut().copy_from_slice(residents[index]);
            }
        }
        Ok(())
    }

    fn setup(&self) -> Setup {
        let mut kernels = BTreeSet::new();
        for (plan, prepared) in self.plans.iter().zip(&self.prepared) {
            for (index, stage) in plan.stages.iter().enumerate() {
                let parts = match &self.sharing {
                    Sharing::Tiles { .. } => &[Part::whole(stage.rows, stage.columns)][..],
                    Sharing::Stages { parts, .. } => &parts[index],
                };
                let of =
                    |part| method::kernels(plan, stage, part, prepared[index].packed.is_some());
                kernels.extend(parts.iter().flat_map(of));
            }
        }
        let mut setup = Setup::default();
        setup.method = Some(method::describe(&kernels, self.pool.threads() > 1));
        setup
    }

    fn exercise(&mut self) -> Result<(), EngineError> {
        self.pool.run(4 * self.pool.threads(), &|_, _| gemm::exercise());
        Ok(())
    }
}
