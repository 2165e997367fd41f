//! What programs mean. Expected results were worked out from X_eTaL's reference, with `|` for a new line.

use super::{ACCEL, Budget, Folder, Tested, printed};

const NAMES: &str = "v := 4 1 3\nm := 2 3 r_eshape 5 2 7 1 8 3\nt := 2 2 2 r_eshape r_ange 8\n";

fn each_prints(cases: &[(&str, &str)]) -> Tested {
    for (source, expected) in cases {
        let result =
            printed(&format!("{ACCEL}{NAMES}{source}")).map_err(|e| format!("{source}: {e}"))?;
        assert_eq!(result.replace('\n', "|"), *expected, "{source}");
    }
    Ok(())
}

#[test]
fn boxes_system_values_and_library_functions() -> Tested {
    each_prints(&[
        (
            "t_anh 0.5; e_rf 0.5; s_qrt 2.0 9.0",
            "0.46211715726000974|0.5204998778130465|1.4142135623730951 3.0",
        ),
        ("s_in 0 1; c_os p_i @; 4 * a_tan 1", "0.0 0.8414709848078965|-1.0|3.141592653589793"),
        (
            "b := 'r_ange m_ap v; t_ally b; d_isclose 3 s_elect b; '[t_ally d_isclose] e_ach r_ev b",
            "3|1 2 3|3 1 4",
        ),
        (
            "m_ix '{ _r * v } m_ap 1 2; d_isclose f_irst (e_nclose m) c_at e_nclose m + 1",
            "4 1 3|8 2 6|5 2 7|1 8 3",
        ),
        ("d_isclose '{ e_nclose (d_isclose _l) c_at d_isclose _r } r_/ 'r_ange m_ap 1 2", "1 1 2"),
        (
            "3 t_ake []A; []D; []IO; 66 s_elect []AV; []U_CHAR 1 + []U_CS \"HAL\"",
            "ABC|0123456789|1|A|IBM",
        ),
    ])
}

#[test]
fn a_library_that_cannot_be_read_stops_only_what_uses_it() -> Tested {
    let folder = Folder::new()?;
    folder.write("Broken.xtl", "l:f_ := {")?;
    let imports = "\"a:\" u_se< \"Absent\"\n\"b:\" u_se< \"Broken\"\n\"c:\" u_se< \"Broken\"\n";
    let run =
        |line: &str| folder.script(format!("{imports}u:g_ := {{ a:f_ _r }}\n{line}"), Budget::FULL);
    assert_eq!(run("1 + 2")?.0, "3\n");
    assert!(run("u:g_ 1").is_err_and(|problem| problem.contains("no Absent.xtl")));
    assert!(run("c:f_ 1").is_err_and(|problem| problem.starts_with("Broken.xtl:1:9:")));
    Ok(())
}

#[test]
fn the_clock_is_the_hosts_and_says_so() -> Tested {
    let folder = Folder::new()?;
    folder.write("Clock.xtl", "l:t_ime := { f_ x -> l:m_illis @ }")?;
    let text = "\"ck:\" u_se< \"Clock\"\nt := 'r_ange ck:t_ime 9\n(t >= 0.0) & 1.7e9 < ck:n_ow @";
    assert_eq!(folder.script(text, Budget::FULL)?.0, "1\n");
    let script = super::Script::open(&folder.write("t.xtl", text)?, &super::Options::default())?;
    assert!(script.notices()[0].starts_with("Clock has timed the host"));
    Ok(())
}

#[test]
fn arithmetic_runs_from_the_right_and_keeps_its_types() -> Tested {
    each_prints(&[
        ("2 * 5 - 1; (2 * 5) - 1; 9 - 4 - 2", "8|9|7"),
        ("v / 2; 1 2.5 * 2; (f_loat v) + 1; 8 / 4", "2.0 0.5 1.5|2.0 5.0|5.0 2.0 4.0|2.0"),
        ("-9 9 d_iv 4; -9 9 m_od 4; 9 m_od -4", "-3 2|3 1|-3"),
        (
            "v ^ 3; v^2; 1 2 3^2; 4^0.5; v^-1; 2.0 ^ -2; v ^ 0",
            "64 1 27|16 1 9|1 2 9|2.0|0.25 1.0 0.3333333333333333|0.25|1 1 1",
        ),
        ("2 ^ v; -1 ^ 9223372036854775807; 4.0 9.0 ^ 1.5", "16 2 8|-1|8.0 27.0"),
        ("f_loor -1.5 1.5; c_eiling -1.5 1.5; a_bs n_eg v; f_loor v", "-2 1|-1 2|4 1 3|4 1 3"),
        ("v < 3; v <= 3; v > 3; v >= 3; v = 3; v != 3", "0 1 0|0 1 1|1 0 0|1 0 1|0 0 1|1 1 0"),
        (
            "f := v / 2; (f > 1) & f < 2; (f < 1) | f >= 2; n_ot f = 2; f != 2",
            "0 0 1|1 1 0|0 1 1|0 1 1",
        ),
        (
            "9007199254740993 1 * 1 + 0 * 1 2; 'm_in r_/ -9223372036854775808 5",
            "9007199254740993 1|-9223372036854775808",
        ),
        (
            "1.5e-7; 2E3; 10.0 ^ 20; c_os p_i @; (0.1 + 0.2) e_q~ 0.3",
            "0.00000015|2000.0|100000000000000000000.0|-1.0|1",
        ),
    ])
}

