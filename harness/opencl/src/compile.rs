//! Compiling kernels, once for each source.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use opencl3::program::Program;
use overtake_array::EngineError;

use crate::cache::Cache;
use crate::generate::KERNEL_NAME;
use crate::launch_plan::LaunchPlan;
use crate::open_device::{BUILD_OPTIONS, OpenDevice};
use crate::{Candidates, failed};
use overtake_device::Facts;

pub(crate) struct Compiler {
    /// The kernels' name. One that no driver has seen defeats every cache.
    pub name: String,
    pub cache: Option<Cache>,
    built: HashMap<String, (Compiled, Duration)>,
    /// The sources that the session being opened needs, each with whether it was built already.
    used: HashMap<String, bool>,
}

#[derive(Clone)]
pub(crate) struct Compiled {
    program: Rc<Program>,
    name: String,
    /// The most items that its kernel allows in a group.
    group_limit: usize,
}

impl Compiled {
    /// Apple's driver does much of its compiling only when a kernel is created, and may refuse it then.
    fn new(card: &OpenDevice, program: Program, name: &str) -> Result<Self, EngineError> {
        let mut compiled =
            Self { program: Rc::new(program), name: name.to_owned(), group_limit: 0 };
        let limit = compiled.kernel()?.get_work_group_size(card.context.default_device());
        compiled.group_limit = limit.map_err(failed("asking a kernel's group limit"))?;
        Ok(compiled)
    }

    /// A new kernel, with arguments of its own.
    pub fn kernel(&self) -> Result<opencl3::kernel::Kernel, EngineError> {
        opencl3::kernel::Kernel::create(&self.program, &self.name)
            .map_err(failed("creating a kernel"))
    }
}

impl Compiler {
    pub fn new() -> Self {
        let name = KERNEL_NAME.to_owned();
        Self { name, cache: None, built: HashMap::new(), used: HashMap::new() }
    }

    /// A source's program, and the most items that its kernel allows in a group.
    pub fn compile(
        &mut self,
        card: &OpenDevice,
        source: &str,
    ) -> Result<(Compiled, usize), EngineError> {
        let earlier = self.built.contains_key(source);
        if !earlier {
            let start = Instant::now();
            let compiled = self.build(card, &named(source, &self.name))?;
            self.built.insert(source.to_owned(), (compiled, start.elapsed()));
        }
        self.used.entry(source.to_owned()).or_insert(earlier);
        let compiled = self.built[source].0.clone();
        let limit = compiled.group_limit;
        Ok((compiled, limit))
    }

    /// Puts a source's program in the cache, and loads it from there, which some drivers cache in turn.
    pub fn precompile(&self, card: &OpenDevice, source: &str) -> Result<(), EngineError> {
        let source = named(source, &self.name);
        self.build(card, &source).and_then(|_| self.build(card, &source)).map(drop)
    }

    /// The time that the kernels asked for since the last call took to build, and the part of it
    /// that was spent before then.
    pub fn take_times(&mut self) -> (Duration, Duration) {
        let mut all = Duration::ZERO;
        let mut reused = Duration::ZERO;
        for (source, earlier) in self.used.drain() {
            let time = self.built[&source].1;
            all += time;
            reused += if earlier { time } else { Duration::ZERO };
        }
        (all, reused)
    }

    fn build(&self, card: &OpenDevice, source: &str) -> Result<Compiled, EngineError> {
        let from_source = || Compiled::new(card, card.build(source)?, &self.name);
        let Some(cache) = &self.cache else { return from_source() };
        let stored = cache.load(source).and_then(|binary| {
            Program::create_and_build_from_binary(&card.context, &[&binary], BUILD_OPTIONS).ok()
        });
        if let Some(Ok(compiled)) = stored.map(|program| Compiled::new(card, program, &self.name)) {
            return Ok(compiled);
        }
        let compiled = from_source()?;
        let binaries = compiled.program.get_binaries();
        if let Some(binary) = binaries.iter().flatten().find(|binary| !binary.is_empty()) {
            // A full or read-only disk only means compiling again.
            let _ = cache.store(source, binary);
        }
        Ok(compiled)
    }
}

fn named(source: &str, name: &str) -> String {
    format!("#define KERNEL {name}\n{source}")
}

/// The distinct kernels of every schedule that is offered for these programs, each with its burst, and
/// that the cache in `folder` lacks.
pub fn uncached_sources(
    candidates: Candidates<'_>,
    folder: PathBuf,
    programs: impl Iterator<Item = (overtake_array::Program, Option<usize>)>,
) -> Vec<String> {
    let cache = Cache::new(folder, candidates.facts);
    let mut seen = HashSet::new();
    let mut sources = Vec::new();
    for (program, burst) in programs {
        let calls = candidates.of(&program, burst).into_iter();
        let calls = calls.filter_map(|settings| {
            LaunchPlan::admitted(&program, candidates.facts, &settings).ok()
        });
        let all = calls.flat_map(|call| call.kernels).map(|kernel| kernel.source);
        sources.extend(all.filter(|source| {
            seen.insert(source.clone()) && cache.load(&named(source, KERNEL_NAME)).is_none()
        }));
    }
    sources
}

/// Arranges the call again for smaller groups, for as long as a compiled kernel allows fewer items
/// than it was written for. `compile` returns a kernel and its limit.
pub(crate) fn fitted<T>(
    facts: &Facts,
    arrange: impl Fn(&Facts) -> Result<LaunchPlan, EngineError>,
    mut compile: impl FnMut(&str) -> Result<(T, usize), EngineError>,
) -> Result<(LaunchPlan, Vec<T>), EngineError> {
    let mut facts = facts.clone();
    'arranging: loop {
        let launch_plan = arrange(&facts)?;
        let mut all = Vec::new();
        for written in &launch_plan.kernels {
            let (compiled, limit) = compile(&written.source)?;
            if written.group > limit.max(1) {
                facts.group_limit = limit.max(1);
                continue 'arranging;
            }
            all.push(compiled);
        }
        return Ok((launch_plan, all));
    }
}

#[cfg(test)]
mod tests {
    use overtake_array::{Builder, DType::Float};

    use super::*;
    use overtake_device::Settings;

    #[test]
    fn a_kernel_that_allows_less_than_its_device_gets_less()
    -> Result<(), Box<dyn std::error::Error>> {
        let mut b = Builder::new();
        let x = b.fresh("x", Float, &[1031, 1031])?;
        let y = b.matmul(x, x)?;
        b.output("y", y)?;
        let program = b.finish()?;
        let arrange = |facts: &Facts| LaunchPlan::new(&program, facts, &Settings::default());
        for (limit, group) in [(1024, 256), (192, 128), (32, 32), (1, 1)] {
            let (call, sources) =
                fitted(&Facts::generic(), arrange, |s| Ok((s.to_owned(), limit)))?;
            assert_eq!(call.kernels[0].group, group);
            assert!(sources[0].contains(&format!("#define GROUP {group}\n")));
        }
        Ok(())
    }
}
