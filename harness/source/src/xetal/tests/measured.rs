//! A function as a workload: what becomes resident, what fuses, and what its inputs are.

use overtake_array::{Array, DType, Port, Precision, Program, SplitMix64, Workload};
use overtake_plan::{Plan, RowWise, Target};

use super::{ACCEL, Folder, Function, Tested, batch, call};

fn open(text: &str, arrays: &str) -> Tested<Function> {
    Folder::new()?.function(&format!("{ACCEL}{text}"), arrays, Precision::F32)
}

fn program(function: &Function, rows: u64) -> Tested<Program> {
    function.program(&batch(rows)).map_err(|error| error.to_string())
}

fn shapes(ports: &[Port]) -> Vec<&[usize]> {
    ports.iter().map(|port| &port.shape[..]).collect()
}

#[test]
fn spreads_cost_nothing_at_any_batch() -> Tested {
    let by_reshape = "e := e_xp x - o_\\ (r_ev s_hape x) r_eshape ac:r_owMax x; e / (ac:r_owSums e) 'l_eft t_able r_ange 8";
    let cases: [(&str, usize, &[&[usize]]); 6] = [
        ("ac:r_elu x ac:d_ense w", 1, &[&[8, 5], &[5]]),
        ("ac:s_oftmax x", 1, &[]),
        (by_reshape, 1, &[]),
        ("x * 2 * (s_hape x) r_eshape f_loat r_ange 8", 1, &[&[8]]),
        ("'+ r_/_2 x * x", 1, &[]),
        ("'m_ax r_/_24 ((t_ally x) c_at 2 2 2) r_eshape x", 1, &[]),
    ];
    for (body, stages, residents) in cases {
        let function = open(&format!("u:f_ := {{ x w -> {body} }}"), "x=f32[batch,8] +w=f32[9,5]")?;
        for rows in [1, 8, 4_000_000_000] {
            let program = program(&function, rows)?;
            assert_eq!(
                Plan::new(&program, Target::default()).stages.len(),
                stages,
                "{body} at {rows}"
            );
            assert_eq!(shapes(&program.residents()), residents, "{body} at {rows}");
            assert!(RowWise::analyse(&program).is_some(), "{body} at {rows}");
        }
    }
    Ok(())
}

#[test]
fn steps_between_two_reshapes_join_the_stage_before() -> Tested {
    let cases = [
        ("'+ r_/_2 2 2 r_eshape 9.0 - 3.0 m_ax y", 2, [11.0, -7.0]),
        ("('+ r_/_2 2 2 r_eshape 9.0 - 3.0 m_ax y) + 2 t_ake r_avel y", 3, [12.0, -3.0]),
    ];
    for (result, stages, expected) in cases {
        let text = format!("u:f_ := {{ x -> y := 1 4 r_eshape x * x; {result} }}");
        let function = open(&text, "x=f32[2,2]")?;
        assert_eq!(
            Plan::new(&program(&function, 2)?, Target::default()).stages.len(),
            stages,
            "{result}"
        );
        let x = overtake_array::Array::from_floats(&[2, 2], &[1.0, 2.0, 3.0, 4.0]);
        assert_eq!(super::call(&function, &batch(2), &[x])?[0].floats(), expected, "{result}");
    }
    Ok(())
}

#[test]
fn windows_and_lookups_add_no_stage_of_their_own() -> Tested {
    let windows = open("u:f_ := { ac:w_indows _r }", "x=f32[batch,9,9]")?;
    assert_eq!(Plan::new(&program(&windows, 5)?, Target::default()).stages.len(), 1);
    let lookup = open("u:f_ := { t ids -> t ac:e_mbed ids }", "ids=i64[batch,2] +t=f32[7,3]")?;
    assert_eq!(Plan::new(&program(&lookup, 5)?, Target::default()).stages.len(), 1);
    Ok(())
}

#[test]
fn rows_stay_independent_until_they_mix() -> Tested {
    let cases = [
        ("r_ev_2 x", true),
        ("x c_at_2 1", true),
        ("7 t_ake_2 x", true),
        ("r_ev x", false),
        ("x c_at 1", false),
        ("x c_at_2 f_loat r_ange t_ally x", false),
    ];
    for (body, independent) in cases {
        let function = open(&format!("u:f_ := {{ x -> {body} }}"), "x=f32[batch,5]")?;
        let fewer = RowWise::analyse(&program(&function, 5)?).map(|rows| rows.with_rows(2));
        assert_eq!(fewer, independent.then_some(program(&function, 2)?), "{body}");
    }
    Ok(())
}