#[test]
fn structure_counts_from_one_and_follows_its_axis() -> Tested {
    each_prints(&[
        ("s_hape m; t_ally m; t_ally 5; s_hape 5; o_ffsets 3", "2 3|2|1||0 1 2"),
        ("2 4 r_eshape v; 2 r_eshape m; 2 3 r_eshape v", "4 1 3 4|1 3 4 1|5 2|4 1 3|4 1 3"),
        ("r_avel m; r_avel_2 m; f_irst m; f_irst_2 m", "5 2 7 1 8 3|5 1 2 8 7 3|5 2 7|5 1"),
        ("-2 t_ake v; 5 t_ake v; -4 t_ake_2 m; 2 t_ake 7", "1 3|4 1 3 0 0|0 5 2 7|0 1 8 3|7 0"),
        ("1 d_rop v; -2 d_rop_2 m; t_ally 9 d_rop v", "1 3|5|1|0"),
        (
            "3 1 3 s_elect v; 2 s_elect m; 3 1 s_elect_2 m; (1 + v m_od 2) s_elect 10 20",
            "3 4 3|1 8 3|7 5|3 1|10 20 20",
        ),
        (
            "m c_at v; 0 c_at_2 m; m c_at_2 6 9; 1 c_at 2; (0 t_ake v) c_at v",
            "5 2 7|1 8 3|4 1 3|0 5 2 7|0 1 8 3|5 2 7 6|1 8 3 9|1 2|4 1 3",
        ),
        (
            "1 o_- v; -4 o_- v; 1 o_-_2 m; 2 0 0 o_- v; 0 2 o_- r_ange 4",
            "1 3 4|3 4 1|2 7 5|8 3 1|3 4 1|4 1 3|4 1 3|1 2 3 4|3 4 1 2",
        ),
        (
            "1 o_-_12 m; s_hape 0 1 o_-_12 m; 2 s_elect 1 s_elect 0 1 o_-_12 m",
            "8 3 1|2 7 5|2 2 2 3|2 7 5|8 3 1",
        ),
        ("r_ev v; r_ev_2 m; o_\\ m; 2 0 1 r_eplicate v", "3 1 4|7 2 5|3 8 1|5 1|2 8|7 3|4 4 3"),
        ("r_avel 2 3 1 t_ranspose t; r_avel o_\\_12 t", "1 3 5 7 2 4 6 8|1 2 5 6 3 4 7 8"),
        ("t * 3; 2 1 1 1 r_eshape 1 20", " 3  6| 9 12||15 18|21 24| 1|||20"),
    ])
}

