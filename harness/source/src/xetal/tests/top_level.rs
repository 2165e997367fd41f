//! What the file already binds: its variables as inputs, as sizes and as state, and its own results.

use overtake_array::{Array, DType, Point, Port, Precision, SplitMix64, Workload};

use super::{Folder, Function, Options, Tested, batch, call};

const LAYER: &str = "n := 2
w := (3 c_at n) r_eshape 1.0 2.0 3.0 4.0 5.0 6.0
x := 2 3 r_eshape 0.5 4.0 2.0
u:t_wice := { a -> a + a }
u:u_nused := { a -> a }
h := u:t_wice x '+ '* i_nner w
s_hape h
'+ r_/_2 h
w
";

/// `flags` are as on the command line, each with one value.
fn open_in(folder: &Folder, text: &str, flags: &str) -> Tested<Function> {
    let mut options = Options { precision: Precision::F32, ..Options::default() };
    let words: Vec<&str> = flags.split_whitespace().collect();
    for &[flag, value] in words.as_chunks().0 {
        let in_folder = value.replace('@', &format!("{}/", folder.0.path().display()));
        match flag {
            "--function" => options.function = Some(value.into()),
            "--result" => options.results.push(value.into()),
            "--input" => options.inputs.push(value.parse()?),
            "--resident" => options.residents.push(in_folder.parse()?),
            "--state" => options.states.push(value.into()),
            "--batch" => options.has_batch = true,
            _ => options.dims.extend(value.split_once('=').map(|(n, s)| (n.into(), s.into()))),
        }
    }
    Function::open(&folder.write("t.xtl", text)?, &options).map_err(|problem| folder.plain(problem))
}

fn open(text: &str, flags: &str) -> Tested<Function> {
    open_in(&Folder::new()?, text, flags)
}

/// The outputs, where each input is all ones.
fn on_ones(function: &Function, point: &Point) -> Tested<Vec<Vec<f32>>> {
    let ports = function.program(point).map_err(|error| error.to_string())?.fresh();
    let mut inputs: Vec<Array> = ports.iter().map(Port::zeros).collect();
    inputs.iter_mut().for_each(|input| input.floats_mut().fill(1.0));
    Ok(call(function, point, &inputs)?.iter().map(|output| output.floats().to_vec()).collect())
}

#[test]
fn the_results_that_follow_from_a_variable_are_measured() -> Tested {
    let whole = open(LAYER, "--input x")?;
    assert_eq!((whole.about().name.as_str(), whole.about().is_unbatched), ("t.xtl", true));
    assert_eq!(on_ones(&whole, &batch(2))?, [[42.0, 42.0]]);
    let chosen = open(LAYER, "--input x --result h --batch 1")?;
    assert_eq!(chosen.about().name, "t.xtl h");
    assert_eq!(on_ones(&chosen, &batch(1))?, [[18.0, 24.0]]);

    let mut drawn = [Array::zeros(DType::Float, &[500, 3])];
    chosen.draw(&batch(500), &mut SplitMix64::new(1), &mut drawn);
    let ends =
        drawn[0].floats().iter().fold((9f32, -9f32), |(low, high), &x| (low.min(x), high.max(x)));
    assert!((0.5..0.6).contains(&ends.0) && (3.9..=4.0).contains(&ends.1), "{ends:?}");
    Ok(())
}

#[test]
fn a_file_with_no_function_needs_no_flag() -> Tested {
    let function = open("k := 2.0\nunused := 1.0 2.0\nv := 1.0 2.0 3.0\nk * v", "")?;
    assert_eq!(on_ones(&function, &batch(3))?, [[2.0; 3]]);
    assert!(function.notices(&batch(3))[0].starts_with("v is new on each call"));
    Ok(())
}