#[test]
fn what_depends_on_no_input_is_resident() -> Tested {
    let text = "unused := 1 / 0\nw := s_ort n_umbers \"3 1 2\"\nu:f_ := { _r * (w_here w > 1) s_elect w * w }\n[]K_EY @";
    let function = open(text, "x=f32[batch]")?;
    assert_eq!(program(&function, 2)?.cost().operations, 2);
    assert_eq!(
        call(&function, &batch(2), &[Array::from_floats(&[2], &[1.0, -1.0])])?[0].floats(),
        [4.0, -9.0]
    );
    Ok(())
}

#[test]
fn residents_that_follow_the_batch_are_told_apart() -> Tested {
    let digests = |body: &str| -> Tested<_> {
        let function =
            open(&format!("u:f_ := {{ x w -> x ac:m_atmul {body} }}"), "x=f32[batch,3] +w=f32[3]")?;
        Ok([2, 3].map(|rows| function.residents_digest(&batch(rows))))
    };
    let [a, b] = digests("w * 2")?;
    let [c, d] = digests("w * f_loat t_ally x")?;
    assert!(a == b && c != d);
    Ok(())
}

#[test]
fn scans_and_boxes_of_inputs_agree_with_the_host() -> Tested {
    let bodies = [
        "'+ s_\\_2 x",
        "'m_ax s_\\ x",
        "'* s_\\_12 x",
        "'- s_\\_2 x",
        "f_loat '| s_\\_2 x > 2",
        "m_ix '{ _r * r_ev x } m_ap 1.0 2.0",
    ];
    let x: Vec<f32> = (0..21).map(|n| (n * 5 % 7 - 2) as f32 + 0.5).collect();
    let literal = x.iter().map(|x| format!("{x:?}")).collect::<Vec<_>>().join(" ");
    for body in bodies {
        let text = format!("u:f_ := {{ x -> {body} }}");
        let function = Folder::new()?.function(&text, "x=f32[3,7]", Precision::F32)?;
        let outputs = call(&function, &batch(3), &[Array::from_floats(&[3, 7], &x)])?;
        let printed = super::printed(&format!("{text}\nu:f_ 3 7 r_eshape {literal}"))?;
        let on_host = printed.split_whitespace().map(|word| word.parse::<f64>().map(|x| x as f32));
        assert_eq!(Ok(outputs[0].floats().to_vec()), on_host.collect(), "{body}");
    }
    Ok(())
}

#[test]
fn merged_repeats_get_a_notice() -> Tested {
    let notices = |body: &str| -> Tested<_> {
        let function = open(&format!("u:f_ := {{ x w -> {body} }}"), "x=f32[batch,3] +w=f32[3,2]")?;
        Ok(function.notices(&batch(2)).concat())
    };
    let product = "'+ r_/ r_avel x '+ '* i_nner w";
    assert!(
        notices(&format!("'+ r_/ '{{ i -> {product} }} e_ach r_ange 40"))?
            .contains("work here 40 times")
    );
    assert!(notices(&format!("({product}) * {product}"))?.contains("work here 2 times"));
    assert_eq!(notices(&format!("'+ r_/ '{{ i -> (f_loat i) * {product} }} e_ach r_ange 40"))?, "");
    Ok(())
}

#[test]
fn guards_on_inputs_become_choices() -> Tested {
    let x = [Array::from_floats(&[3], &[-2.0, 0.0, 4.0])];
    let each = open("u:f_ := { '{ _r < 0 ? -1; _r = 0 ? 7; 1 / _r } e_ach _r }", "x=f32[batch]")?;
    assert_eq!(call(&each, &batch(3), &x)?[0].floats(), [-1.0, 7.0, 0.25]);
    assert_eq!(Plan::new(&program(&each, 1_000_000)?, Target::default()).stages.len(), 1);
    let whole = open("u:f_ := { 0 < '+ r_/ _r ? (r_ev _r) + 1; _r }", "x=f32[batch]")?;
    assert_eq!(call(&whole, &batch(3), &x)?[0].floats(), [5.0, 1.0, -1.0]);
    Ok(())
}

