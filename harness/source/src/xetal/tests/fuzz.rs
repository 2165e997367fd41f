//! Damaged and random programs get a result or a refusal, and never a panic. `OVERTAKE_FUZZ=N` runs N
//! times as many.

use overtake_array::{Precision, SplitMix64, Workload};

use super::{Budget, Folder, Tested, batch};
use crate::testing::rounds;
use crate::xetal::builtins::BUILTINS;
use crate::xetal::syntax::parse;

const SAMPLES: [&str; 4] = [
    include_str!("../libraries/Accel.xtl"),
    include_str!("../libraries/Gpu.xtl"),
    "\"gp:\" u_se< \"Gpu\"\nu:f_ := \"\" gp:a_ccel< c#\"{ (a, _) ~b @ -> a ? [+ * -]^2 b; _l_ r\"x\" }\"#",
    "ᵘf̲ ← { ⍺ ×⍵²◆ '+ r̲/₁₂ ⎕N̲GET \"a\\n\" } ⍝ c\r\nn! ← ¯1.5e−3 2⁰·⁵ (ᵘf̲)̲ x",
];

const PIECES: &str = "(|)|{|}|[|]|'|\"|,|;|?|@|~|_|:=|->|_r|_l|_2|_12|^|^2|^-1|-|.|e|#|\\|\n|\r|\0|\u{332}|ᵘ|²|₂|⎕|:|<|!|0|r|c|u_se<|é| |";

const VALUES: &str = r#"x|x|x|x|0|1|2|-1|3|2.5|-0.0|1e300|9223372036854775807|-9223372036854775808|4294967296
|"ab"|""|@|(x, 1)|1 2|0 2|2 0 1|1 1|0.5 2.0|(s_hape 5)|(r_ange 0)|(2 2 r_eshape x)|(0 3 r_eshape 1)
|(3 0 r_eshape 1.0)|(f_loor x)|(x > 0)|(1 1 1 r_eshape 1)|(r_ange 99999999999)|(9999999 99999 r_eshape 1)"#;

const LAMBDAS: &str = "{ _l - _r }|{ _r }|{ r_ev _r }|[+]|{ _r > 0 ? _r; 1 }|{ _l c_at _r }";

fn pick<'a>(words: &'a str, random: &mut SplitMix64) -> &'a str {
    let words: Vec<&str> = words.split('|').collect();
    words[random.below(words.len())]
}

#[test]
fn the_parser_survives_damage() {
    let mut refused = 0;
    for seed in rounds(30_000) {
        let mut random = SplitMix64::new(seed);
        let sample: Vec<char> = SAMPLES[random.below(SAMPLES.len())].chars().collect();
        let start =
            sample[..random.below(sample.len())].iter().rposition(|&c| c == '\n').unwrap_or(0);
        let mut text: Vec<char> =
            sample[start..].iter().copied().take(1 + random.below(300)).collect();
        for _ in 0..random.below(5) {
            let at = random.below(text.len() + 1);
            let end = text.len().min(at + random.below(3));
            text.splice(at..end, pick(PIECES, &mut random).chars());
        }
        let text: String = text.into_iter().collect();
        if let Err(fault) = parse(&text, 0) {
            let line = fault.origin.map(|origin| origin.place.line as usize);
            assert!(
                line.is_some_and(|line| (1..=text.split(['\n', '\r']).count()).contains(&line)),
                "{text}"
            );
            refused += 1;
        }
    }
    assert!((rounds(10_000).end..rounds(29_000).end).contains(&refused), "{refused}");
}

/// A built-in with arguments of any kind, but as many as it takes.
fn application(random: &mut SplitMix64) -> String {
    let builtin = &BUILTINS[random.below(BUILTINS.len())];
    let any = |random: &mut SplitMix64| match random.below(4) {
        0 => pick(LAMBDAS, random),
        _ => BUILTINS[random.below(BUILTINS.len())].name,
    };
    let operands = match builtin.name {
        "i_nner" | "c_ompose" => 2,
        "r_/" | "s_\\" | "e_ach" | "t_able" | "p_ower" | "s_wap" => 1,
        _ => 0,
    };
    let left = if builtin.arity > operands + 1 { pick(VALUES, random).trim() } else { "" };
    let operands: String = (0..operands).map(|_| format!(" '{}", any(random))).collect();
    let axes = if builtin.name.contains('_') { pick("||||_1|_2|_3|_12|_21", random) } else { "" };
    format!("{left}{operands} {}{axes} ", builtin.name)
}

#[test]
fn the_interpreter_survives_any_arguments() -> Tested {
    let folder = Folder::new()?;
    let mut answered = 0;
    let mut lowered = 0;
    for seed in rounds(12_000) {
        let mut random = SplitMix64::new(seed);
        let steps: String = (0..1 + random.below(3)).map(|_| application(&mut random)).collect();
        let line = steps + pick(VALUES, &mut random).trim();
        let script = || {
            folder
                .script(format!("x := 2 3 r_eshape 1.5 -2.0\n{line}"), Budget::new(10_000, 100_000))
        };
        let function = || {
            let text = format!("u:f_ := {{ x -> {line} }}");
            let function = folder.function(&text, "x=f32[batch,3]", Precision::F32);
            function.is_ok_and(|function| function.program(&batch(2)).is_ok())
        };
        let outcome = std::panic::catch_unwind(|| (script().is_ok(), function()));
        let (printed, planned) = outcome.map_err(|_| format!("seed {seed}: {line}"))?;
        answered += u64::from(printed);
        lowered += u64::from(planned);
    }
    assert!(answered > rounds(1000).end && lowered > rounds(100).end, "{answered} {lowered}");
    Ok(())
}