#[test]
fn operators_take_any_function() -> Tested {
    each_prints(&[
        (
            "'+ r_/ m; '+ r_/_2 m; '+ r_/_12 m; '+ r_/_31 t; 'm_in r_/_2 m; '* r_/ v",
            "6 10 10|14 12|26|14 22|2 1|12",
        ),
        (
            "'- r_/ v; '{ _l + 10 * _r } r_/ v; '+ r_/ 0 t_ake v; '* r_/ 0 t_ake v / 2",
            "6|314|0|1.0",
        ),
        ("'+ s_\\ v; '- s_\\ v; '+ s_\\_2 m", "4 5 8|4 3 6|5 7 14|1 9 12"),
        (
            "v '- t_able 1 2; 1 2 'r_ight t_able v; 1 2 '{ _l * _r + 1 } t_able v",
            "3  2|0 -1|2  1|4 1 3|4 1 3| 5 2 4|10 4 8",
        ),
        (
            "m '+ '* i_nner v; 1 2 '+ '* i_nner m; v '+ '* i_nner v; 2 '+ '* i_nner v",
            "43 21|7 18 13|26|16",
        ),
        (
            "m 'm_ax '+ i_nner v; v '- '* i_nner v; (m / 1) '+ '* i_nner o_\\ m / 2",
            "10 9|24|39.0 21.0|21.0 37.0",
        ),
        (
            "'{ _r * _r } e_ach v; v '+ e_ach 1; '{ '+ r_/ r_ange _r } e_ach v",
            "16 1 9|5 2 4|10 1 6",
        ),
        (
            "'{ _r = 1 ? 0; 6 d_iv _r - 1 } e_ach v; '{ a -> '+ r_/ '{ _r * a } e_ach v } e_ach 1 2",
            "2 0 3|8 16",
        ),
        (
            "3 '{ _r * 2 } p_ower v; n_eg^3 v; 'n_eg 'r_ev c_ompose v; 1 '- s_wap v",
            "32 8 24|-4 -1 -3|-3 -1 -4|3 0 2",
        ),
        ("['+ r_/ / t_ally] 1 2; [n_eg r_ev] v; 5 [+ * -] v", "1.5|-3 -1 -4|9 24 16"),
    ])
}

#[test]
fn functions_close_over_their_scope() -> Tested {
    each_prints(&[
        ("u:f_ := { a b -> c := a - b; c * c }\n1 u:f_ v", "9 0 4"),
        ("u:f_ := { u:g_ _r + 1 }; u:g_ := { _r * 2 }; u:f_ v", "10 4 8"),
        (
            "u:a_dd := { n -> '{ _r + n } }; (u:a_dd 2)_ v; u:s_ := r_/ '+; u:s_ v; u:s__2 m",
            "6 3 5|8|14 12",
        ),
        ("u:t_wice := { f_ x -> f_ f_ x }; '{ 'r_ev u:t_wice _r + 1 } u:t_wice v", "6 3 5"),
        ("x := 1; u:f_ := { x + _r }; x := 5; u:f_ x; n! := 1; n! := n! + 1; n!", "6|2"),
        (
            "(a, (_, b)) := (v, (0, 2)); a * b; { (p, q) -> (q, p) } (1, v); (m, 1)",
            "8 2 6|(4 1 3, 1)|(1:|5 2 7|1 8 3|, 2: 1|)",
        ),
        (
            "u:s_ := { _r < 0 ? -1; _r = 0 ? 0; 1 }; u:s_ 7; _ := p_rint! v + 1; { @ -> 3 } @",
            "1|5 2 4|3",
        ),
        (
            "\"gp:\" u_se< \"Gpu\"\nu:f_ := \"\" gp:a_ccel< \"{ x -> x * 2 }\"\n8 2 6 gp:n_ear u:f_ v",
            "ok",
        ),
    ])
}

#[test]
fn the_host_sorts_searches_and_reads() -> Tested {
    each_prints(&[
        (
            "s_ort v; g_rade 0.5 -2.0 0.5 -0.0; s_ort m; s_ort_2 m",
            "1 3 4|2 4 1 3|1 8 3|5 2 7|2 5 7|8 1 3",
        ),
        (
            "w_here v > 1; u_nique 2 1 2 3 1; v i_ndexOf 3 9; m i_ndexOf 1 8 3; 1 2 m_ember? v",
            "1 3|2 1 3|3 4|2|1 0",
        ),
        (
            "v m_atch 4 1 3; v m_atch 1 3 r_eshape v; 0 60 e_ncode 125 59; 10 d_ecode v",
            "1|0|2  0|5 59|413",
        ),
        (
            "n_umbers \"1 -2.5\\n3e2\"; t_ally f_ormat v; r_ev \"a#\\\"\"; \"ab\" = \"cb\"; r\"a\\n\"",
            "1.0 -2.5 300.0|5|\"#a|0 1|a\\n",
        ),
    ])
}

