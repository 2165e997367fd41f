//! The engine against the evaluator: on a card if there is one, and else on the CPU. These need Mojo,
//! so `make test-mojo` runs them. Each test has all its kernels built at once.

use overtake_array::{
    Array, Builder, DType, Engine, HostMemory, Point, Precision, Program, Schedule, SplitMix64,
};
use overtake_measure::sweep::Sweep;
use overtake_mojo::{
    Accelerator, Cache, Compiler, Kernel, LaunchPlan, Mojo, Settings, TILE_COUNT, Wanted,
    kernels_for, library_source,
};
use overtake_testing::{
    Tested, agree, all_agree, call, converted, programs, random_arrays, shapes, templates,
};

fn cache() -> Tested<Cache> {
    Ok(Cache::find(env!("CARGO_TARGET_TMPDIR").as_ref(), Compiler::usual().version().as_deref())?)
}

/// The engine, with these kernels built for it.
fn engine_with(kernels: impl Fn(&Accelerator) -> Tested<Vec<Kernel>>) -> Tested<Mojo> {
    let cache = cache()?;
    let engine = Mojo::new(cache.clone(), &Wanted::Any, HostMemory::Pinned)?;
    let accelerator = engine.accelerator();
    cache.build(&cache.missing(kernels(accelerator)?, accelerator), accelerator, drop)?;
    Ok(engine)
}

fn engine_for(programs: &[Program]) -> Tested<Mojo> {
    engine_with(|on| {
        Ok(programs.iter().flat_map(|p| kernels_for(p, None, std::slice::from_ref(on))).collect())
    })
}

#[test]
#[ignore = "needs Mojo"]
fn mojo_agrees_on_random_programs_and_every_template() -> Tested {
    let random = programs(40)?;
    let mut all = [random.clone(), templates()?].concat();
    all.extend(converted(&random[..random.len() / 4], Precision::F16)?);
    all.extend(converted(&random[random.len() * 3 / 4..], Precision::F64)?);
    all.extend(converted(&templates()?[..5], Precision::F64)?);
    for dtype in DType::PACKED {
        all.extend(shapes::packed_at_every_alignment(dtype)?.into_iter().skip(1).take(2));
    }
    all.extend([
        shapes::product([2, 3, 1028, 37], [false, true])?,
        shapes::search([3, 5, 67, 67], false)?,
        shapes::search([2, 8, 70_001, 1], true)?,
        shapes::attention([2, 3, 31, 65, 256, 17])?,
        shapes::attention([1, 1, 1, 4, 2, 300])?,
        shapes::attention([1, 2, 33, 16, 259, 8])?,
        shapes::routed([5, 301, 36, 20])?,
        shapes::routed([70, 9, 5, 3])?,
        shapes::narrow_ports(5, 12)?,
        shapes::long_rows(20_011)?,
        shapes::close_scores()?,
    ]);
    let stages = all_agree(&mut engine_for(&all)?, &all)?;
    for template in
        ["elementwise", "reduction", "row-wise", "attention", "ranking", "grouping", "inner"]
    {
        assert!(stages.iter().any(|words| words.starts_with(template)), "{template}: {stages:?}");
    }
    Ok(())
}

#[test]
#[ignore = "needs Mojo"]
fn mojo_agrees_with_every_tile_and_cut_of_a_batch() -> Tested {
    let mut cases = Vec::new();
    for tile in 0..TILE_COUNT {
        let settings = Settings { tile: Some(tile), ..Settings::default() };
        let turned = [tile % 2 == 0, tile % 2 == 1];
        cases.push((shapes::product([2, 132, 260, 140], turned)?, settings.clone()));
        cases.push((shapes::product([1, 131, 259, 133], [!turned[0]; 2])?, settings.clone()));
        cases.push((shapes::search([131, 12, 1031, 3], true)?, settings));
    }
    let chunked = Settings { chunks: Some(5), ..Settings::default() };
    cases.push((shapes::search([13, 12, 1031, 3], true)?, chunked));
    for copies_inputs in [false, true] {
        let over_link = Settings { over_link: true, copies_inputs, ..Settings::default() };
        cases.push((shapes::search([13, 12, 1031, 3], true)?, over_link));
    }
    let mut engine = engine_with(|on| {
        let planned =
            cases.iter().map(|(program, settings)| LaunchPlan::new(program, on, settings));
        Ok(planned.collect::<Result<Vec<_>, _>>()?.iter().flat_map(LaunchPlan::kernels).collect())
    })?;
    let mut tiles = std::collections::BTreeSet::new();
    for (program, settings) in &cases {
        let (_, stages) = agree(&mut engine, program, &settings.schedule())
            .map_err(|error| format!("{settings:?}, {:?}: {error}", program.outputs()[0].shape))?;
        tiles.extend(stages.into_iter().take(1).filter(|words| !words.contains("pools")));
    }
    assert_eq!(tiles.len(), TILE_COUNT);

    // Each batch of a stream gets the answer that it would get alone.
    let program = &cases[cases.len() - 1].0;
    let random = &mut SplitMix64::new(3);
    let residents = random_arrays(&program.residents(), random);
    let residents = overtake_testing::bytes(&residents);
    let batches: Vec<_> = (0..6).map(|_| random_arrays(&program.fresh(), random)).collect();
    let mut single = engine.open(program, &residents, &Schedule::default())?;
    for schedule in engine.burst_schedules(program, batches.len()) {
        let mut stream = engine.open(program, &residents, &schedule)?;
        for (nth, batch) in batches.iter().enumerate() {
            stream.input(nth).copy_from_slice(batch[0].bytes());
        }
        stream.call()?;
        for (nth, batch) in batches.iter().enumerate() {
            let alone = call(&mut *single, program, batch)?;
            assert_eq!(stream.output(nth * alone.len()), alone[0].bytes(), "{schedule:?}");
        }
    }
    assert!(single.split_call()?.is_some_and(|split| split.kernel > 0));
    assert!(single.profiled_call()?.is_some_and(|ticks| ticks.kernel > 0));
    assert_eq!(engine.prove()?.group, 256);
    Ok(())
}

