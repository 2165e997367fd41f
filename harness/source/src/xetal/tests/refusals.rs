//! Each refusal has its place, and names what is refused.

use overtake_array::{Precision, Workload};

use super::{ACCEL, Budget, Folder, Tested, batch};

#[track_caller]
fn says<T>(outcome: Tested<T>, source: &str, start: &str, words: &str) {
    let message = outcome.err().unwrap_or_default();
    assert!(message.starts_with(start) && message.contains(words), "{source:.200}\n{message:?}");
}

fn each_is_refused(cases: &[(&str, &str, &str)]) -> Tested {
    let folder = Folder::new()?;
    for (source, place, words) in cases {
        says(folder.script(source, Budget::FULL), source, &format!("t.xtl:{place}"), words);
    }
    Ok(())
}

#[test]
fn bad_syntax() -> Tested {
    each_is_refused(&[
        ("x := 1\n(x + 2", "2:1:", "this ( is never closed"),
        ("x := 1\r\nx + 2)", "2:6:", "there is )"),
        ("3-1", "1:2:", "ambiguous"),
        ("- 3", "1:1:", "n_eg"),
        ("1 +", "1:3:", "no argument on its right"),
        ("x := 1; x x", "1:11:", "two values"),
        ("\"abc\n\"", "1:1:", "never closed"),
        ("x ← “a”", "1:5:", "U+201C"),
        ("9223372036854775808", "1:1:", "64-bit"),
        ("1e999", "1:1:", "does not fit"),
        ("{ _l }", "1:1:", "_l and _r"),
        ("r_ev_11 1", "1:5:", "at most once"),
        ("u:f_ := n_eg\nu:f_ := a_bs", "2:1:", "already defined, on line 1"),
        ("\"ac\" u_se< \"Accel\"", "1:6:", "alias"),
        ("\0x\0 ", "1:1:", "UTF-8"),
    ])
}

#[test]
fn type_and_shape_errors_show_both_sides() -> Tested {
    each_is_refused(&[
        (
            "n := 3\nn + 2.5 1.0",
            "2:3: +:",
            "the left is a single Int, and the right is Float of shape 2",
        ),
        ("1 2 * 1 2 3", "1:5: *:", "the left is Int of shape 2, and the right is Int of shape 3"),
        ("(1.0 > 0) * 2.0", "1:11:", "f_loat"),
        (
            "(2 3 r_eshape 1) '+ '* i_nner 1 2",
            "1:24: i_nner:",
            "shape 2 3, and the right is Int of shape 2",
        ),
        ("(2 3 r_eshape 1) c_at 1 2", "1:18: c_at:", "shape 2 3, and the right is Int of shape 2"),
        ("1.5 m_od 2", "1:5: m_od:", "a single Float, and the right is a single Int"),
        ("'+ r_/_3 2 2 r_eshape 1", "1:4: r_/:", "no axis 3 in Int of shape 2 2"),
        ("1 n_eg 2", "1:3:", "n_eg takes 1 argument"),
        ("(a, b) := (1, 2, 3)", "1:1:", "a tuple of 2, and the value is a tuple of 3"),
        (&format!("{ACCEL}1 2 ac:d_ot 1 2 3"), "2:5: *:", "shape 3 (in built-in Accel:"),
    ])
}

#[test]
fn what_stops_xetal_stops_this() -> Tested {
    each_is_refused(&[
        ("9223372036854775807 + 0 1", "1:21: +:", "overflows"),
        ("'+ r_/ 9223372036854775807 1", "1:4:", "overflows"),
        ("1 2 / 1 0", "1:5: /:", "division by zero"),
        ("0 s_elect 4 5", "1:3: s_elect:", "the index 0 is outside 1 to 2"),
        ("l_og 1 0", "1:1: l_og:", "positive"),
        ("f_loor 1e30", "1:1:", "overflows"),
        ("2 & 1", "1:3: &:", "1 or 0"),
        ("{ _r > 1 ? 0 } 0", "1:1:", "no guard holds"),
        ("n_umbers \"1\\n2,5\"", "1:1:", "\"2,5\" on line 2"),
        ("[]N_GET \"/dev/zero\"", "1:1:", "not a file"),
    ])
}

#[test]
fn unknown_constructs_are_named() -> Tested {
    each_is_refused(&[
        ("x := 1\n  1 p_artition x", "2:5: p_artition", "no built-in of the subset"),
        ("1 + e_nclose 1", "1:3: +:", "it takes numbers"),
        ("f_ormat e_nclose 1", "1:1: f_ormat:", "a nested array is not printed"),
        ("d_isclose 'r_ange m_ap 1 2", "1:1: d_isclose:", "it opens one box"),
        ("m_ix 'r_ange m_ap 1 2", "1:1: m_ix:", "arrays of one shape"),
        ("s_qrt -1.0", "1:1: s_qrt:", "no square root"),
        ("[]U_CHAR 200", "1:1: []U_CHAR:", "codes from 0 to 127"),
        ("h:s_econds @", "1:1:", "not defined"),
        ("\"a\" []N_PUT \"f\"", "1:5: []N_PUT:", "outside the subset"),
        ("1 + \"x\" i_f< \"y\"", "1:9: i_f<:", "macro"),
        ("{ ~a -> a } 1", "1:1:", "a lazy parameter"),
        ("n! := 1; { _r + n! } 1", "1:17: n!:", "mutable"),
        ("n! := 1; { n! := _r } 1", "1:12: n!:", "mutable"),
        ("q:f_ 1", "1:1:", "no library is imported as q:"),
        (&format!("{ACCEL}ac:w_idth 1"), "2:1:", "not defined in built-in Accel"),
        (
            "\"n:\" u_se< \"NN\"\nn:r_elu 1",
            "1:6:",
            "no NN.xtl beside this file, or in a folder of XETAL_PATH",
        ),
    ])
}

