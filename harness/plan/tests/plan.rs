use overtake_array::DType::{Float, Half, Int, Int8};
use overtake_array::{Builder, Precision, Program, ProgramError, Value};
use overtake_plan::{Head, Place, Plan, RowWise, Target, TopK};

type Built = Result<Value, ProgramError>;

/// A program of one fresh input `x` and one output `y`.
fn program(shape: &[usize], body: impl Fn(&mut Builder, Value) -> Built) -> Program {
    let build = || {
        let mut b = Builder::new();
        let x = b.fresh("x", Float, shape)?;
        let y = body(&mut b, x)?;
        b.output("y", y)?;
        b.finish()
    };
    build().expect("a valid program")
}

fn formulas(program: &Program) -> Vec<String> {
    formulas_for(program, Target::default())
}

fn formulas_for(program: &Program, target: Target) -> Vec<String> {
    let plan = Plan::new(program, target);
    plan.stages.iter().map(|stage| plan.formula(program, stage)).collect()
}

#[test]
fn a_chain_is_one_stage_that_moves_each_element_once() {
    let chain = program(&[1000], |b, x| {
        let e = b.exp(x)?;
        let mask = b.less(e, x)?;
        b.select(mask, e, x)
    });
    let plan = Plan::new(&chain, Target::default());
    assert_eq!(formulas(&chain), ["y = select(less(exp(x), x), exp(x), x)"]);
    assert_eq!(plan.stage_bytes(&plan.stages[0]), 8000);
    assert_eq!(plan.scratch_bytes(), 0);
}

#[test]
fn layers_fuse_into_their_products_and_share_two_buffers() {
    let deep = program(&[8, 16], |b, mut x| {
        let w = b.resident("w", Float, &[16, 16])?;
        let bias = b.resident("b", Float, &[16])?;
        for _ in 0..4 {
            let z = b.dense(x, w, bias)?;
            x = b.relu(z)?;
        }
        Ok(x)
    });
    let expected = [
        "t0 = max(x · w + b, 0)",
        "t1 = max(t0 · w + b, 0)",
        "t0 = max(t1 · w + b, 0)",
        "y = max(t0 · w + b, 0)",
    ];
    assert_eq!(formulas(&deep), expected);
    assert_eq!(Plan::new(&deep, Target::default()).scratch_bytes(), 2 * 8 * 16 * 4);
}

#[test]
fn a_reduction_fuses_on_both_sides() {
    let norm = program(&[4, 9], |b, x| {
        let square = b.mul(x, x)?;
        let sum = b.sum(square, 1)?;
        b.sqrt(sum)
    });
    assert_eq!(formulas(&norm), ["y = sqrt(sum(mul(x, x)))"]);
}

#[test]
fn a_reduction_joins_the_work_on_its_own_rows_and_no_other() {
    let centred = |shape: &[usize], axis| {
        formulas(&program(shape, |b, x| {
            let largest = b.largest(x, axis)?;
            b.sub(x, largest)
        }))
    };
    assert_eq!(centred(&[4, 9], 1), ["y = sub(x, row_max(x))"]);
    assert_eq!(centred(&[9, 4], 0), ["t0 = max(x)", "y = sub(x, t0)"]);
    assert_eq!(centred(&[4, 20_000], 1), ["t0 = max(x)", "y = sub(x, t0)"]);
    let after_product = program(&[4, 4], |b, x| {
        let scores = b.matmul(x, x)?;
        let scaled = b.scale(scores, 0.5)?;
        b.softmax(scaled)
    });
    assert_eq!(formulas(&after_product).len(), 2);
}

#[test]
fn only_views_that_blas_cannot_read_are_copied() {
    let with_right = |view: fn(&mut Builder, Value) -> Built| {
        formulas(&program(&[3, 8], |b, x| {
            let w = b.resident("w", Float, &[8, 8])?;
            let w = view(b, w)?;
            b.matmul(x, w)
        }))
    };
    assert_eq!(with_right(|b, w| b.transpose(w, &[1, 0])), ["y = x · w"]);
    assert_eq!(with_right(|b, w| b.slice(w, 1, 2..6, 1)), ["y = x · w"]);
    assert_eq!(with_right(|b, w| b.slice(w, 1, 0..8, 2)), ["t0 = w", "y = x · t0"]);
}