#[test]
#[ignore = "needs Mojo"]
fn mojos_functions_are_within_a_few_units_of_the_last_place() -> Tested {
    type Function = fn(f64) -> f64;
    let functions: [(&str, Function); 9] = [
        ("exp", libm::exp),
        ("log", libm::log),
        ("sqrt", libm::sqrt),
        ("tanh", libm::tanh),
        ("sigmoid", |x| 1.0 / (1.0 + libm::exp(-x))),
        ("erf", libm::erf),
        ("sin", libm::sin),
        ("cos", libm::cos),
        ("atan", libm::atan),
    ];
    let mut numbers: Vec<f32> = (-8000..8000).map(|n| n as f32 / 99.7).collect();
    numbers.extend((-40..280).flat_map(|n| [0.7f32.powi(n), -(0.7f32.powi(n))]));
    numbers.extend([0.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN]);
    let mut b = Builder::new();
    let x = b.fresh("x", DType::Float, &[numbers.len()])?;
    let results = [b.exp(x)?, b.log(x)?, b.sqrt(x)?, b.tanh(x)?, b.sigmoid(x)?, b.erf(x)?];
    let results = results.into_iter().chain([b.sin(x)?, b.cos(x)?, b.atan(x)?]);
    results.zip(functions).try_for_each(|(value, (name, _))| b.output(name, value))?;
    let single = b.finish()?;
    let programs = [single.clone(), single.with_precision(Precision::F64)?];
    let mut engine = engine_for(&programs)?;
    for (program, unit) in programs.iter().zip([f32::EPSILON.into(), f64::EPSILON]) {
        let mut input: Array = program.fresh()[0].zeros();
        let dtype = program.fresh()[0].dtype;
        dtype.write_run(&numbers, input.bytes_mut());
        let outputs =
            call(&mut *engine.open(program, &[], &Schedule::default())?, program, &[input])?;
        for (output, (name, function)) in outputs.iter().zip(functions) {
            for (at, &x) in numbers.iter().enumerate() {
                let ours = dtype.read(output.bytes(), at);
                let exact = function(x.into());
                let exact = if exact > dtype.largest() { f64::INFINITY } else { exact };
                let least = if dtype == DType::Float { 1e-38 } else { 1e-307 };
                let is_near = (ours - exact).abs() <= 8.0 * unit * exact.abs() + least;
                let is_same = ours == exact || ours.is_nan() && exact.is_nan();
                assert!(
                    is_same || is_near && exact.is_finite(),
                    "{name}({x}) in {dtype}: {ours}, not {exact}"
                );
            }
        }
    }
    Ok(())
}

/// Each workload's program at the smallest and the largest size that it has by default.
fn workloads_programs() -> Tested<Vec<Program>> {
    let mut programs = Vec::new();
    for workload in overtake_workloads::all() {
        let points: Vec<Point> = Sweep::new(&workload.about(), &Default::default())?.points();
        programs.push(workload.program(&points[points.len() - 1])?);
    }
    Ok(programs)
}

#[test]
#[ignore = "needs Mojo"]
fn mojo_compiles_every_workloads_kernels_for_a_mac_a_new_card_and_an_old_one() -> Tested {
    let programs = workloads_programs()?;
    for target in ["apple-m1", "sm_120", "sm_61"] {
        let on = &Accelerator::of_target(target)?[2];
        let plain = |program| LaunchPlan::new(program, on, &Settings::default());
        let planned = programs.iter().map(plain).collect::<Result<Vec<_>, _>>()?;
        let folder = tempfile::tempdir()?;
        let empty = Cache::at(folder.path().into());
        let kernels = empty.missing(planned.iter().flat_map(LaunchPlan::kernels).collect(), on);
        let source = library_source(&Vec::from_iter(&kernels), on);
        Compiler::usual().assemble(&source, on, &folder.path().join("all.s"))?;
        assert_eq!(std::fs::read_dir(folder.path())?.count(), 1 + kernels.len(), "{target}");
        println!("{target}: {} kernels", kernels.len());
    }
    Ok(())
}

#[test]
fn what_metal_cannot_run_is_refused_by_name() -> Tested {
    let program = shapes::close_scores()?;
    let plan_on = |target| -> Tested<_> {
        Ok(LaunchPlan::new(&program, &Accelerator::of_target(target)?[0], &Settings::default()))
    };
    assert!(
        plan_on("apple-m1")?.is_err_and(|error| error.to_string().contains("Metal has no f64"))
    );
    assert!(plan_on("sm_61")?.is_ok());
    Ok(())
}

#[test]
fn sizes_share_their_kernels() -> Tested {
    let on = &Accelerator::of_target("sm_90")?[4];
    let names = |sizes| -> Tested<Vec<String>> {
        let settings = Settings { tile: Some(0), ..Settings::default() };
        let planned = LaunchPlan::new(&shapes::product(sizes, [false; 2])?, on, &settings)?;
        Ok(planned.kernels().into_iter().map(|kernel| kernel.name).collect())
    };
    assert_eq!(names([1, 1, 432, 64])?, names([1, 8191, 16, 1000])?);
    assert_ne!(names([1, 1, 432, 64])?, names([1, 1, 433, 64])?);
    Ok(())
}