#[test]
fn recursion_and_limits() -> Tested {
    let chain: String = (0..5000).map(|n| format!("u:f_{} := {{ u:f_{n} _r }}\n", n + 1)).collect();
    each_is_refused(&[
        ("u:f_ := { _r < 1 ? 1; u:f_ _r - 1 }\nu:f_ 3", "1:23:", "recursion: u:f_"),
        ("u:f_ := { u:g_ _r }\nu:g_ := { u:f_ _r }\nu:f_ 3", "2:11:", "recursion"),
        ("{ f_ -> f_ 'f_ } '{ f_ -> f_ 'f_ }", "1:", "recursion or nesting: the limit is 200"),
        (&format!("u:f_0 := n_eg\n{chain}u:f_5000 1"), "", "the limit is 200"),
        (&"(".repeat(100_000), "1:65:", "the limit is 64 brackets"),
        ("99 '{ (_r, 1) } p_ower 0", "1:", "the limit is 64 tuples"),
        ("99 '{ (_r, _r) } p_ower 0", "1:", "the limit is 1,024 parts"),
        ("1000000000000 'n_eg p_ower 1", "1:21:", "steps on the host"),
        ("1 + r_ange 1000000000000", "1:3:", "items in an array on the host"),
        ("r_ange 1000000000000", "1:1:", "printed items"),
        ("9999999999 9999999999 r_eshape 1", "1:23:", "items in an array"),
        ("s_ort 9999999999999 0 r_eshape 1", "1:1:", "the limit"),
        ("(17 r_eshape 1) r_eshape 1", "1:17:", "16 axes"),
        ("a := 9000 9000 r_eshape 1.0; a '+ '* i_nner a", "1:38:", "items computed on the host"),
    ])?;
    let folder = Folder::new()?;
    folder.write("A.xtl", "\"b:\" u_se< \"B\"\nl:x := b:y")?;
    folder.write("B.xtl", "\n\"a:\" u_se< \"A\"\nl:y := a:x")?;
    let cycle = folder.script("\"a:\" u_se< \"A\"\na:x", Budget::FULL);
    says(cycle, "", "B.xtl:2:6:", "an import cycle: A.xtl uses B.xtl uses A.xtl");
    says(folder.script(" ".repeat(17 << 20), Budget::FULL), "", "t.xtl:", "the limit of 16.8 MB");
    Ok(())
}

#[test]
fn long_flat_programs_are_not_deep() -> Tested {
    let bindings: String = (0..20_000).map(|n| format!("a{} := a{n} + 1\n", n + 1)).collect();
    let program = format!("a0 := 0\n{bindings}{}a20000", "1 + ".repeat(20_000));
    assert_eq!(Folder::new()?.script(program, Budget::FULL)?.0, "40000\n");
    Ok(())
}

#[test]
fn a_function_stays_within_the_device_s_subset() -> Tested {
    let folder = Folder::new()?;
    let x = "x=f32[batch,4]";
    let cases = [
        ("s_ort x", x, "2:3: s_ort:", "outside the device's subset"),
        ("w_here r_avel x > 0", x, "2:3: w_here:", "outside the device's subset"),
        (
            "d_isclose x s_elect 'r_ange m_ap 1 2",
            "x=i64[batch]",
            "2:15: s_elect:",
            "outside the device's",
        ),
        ("x", "x=f32[batch,n]", "", "the axis n needs --dim n=SIZES"),
        ("x", "x", "", "it binds no variable x, so give its type"),
        ("(f_irst x) t_ake x", "x=i64[batch]", "2:14: t_ake:", "the count depends on an input"),
        ("x ^ x", x, "2:5: ^:", "one known exponent"),
        ("p_rint! x", x, "2:3: p_rint!:", "an effect"),
        (
            "x - 1e300",
            x,
            "2:5:",
            "1e300 does not fit f32; use a magnitude up to 3.4e38, or --precision f64",
        ),
        ("x * 2 4 r_eshape 1e39 1.0", x, "2:5:", "1e39 does not fit f32"),
        ("x m_ax 1e-300", x, "2:5:", "1e-300 does not fit f32"),
        ("20000 'e_xp p_ower x", x, "2:15:", "10,000 operations"),
        ("s_hape x", x, "1:1: u:f_:", "depends on no input"),
        (
            "x s_elect 5 6 7",
            "x=i64[batch]:0..2",
            "2:5:",
            "x picks from 1 to 3, and its range is 0..2",
        ),
        ("x", "y=f32[batch]", "1:1: u:f_:", "it has no parameter y; it has x"),
        ("l_og x", x, "2:3: l_og:", "on random inputs; give them a range"),
        ("x * x", "x=i64[batch]:1..9000000000000000000", "2:5: *:", "overflows"),
    ];
    for (body, arrays, place, words) in cases {
        let function =
            folder.function(&format!("u:f_ := {{ x ->\n  {body}\n}}"), arrays, Precision::F32);
        let outcome = function
            .and_then(|f| f.rehearse(&batch(2), None).map_err(|e| folder.plain(e.to_string())));
        says(outcome, body, &format!("t.xtl:{place}"), words);
    }
    Ok(())
}