#[test]
fn a_join_within_a_join_is_written_in_its_place() {
    let twice = |between: bool| {
        program(&[2, 3], |b, x| {
            let wide = b.concat(&[x, x], 1)?;
            let wide = if between { b.exp(wide)? } else { wide };
            let rows = b.reshape(x, &[1, 6])?;
            b.concat(&[wide, rows], 0)
        })
    };
    assert_eq!(formulas(&twice(false)), ["y = x"; 3]);
    assert_eq!(formulas(&twice(true)), ["t0 = x", "t0 = x", "y = exp(t0)", "y = x"]);
}

#[test]
fn implicit_im2col_multiplies_long_windows_where_they_lie() {
    let filtered = |channels: usize| {
        program(&[2, 30, channels], |b, x| {
            let windows = b.windows(x, 1, 3, 1)?;
            let rows = b.reshape(windows, &[56, 3 * channels])?;
            let w = b.resident("w", Float, &[3 * channels, 8])?;
            b.matmul(rows, w)
        })
    };
    let gathering = Target { implicit_im2col: true, ..Target::default() };
    assert_eq!(formulas_for(&filtered(8), gathering), ["y = x · w"]);
    assert_eq!(formulas_for(&filtered(2), gathering), ["t0 = x", "y = t0 · w"]);
}

#[test]
fn leading_axes_join_one_tall_product() {
    let tall = program(&[5, 7, 8], |b, x| {
        let w = b.resident("w", Float, &[8, 3])?;
        b.matmul(x, w)
    });
    let plan = Plan::new(&tall, Target::default());
    let Some(Head::Product(product)) = &plan.stages[0].head else { panic!("no product") };
    assert_eq!((product.batches, product.m, product.k), (1, 35, 8));
    assert_eq!(plan.buffers[plan.stages[0].target].place, Place::Output(0));
}

#[test]
fn attention_is_row_wise() {
    let attention = program(&[6, 4, 8], |b, x| {
        let flat = b.reshape(x, &[24, 8])?;
        let w = b.resident("w", Float, &[8, 8])?;
        let q = b.matmul(flat, w)?;
        let q = b.reshape(q, &[6, 4, 2, 4])?;
        let keys = b.transpose(q, &[0, 2, 3, 1])?;
        let q = b.transpose(q, &[0, 2, 1, 3])?;
        let scores = b.matmul(q, keys)?;
        b.largest(scores, 3)
    });
    let rows = RowWise::analyse(&attention).expect("prompts are independent");
    assert_eq!(rows.with_rows(2).outputs()[0].shape, [2, 2, 4, 1]);
}

#[test]
fn the_batch_may_lie_within_an_axis_and_come_out_again() {
    let through = |back: [usize; 3]| {
        program(&[3, 4, 2], move |b, x| {
            let by_token = b.transpose(x, &[1, 0, 2])?;
            let tall = b.reshape(by_token, &[12, 2])?;
            let w = b.resident("w", Float, &[2, 2])?;
            let product = b.matmul(tall, w)?;
            let apart = b.reshape(product, &back)?;
            b.transpose(apart, &[1, 0, 2])
        })
    };
    let rows = RowWise::analyse(&through([4, 3, 2])).map(|rows| rows.with_rows(2).outputs());
    assert_eq!(rows.map(|ports| ports[0].shape.clone()), Some(vec![2, 4, 2]));
    assert!(RowWise::analyse(&through([2, 6, 2])).is_none());
    assert!(RowWise::analyse(&through([2, 3, 4])).is_none());
}