#[test]
fn a_size_reaches_axes_variables_and_what_follows_from_them() -> Tested {
    let at = |n| batch(1).with("n", n);
    let of_variable = open(LAYER, "--input x=f32[batch,3] --result h --dim n=1..3")?;
    assert_eq!(on_ones(&of_variable, &at(1))?, [[12.0]]);
    assert_eq!(on_ones(&of_variable, &at(3))?, [[12.0, 18.0, 24.0]]);

    let text = "u:f_ := { x w -> x '+ '* i_nner w }";
    let of_axes = open(text, "--input x=f32[batch,n] --resident w=f32[n,n]:1..1 --dim n=2,5")?;
    assert_eq!(on_ones(&of_axes, &at(5))?, [[5.0; 5]]);

    let of_input = open("n := 3\nv := f_loat r_ange n\n'+ r_/ v", "--input v --dim n=7")?;
    assert_eq!((on_ones(&of_input, &at(7))?, of_input.items(&at(7))), (vec![vec![7.0]], 7));
    Ok(())
}

#[test]
fn text_takes_the_shape_that_the_file_binds() -> Tested {
    let folder = Folder::new()?;
    folder.write("w.txt", "1 1 1\n0 0 7\n")?;
    folder.write("short.txt", "1 2 3 4 5")?;
    let absent = LAYER.replace(
        "3 n r_eshape 1.0 2.0 3.0 4.0 5.0 6.0",
        "3 2 r_eshape n_umbers []N_GET \"no.txt\"",
    );
    for text in [LAYER, &absent] {
        let function = open_in(&folder, text, "--input x --result h --resident w=@w.txt")?;
        assert_eq!(on_ones(&function, &batch(2))?, [[4.0, 16.0, 4.0, 16.0]]);
    }
    let short = open_in(&folder, LAYER, "--input x --resident w=@short.txt");
    assert!(short.is_err_and(|problem| problem.ends_with("it has 5 numbers, and the program's w is 3×2")));
    Ok(())
}

#[test]
fn each_state_takes_the_next_result_of_its_shape() -> Tested {
    let text = "x := 1.0 2.0\ns0 := (0.0 0.0, 0.0 0.0, 5)\n\
                u:s_tep := { (w, m, k) -> (w + x, m - x, k + 1) }\n\
                u:l_ogged := { w y -> ('+ r_/ w * y, w + y) }";
    let updates = |function: &Function| -> Tested<_> {
        let program = function.program(&batch(2)).map_err(|error| error.to_string())?;
        Ok((program.updates().len(), program.outputs()[0].name.clone()))
    };
    let step = open(text, "--function s_tep --input x --state s0")?;
    assert_eq!(updates(&step)?, (3, "state".to_owned()));
    assert_eq!(on_ones(&step, &batch(2))?, [[1.0, 1.0]]);
    let logged =
        open(text, "--function l_ogged --input y=f32[2] --state w --resident w=f32[2]:3..3")?;
    assert_eq!(updates(&logged)?, (1, "result".to_owned()));
    assert_eq!(on_ones(&logged, &batch(2))?, [[6.0]]);
    Ok(())
}

#[test]
fn what_would_be_misread_is_refused() -> Tested {
    let cases = [
        ("x := 1.0 2.0\nx := x * 2.0\nx + 1.0", "--input x", "x is bound more than once"),
        (LAYER, "--input x --result q", "it has no variable q"),
        (LAYER, "--input x --result w", "no result follows from a variable x"),
        (LAYER, "--input x --dim m=3", "--dim m: that is no axis"),
        (LAYER, "--input x --dim w=3", "--dim w: a size must be one number"),
        (LAYER, "--input x --state w --result h", "no result is left to replace it"),
        (LAYER, "", "choose one of u:t_wice, u:u_nused"),
        ("u:f_ := { w x -> w + x }", "--input x=f32[2] --state w", "--state w needs a variable"),
    ];
    for (text, flags, words) in cases {
        let outputs = open(text, flags).and_then(|function| on_ones(&function, &batch(2)));
        let problem = outputs.err().unwrap_or_default();
        assert!(problem.contains(words), "{flags}: {problem}");
    }
    Ok(())
}