#[test]
fn accel_needs_no_library() -> Tested {
    let picture = "p := 1 3 4 r_eshape 1 2 3 4 5 6 7 8 9 0 1 2\n";
    each_prints(&[
        (
            "v ac:v_add v; 2 ac:s_cale v; ac:r_elu v - 2; 1 0 1 ac:k_eep v; 1.0 ac:t_hreshold v / 2",
            "8 2 6|8 2 6|2 0 1|4 0 3|2.0 0.0 1.5",
        ),
        ("ac:s_um v; ac:l_argest v; v ac:d_ot v; v ac:p_ipeline 1 -3 0", "8|4|26|11"),
        (
            "ac:r_owSums m; ac:c_olSums m; ac:r_owMax m; m ac:e_mbed 2 2",
            "14 12|6 10 10|7 8|1 8 3|1 8 3",
        ),
        (
            "m ac:m_atmul v; m ac:s_cores m; (2 1 r_eshape 1 2) ac:w_eightGrad m",
            "43 21|78 42|42 74|7 18 13",
        ),
        (
            "(2 1 r_eshape 1 2) ac:d_ense m; ac:s_oftmax 2 2 r_eshape 900.0 900.0 0.0 -900.0",
            " 6 10 10|11 12 17|0.5 0.5|1.0 0.0",
        ),
        (&format!("{picture}r_avel ac:w_indows p"), "1 2 2 3 3 4 5 6 6 7 7 8 9 0 0 1 1 2"),
        (
            &format!(
                "{picture}c := (2 9 r_eshape 1 0 0 0 0 0 0 0 0 0) ac:c_onv p c_at p * 2\ns_hape c; r_avel c"
            ),
            "2 2 1 2|1 2 2 3 2 4 4 6",
        ),
        ("ac:a_rgmax 2 3 r_eshape 1.0 5.0 5.0 -2.0 -3.0 -4.0", "2 1"),
        (
            "s := 1 4 r_eshape 3.0 -1.0 3.0 2.0; 0 ac:t_opk s; 1 ac:t_opk s; 2 ac:t_opk s; 9 ac:t_opk s",
            "0.0 0.0 0.0 0.0|1.0 0.0 1.0 0.0|1.0 0.0 1.0 1.0|1.0 1.0 1.0 1.0",
        ),
    ])
}

#[test]
fn the_rendered_spelling_means_the_same() -> Tested {
    let rendered = "⍝│ Doubles.\r\n\"ac:\" u̲se< \"Accel\"\r\nm ← 2 2 r̲eshape r̲ange 4 ◆ ᵘt̲wice ← { ⍵ × 2 }\r\n\
        ᵘm̲ix ← { a b → (a − b) ÷ 4 }\r\n'+ r̲/₂ ᵘt̲wice m²⋄ m ᵘm̲ix 1 o̲-₁₂ m\r\n\
        ᵃᶜs̲um r̲avel (m ≥ 2) ∧ (m ≠ 3) ∨ m ≤ 0\r\n4⁰·⁵ { ⍺ + ⍵ } 2⁻¹\r\nn̲eg³ t̲ally ⎕N̲GET \"one.txt\"";
    let folder = Folder::new()?;
    folder.write("one.txt", "1")?;
    let (printed, _) = folder.script(format!("\u{feff}{rendered}"), Budget::FULL)?;
    assert_eq!(printed, "10 50\n-0.75 -0.25\n 0.25  0.75\n2\n2.5\n-1\n");
    Ok(())
}

#[test]
fn a_library_beside_the_file_comes_before_the_path_and_the_built_in_one() -> Tested {
    let folder = Folder::new()?;
    let program = "\"a:\" u_se< \"Accel\"\n\"b:\" u_se< \"sub/B.xtl\"\n(a:s_um 1 2) + b:ten";
    folder.write(
        "sub/B.xtl",
        "\"a:\" u_se< \"C\"\nhalf := a:five\nl:ten := 2 * half\nbroken := 1 / 0",
    )?;
    folder.write("path/C.xtl", "l:five := 5")?;
    assert_eq!(folder.script(program, Budget::FULL)?.0, "13\n");
    folder.write("path/Accel.xtl", "l:s_um := { 100 + 0 * t_ally _r }")?;
    assert_eq!(folder.script(program, Budget::FULL)?.0, "110\n");
    folder.write("Accel.xtl", "l:s_um := { 200 + 0 * t_ally _r }")?;
    assert_eq!(folder.script(program, Budget::FULL)?.0, "210\n");
    Ok(())
}

#[test]
fn a_result_that_no_engine_computed_is_named() -> Tested {
    let (printed, notices) =
        Folder::new()?.script("v := s_ort 3 1 2\nv * v\nw_here v > 1", Budget::FULL)?;
    assert_eq!(printed, "1 4 9\n2 3\n");
    assert_eq!(notices, ["line 3: computed on the host, with no engine"]);
    Ok(())
}