#[test]
fn whatever_mixes_rows_is_not_row_wise() {
    let mixers: [fn(&mut Builder, Value) -> Built; 9] = [
        |b, x| b.transpose(x, &[1, 0]),
        |b, x| b.matmul(x, x),
        |b, x| {
            let flat = b.reshape(x, &[16])?;
            Ok(b.top_k(flat, 4)?.1)
        },
        |b, x| b.slice(x, 0, 0..2, 1),
        |b, x| b.concat(&[x, x], 0),
        |b, x| b.reshape(x, &[2, 8]),
        |b, x| {
            let total = b.sum(x, 0)?;
            b.div(x, total)
        },
        |b, x| {
            let per_row = b.resident("r", Float, &[4, 1])?;
            b.add(x, per_row)
        },
        |b, x| {
            let ids = b.resident("ids", Int, &[4])?;
            b.gather(x, ids)
        },
    ];
    for (index, mixer) in mixers.into_iter().enumerate() {
        assert!(RowWise::analyse(&program(&[4, 4], mixer)).is_none(), "case {index}");
    }
}

#[test]
fn unfused_each_operation_is_a_stage_but_a_mask() {
    let chain = program(&[1000], |b, x| {
        let e = b.exp(x)?;
        let mask = b.less(e, x)?;
        let chosen = b.select(mask, e, x)?;
        b.sum(chosen, 0)
    });
    assert_eq!(formulas(&chain).len(), 1);
    assert_eq!(
        formulas(&chain.unfused()),
        ["t0 = exp(x)", "t1 = select(less(t0, x), t0, x)", "y = sum(t1)"]
    );
}

#[test]
fn state_is_replaced_in_place_unless_its_old_contents_are_still_needed() {
    let stages = |read_later: bool| {
        formulas(&program(&[8], |b, x| {
            let total = b.state("total", Float, &[8])?;
            let next = b.add(total, x)?;
            b.update(total, next)?;
            b.mul(next, if read_later { total } else { x })
        }))
    };
    assert_eq!(stages(false), ["total = total + x", "y = mul(total, x)"]);
    assert_eq!(stages(true), ["t0 = total + x", "y = mul(t0, total)", "total = t0"]);
}

#[test]
fn a_scatter_into_state_writes_only_its_rows_unless_the_old_ones_are_still_needed() {
    let stages = |read_later: bool| {
        formulas(&program(&[2, 80], |b, x| {
            let cache = b.state("cache", Float, &[100, 80])?;
            let ids = b.fresh("ids", Int, &[2])?;
            let next = b.scatter(cache, ids, x)?;
            b.update(cache, next)?;
            b.sum(if read_later { cache } else { next }, 1)
        }))
    };
    assert_eq!(stages(false), ["cache[ids] = x", "y = sum(cache)"]);
    assert_eq!(stages(true), ["t0 = cache", "t0[ids] = x", "y = sum(cache)", "cache = t0"]);
}

#[test]
fn an_embeddings_gradient_is_a_scatter_and_no_product() {
    let gradient = program(&[3, 8], |b, x| {
        let table = b.resident("table", Float, &[1000, 8])?;
        let ids = b.fresh("ids", Int, &[3])?;
        let rows = b.gather(table, ids)?;
        let loss = b.mul(rows, x)?;
        Ok(b.gradients(loss, &[table])?[0])
    });
    assert_eq!(formulas(&gradient), ["t0 = 0", "t0[ids] += mul(1, x)", "y = t0"]);
}

#[test]
fn light_stages_share_a_wave_unless_one_waits_for_another() {
    let branches = program(&[8, 8], |b, x| {
        let square = b.matmul(x, x)?;
        let sums = b.sum(x, 0)?;
        b.matmul(sums, square)
    });
    let waves = |light_work| {
        let plan = Plan::new(&branches, Target { light_work, ..Target::default() });
        plan.waves.iter().map(|wave| wave.stages().len()).collect::<Vec<_>>()
    };
    assert_eq!(waves(Some(1 << 20)), [2, 1]);
    assert_eq!([waves(Some(100)), waves(None)], [[1; 3]; 2]);
}