#[test]
fn random_inputs_fill_their_range_and_no_more() -> Tested {
    let text = "u:f_ := { (a, b, c, d) -> (a s_elect 7 8 9, b, c, d) }";
    let function = open(text, "a=i64[batch] b=i64[batch]:-2..2 c=f32[batch]:3..5 d=f32[batch]")?;
    let mut inputs: Vec<Array> =
        program(&function, 4000)?.fresh().iter().map(Port::zeros).collect();
    function.draw(&batch(4000), &mut SplitMix64::new(1), &mut inputs);
    let ends = inputs.iter().map(|array| {
        let items = (0..4000).map(|at| array.dtype().read(array.bytes(), at));
        items.fold((9.0, -9.0), |(low, high), x| (x.min(low), x.max(high)))
    });
    for ((low, high), (least, most)) in ends.zip([(1.0, 3.0), (-2.0, 2.0), (3.0, 5.0), (-1.0, 1.0)])
    {
        assert!(
            (least..least + 0.01).contains(&low) && high <= most && high > most - 0.01,
            "{low} {high}"
        );
    }
    inputs[0].ints_mut()[3999] = 0;
    let refusal = function.rehearse(&batch(1), Some(&inputs)).err().map(|error| error.to_string());
    assert!(refusal.is_some_and(|text| text.ends_with("a picks from 1 to 3, and row 3999 has 0")));
    Ok(())
}

#[test]
fn the_marked_function_is_the_default() -> Tested {
    let text = "\"gp:\" u_se< \"Gpu\"\nu:p_lain := { x -> x }\nw := 2 3\n\
        u:a_ := \"int int\" gp:a_ccel< \"{ x w -> x * w }\"\nu:b_ := \"\" gp:a_ccel< \"{ y -> n_eg y }\"";
    let function = open(text, "x=i64[2]")?;
    assert_eq!(function.about().name, "t.xtl u:a_");
    let outputs = call(&function, &batch(2), &[Array::from_ints(&[2], &[(1 << 53) + 1, 1])])?;
    assert_eq!((outputs[0].dtype(), outputs[0].ints()), (DType::Int, &[(1 << 54) + 2, 3][..]));
    assert_eq!(open(text, "y=f32[2]")?.about().name, "t.xtl u:b_");
    assert!(
        open(text, "z=f32[2]").is_err_and(|problem| problem.contains("choose one of u:a_, u:b_"))
    );
    Ok(())
}

#[test]
fn a_record_tells_edits_apart_but_not_spellings() -> Tested {
    let data = |text, arrays| open(text, arrays).map(|function| function.about().data);
    let first = data("k := 2.0\nu:f_ := { x -> x * k }", "x=f32[batch,2]")?;
    assert_eq!(first, data("other := 1\nk ← 2.0 ⍝ twice\nᵘf̲ ← {x → x × k}", "x=f32[batch,2]")?);
    assert_ne!(first, data("k := 3.0\nu:f_ := { x -> x * k }", "x=f32[batch,2]")?);
    assert_ne!(first, data("k := 2.0\nu:f_ := { x -> x * k }", "x=f32[batch,3]")?);
    Ok(())
}

#[test]
fn an_installed_accel_s_huge_constant_is_worked_around_aloud() -> Tested {
    let folder = Folder::new()?;
    folder.write("Accel.xtl", "l:t_opk := { k m -> m - 1e300 }\nl:o_wn := { _r - 1e300 }")?;
    let open = |body, precision| {
        folder.function(&format!("{ACCEL}u:f_ := {{ {body} _r }}"), "x=f32[batch,2]", precision)
    };
    let narrow = open("1 ac:t_opk", Precision::F32)?;
    assert_eq!(
        call(&narrow, &batch(1), &[Array::from_floats(&[1, 2], &[1.0, 2.0])])?[0].floats(),
        [0.0, 1.0]
    );
    assert!(narrow.notices(&batch(1))[0].contains("the built-in one is used"));
    assert!(open("1 ac:t_opk", Precision::F64)?.notices(&batch(1)).is_empty());
    assert!(
        program(&open("ac:o_wn", Precision::F32)?, 1)
            .is_err_and(|e| e.contains("does not fit f32"))
    );
    Ok(())
}