#[test]
fn a_long_row_is_reduced_in_runs() {
    let plan = Plan::new(&program(&[100_003], |b, x| b.sum(x, 0)), Target::default());
    assert!(plan.stages.iter().map(|stage| stage.rows).eq([24, 1, 1]));
}

#[test]
fn packed_weights_are_never_written_out_for_one_row() {
    let decode = program(&[1, 64], |b, x| {
        let weights = b.resident("w", overtake_array::DType::Int4, &[32, 64])?;
        let by_column = b.transpose(weights, &[1, 0])?;
        b.matmul(x, by_column)
    });
    let plan = Plan::new(&decode, Target::default());
    assert_eq!((plan.stages.len(), plan.moved_bytes()), (1, 4 * 64 + 32 * 64 / 2 + 4 * 32));
}

#[test]
fn each_ability_of_a_target_changes_the_plan_on_its_own() -> Result<(), ProgramError> {
    let least = Target::default();
    let stages = |program: &Program, target| Plan::new(program, target).stages.len();

    let narrow = program(&[32, 64], |b, x| {
        let weights = b.resident("w", Int8, &[64, 32])?;
        b.matmul(x, weights)
    });
    let widening = Target { widens_residents: true, ..least };
    assert_eq!([least, widening].map(|target| stages(&narrow, target)), [2, 1]);

    let convolution = program(&[4, 12, 16], |b, x| {
        let windows = b.windows(x, 1, 3, 1)?;
        let rows = b.reshape(windows, &[40, 48])?;
        let weights = b.resident("w", Float, &[48, 8])?;
        b.matmul(rows, weights)
    });
    let gathering = Target { implicit_im2col: true, ..least };
    assert_eq!([least, gathering].map(|target| stages(&convolution, target)), [2, 1]);

    let two_layers = program(&[32, 64], |b, x| {
        let weights = b.resident("w", Float, &[64, 64])?;
        let hidden = b.matmul(x, weights)?;
        b.matmul(hidden, weights)
    });
    let halves = two_layers.with_precision(Precision::F16)?;
    for (multiplies_halves, dtype) in [(false, Float), (true, Half)] {
        let plan = Plan::new(&halves, Target { multiplies_halves, ..least });
        assert_eq!(plan.buffers[plan.stages[0].target].dtype, dtype);
    }

    let search = program(&[2, 64], |b, x| {
        let index = b.resident("index", Int8, &[1000, 64])?;
        let by_column = b.transpose(index, &[1, 0])?;
        let scores = b.matmul(x, by_column)?;
        Ok(b.top_k(scores, 5)?.0)
    });
    let narrow_pools = Target { pools_narrow_residents: true, ..least };
    assert_eq!(stages(&search, least), stages(&search, narrow_pools) + 1);
    for (top_k, pools) in
        [(TopK::Heaps { threads: 3 }, 3), (TopK::TwoPass { allocation_limit: 1 << 30 }, 250)]
    {
        let plan = Plan::new(&search, Target { top_k, ..narrow_pools });
        assert!(matches!(&plan.stages[0].head, Some(Head::Pooled(head)) if head.pools() == pools));
    }
    Ok(())
}

#[test]
fn pooling_over_inner_axes_is_one_elementwise_stage() {
    let pooled = |side: usize| {
        program(&[5, 13, side, 13, side], |b, x| {
            let rows = b.largest(x, 4)?;
            b.largest(rows, 2)
        })
    };
    let heads = |side| {
        let plan = Plan::new(&pooled(side), Target::default());
        plan.stages.iter().map(|stage| stage.head.is_some()).collect::<Vec<_>>()
    };
    assert_eq!([heads(2), heads(4)], [[false], [false]]);
    assert_eq!(heads(9), [true, true], "a long reduction keeps its loop");
}

#[test]
fn one_row_is_independent_wherever_its_axis_goes() {
    let summed = |rows| program(&[rows, 6], |b, x| b.sum(x, 0));
    assert_eq!(RowWise::analyse(&summed(1)).map(|rows| rows.with_rows(1)), Some(summed(1)));
    assert!(RowWise::analyse(&summed(2)).is_none());
}
